"""What the core asks of the fusion layer: to defer a kernel, to force a storage, and to leave nothing pending."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from rushlight import _core
from rushlight.compiler.axes import View
from rushlight.compiler.operations import site_of
from rushlight.compiler.running import compute, refused_devices
from rushlight.compiler.values import Value, behind
from rushlight.declare import DType, UntypedStorage, journal, supply

_DEVICES = ("cpu", "cuda")
# These bound the size of a kernel, and the memory that pending work keeps alive.
_MOST_WEIGHT, _MOST_RESULTS = 128, 32
_MOST_RECOMPUTED = 4  # costly functions, such as `exp`, behind a tensor that is saved for the backward pass


class _Thread(threading.local):
    def __init__(self) -> None:
        self.deferred: list[weakref.ref[Value]] = []


_thread = _Thread()
# Any thread may touch any storage. One that needs a value waits here while another computes it.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def _weight(value: Value) -> int:
    return 1 + 4 * value.operation.cost + len(value.inputs or ()) // 2


@supply
def defer_kernel(
    op: _core.Operator | None,
    dtype: DType,
    storage: UntypedStorage,
    view: View,
    sources: tuple[Any, ...],
    views: tuple[View | None, ...],
) -> bool:
    """Makes `storage` stand for the result of a call, unless that must run now. Its tensors come as their storages."""
    device = storage.device
    if dtype.is_complex or device.name not in _DEVICES or device.name in refused_devices:
        return False
    site = site_of(op, dtype, view, views)
    operation, numbers = site.bind(sources)
    if operation is None:
        return False
    with _lock:
        arguments, inputs = list(sources), []
        for position in site.tensors:
            source, arguments[position] = sources[position], None
            if (input := source._producer or source._reader) is None:
                (input := Value()).take(source)
            inputs.append(input)
        value = Value()
        value.operation, value.inputs, value.arguments, value.numbers = operation, inputs, arguments, numbers
        value.device, value.savers, value.computed_before = device, [], False
        reference, weight = weakref.ref(value), _weight(value)
        for input in inputs:
            weight += input.weight
            input.users.append(reference)
            if len(input.users) % 256 == 0:
                input.users = [user for user in input.users if user() is not None]
        value.weight = weight
        value.home = weakref.ref(storage)
        if storage._producer is not None:
            storage._producer.home = None
        storage._producer = value
        _thread.deferred.append(reference)
        if journal.is_open():
            journal.note("deferred")
        if weight > _MOST_WEIGHT or len(_thread.deferred) > 4 * _MOST_RESULTS:
            _keep_within_bounds(value)
    return True


def _still_pending() -> list[Value]:
    """This thread's pending values, oldest first."""
    return [value for reference in _thread.deferred if (value := reference()) and value.inputs is not None]


def _keep_within_bounds(newest: Value) -> None:
    newest.weight = sum(map(_weight, behind([newest])))
    if newest.weight > _MOST_WEIGHT:
        _compute([newest], "the limit on the size of a kernel")
    if len(_thread.deferred) > 4 * _MOST_RESULTS:
        results = [value for value in _still_pending() if value.living_home() is not None]
        older = len(results) - _MOST_RESULTS // 2 if len(results) > _MOST_RESULTS else 0
        _thread.deferred = list(map(weakref.ref, results[older:]))
        _settle(results[:older], "the limit on pending results")


def _compute(values: Iterable[Value], cause: str) -> None:
    by_device: dict[_core.device, set[Value]] = {}
    for value in values:
        if value.inputs is not None:
            by_device.setdefault(value.device, set()).add(value)
    for wanted in by_device.values():
        compute(wanted, cause)


@supply
def force_storage(storage: UntypedStorage, writing: bool) -> None:
    """Gives a storage its contents and, before a write, does the work that has yet to read them."""
    with _lock:
        producer, reader = storage._producer, storage._reader
        wanted = [producer] if producer else []
        if writing:
            wanted += [dependent for value in (producer, reader) if value for dependent in value.dependents()]
        if wanted:
            pending = _still_pending()
            _thread.deferred = list(map(weakref.ref, pending))
            # A pending reduction is small, and keeps large inputs alive.
            folds = [value for value in pending if value.operation.folds]
            wanted += [value for value in folds if value.living_home() is not None or value.dependents()]
            _compute(wanted, _cause("a write" if writing else "a read"))
        if writing:
            storage._reader = None


def _cause(what: str) -> str:
    """Says, if anyone is looking, which line of the program is running."""
    frame = sys._getframe() if journal.is_open() else None
    while frame and frame.f_globals.get("__name__", "").startswith("rushlight."):
        frame = frame.f_back
    return f"{what} at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else what


def _is_cheap_to_recompute(value: Value, stored: set[Value]) -> bool:
    """Whether it takes little work, and keeps no more memory alive than it would take itself."""
    work = behind([value], stored)
    sources = {input for each in work for input in each.inputs or () if input not in work}
    # The two references are the value's, and this call's.
    held = [s.storage.nbytes() for s in sources if s.inputs is None and sys.getrefcount(s.storage) == 2]
    cost = sum(each.operation.cost for each in work)
    return cost <= _MOST_RECOMPUTED and sum(held) < 2 * value.operation.site.bytes and value.overwritten() is None


def _settle(results: list[Value], cause: str) -> None:
    """Computes results, but for those that only the backward pass can want and that it can work out again."""
    saved = {value for value in results if value.savers and _core.is_only_saved(value.home, value.savers)}
    stored = set(results) - saved
    if saved:
        least = _core.least_deferred()
        stored.update(value for value in behind(saved) if value.operation.folds)
        for value in results:
            if value in saved and (value.operation.work < least or not _is_cheap_to_recompute(value, stored)):
                stored.add(value)
    _compute(stored, cause)


@supply
def settle_pending() -> None:
    """Ends a compiled call or its backward pass."""
    with _lock:
        results = [value for value in _still_pending() if value.living_home() is not None]
        _thread.deferred = []
        _settle(results, "the end of the call")
