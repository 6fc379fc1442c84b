"""What the core asks of the fusion layer: to defer a kernel, to force a storage, and to leave nothing pending."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import weakref
from collections.abc import Iterable
from types import FrameType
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
# Operands that the program has dropped may take this many bytes, or this many times the largest of them.
_MOST_DROPPED_BYTES, _MOST_DROPPED = 32 << 20, 4
_MOST_RECOMPUTED = 4  # costly functions, such as `exp`, behind a tensor that is saved for the backward pass


class _Thread(threading.local):
    def __init__(self) -> None:
        self.deferred: list[weakref.ref[Value]] = []
        self.bytes_read = 0  # by the calls deferred since dropped operands were last counted


_thread = _Thread()
_serial_numbers = itertools.count()
# Any thread may touch any storage. One that needs a value waits here while another computes it.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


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
        value = Value()
        inputs: list[Value] = []
        arguments, weight, reference = list(sources), operation.weight, weakref.ref(value)
        value.operation, value.inputs, value.arguments, value.numbers = operation, inputs, arguments, numbers
        value.serial, value.device, value.computed_before = next(_serial_numbers), device, False
        value.users, value.savers, value.home = [], [], weakref.ref(storage)
        bytes_read = _thread.bytes_read
        for position in site.tensors:
            source, arguments[position] = sources[position], None
            if (input := source._producer or source._reader) is None:
                input = Value()
                input.users = []
                input.take(source)
            elif len(input.users) % 256 == 255:
                input.users = [user for user in input.users if user() is not None]
            input.users.append(reference)
            inputs.append(input)
            weight += input.weight
            if input.inputs is None:
                bytes_read += source.nbytes()
        value.weight, _thread.bytes_read = weight, bytes_read
        if storage._producer is not None:
            storage._producer.home = None
        storage._producer = value
        (deferred := _thread.deferred).append(reference)
        if journal.is_open():
            journal.note("deferred")
        if weight > _MOST_WEIGHT or len(deferred) > 4 * _MOST_RESULTS:
            _keep_within_bounds(value)
        if bytes_read > _MOST_DROPPED_BYTES:
            _release_dropped_operands()
    return True


def _still_pending() -> list[Value]:
    """This thread's pending values, oldest first."""
    return [value for reference in _thread.deferred if (value := reference()) and value.inputs is not None]


def _results() -> list[Value]:
    """Those of them that the program can still reach."""
    return [value for value in _still_pending() if value.living_home() is not None]


def _keep_within_bounds(newest: Value) -> None:
    newest.weight = sum(value.operation.weight for value in behind([newest]))
    if newest.weight > _MOST_WEIGHT:
        _compute([newest], "the limit on the size of a kernel")
    if len(_thread.deferred) > 4 * _MOST_RESULTS:
        results = _results()
        older = len(results) - _MOST_RESULTS // 2 if len(results) > _MOST_RESULTS else 0
        _thread.deferred = list(map(weakref.ref, results[older:]))
        _settle(results[:older], "the limit on pending results")


def _dropped_bytes(work: set[Value]) -> list[int]:
    """The size of each operand of `work` that eager code would have freed by now."""
    operands = {input for value in work for input in value.inputs or () if input.inputs is None}
    # The two references are the value's, and this call's.
    return [operand.storage.nbytes() for operand in operands if sys.getrefcount(operand.storage) == 2]


def _release_dropped_operands() -> None:
    """A loop that adds up large temporaries would otherwise keep them all."""
    _thread.bytes_read = 0
    results = _results()
    dropped = _dropped_bytes(behind(results))
    if sum(dropped) > max(_MOST_DROPPED_BYTES, _MOST_DROPPED * max(dropped, default=0)):
        _thread.deferred = []
        _settle(results, "the limit on memory")


def _compute(values: Iterable[Value], cause: str) -> None:
    by_device: dict[_core.device, set[Value]] = {}
    for value in values:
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
            for value in pending:  # a reduction is small, and keeps large inputs alive
                if value.operation.folds and (value.living_home() is not None or value.dependents()):
                    wanted.append(value)
            _compute(wanted, _cause("a write" if writing else "a read") if journal.is_open() else "")
        if writing:
            storage._reader = None


def _cause(what: str) -> str:
    """Adds the line of the program that is running."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("rushlight."):
        frame = frame.f_back
    return f"{what} at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else what


def _is_cheap_to_recompute(value: Value, stored: set[Value]) -> bool:
    """Whether it takes little work, and keeps no more memory alive than it would take itself."""
    work = behind([value], stored)
    cost, held = sum(each.operation.cost for each in work), sum(_dropped_bytes(work))
    return cost <= _MOST_RECOMPUTED and held < 2 * value.operation.site.bytes and value.overwritten() is None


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
        results = _results()
        _thread.deferred, _thread.bytes_read = [], 0
        _settle(results, "the end of the call")
