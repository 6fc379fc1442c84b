"""Computes pending values: finds the plan for their graph, and runs its steps."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from rushlight import _core
from rushlight.compiler.planning import Step, plan
from rushlight.compiler.terms import Kernel, Node
from rushlight.compiler.values import Value, behind
from rushlight.compiler.writing import operator_names
from rushlight.declare import Tensor, UntypedStorage, journal

refused_devices: set[str] = set()  # those for which no kernel can be compiled
_latest = object()  # stands for the last `compute` to begin
_EVERY_LAYER = 2**31 - 1
_ALONE: list[tuple[Step, Any]] = [(Step([0], None, []), None)]
_by_serial = operator.attrgetter("serial")


def _program(kernel: Kernel, device: _core.device) -> Any:
    if device is _core.cpu:
        from rushlight.compiler.cpu import Program

        return Program(kernel)
    from rushlight.compiler.cuda import GpuProgram

    return GpuProgram(kernel, device)


@lru_cache(maxsize=1024)
def _steps(graph: tuple[Any, ...], device: _core.device) -> list[tuple[Step, Any]]:
    nodes = [Node(*node) for node in graph]
    steps = plan(nodes, device.name not in refused_devices)
    try:
        return [(step, step.kernel and _program(step.kernel, device)) for step in steps]
    except (OSError, RuntimeError) as error:
        refused_devices.add(device.name)
        warnings.warn(f"compile(): operators on {device.type} will run one by one, because {error}", stacklevel=2)
        return [(step, None) for step in plan(nodes, False)]


def forget_plans() -> None:
    """Plans are made afresh, and a compiler is looked for again."""
    _steps.cache_clear()
    refused_devices.clear()


def _storage_for(value: Value) -> UntypedStorage:
    home = value.living_home()
    return _core.unallocated_storage(value.operation.site.bytes, value.device) if home is None else home


def _tensor(storage: UntypedStorage, view: Any) -> Tensor:
    return _core.tensor_over(_core.stand_in_for(storage), *view)


def _eager_call(value: Value, storage: UntypedStorage) -> Callable[[], object]:
    site, arguments = value.operation.site, value.arguments.copy()
    for position, input in zip(site.tensors, value.inputs or (), strict=True):
        arguments[position] = _tensor(input.storage, site.views[position])
    out = _tensor(storage, site.out)
    if site.op is None or site.formula is None:
        return partial(out.copy_, arguments[0])
    if site.takes_default and site.dtype is not _core.get_default_dtype():
        given = arguments[first := site.formula.parameters.index(site.formula.operands[0])]
        arguments[first] = given.to(site.dtype) if site.views[first] else out.new_full((), given, dtype=site.dtype)
    return partial(site.op.run, tuple(arguments), out, False)


def _move_out(value: Value) -> None:
    """Gives a value memory of its own, so that its storage can be overwritten."""
    old = value.storage
    new, whole = _core.unallocated_storage(old.nbytes(), old.device), (_core.uint8, (old.nbytes(),), (1,), 0)
    _tensor(new, whole).copy_(_tensor(old, whole))
    old._reader = None
    value.take(new)


def _run(step: Step, program: Any, values: Sequence[Value], cause: str) -> None:
    for spoilt in step.spoilt:
        _move_out(values[spoilt])
    if step.kernel is None:
        value = values[step.members[0]]
        made = {step.members[0]: (storage := _storage_for(value))}
        calls = [_eager_call(value, storage)]
    else:
        made = {member: _storage_for(values[member]) for member in step.members}
        storages = [made[at] if at in made else values[at].storage for at, _, _ in step.kernel.operands]
        calls = program.calls(storages, b"".join([values[at].numbers for at in step.kernel.numbered]))
    # Work done in place must not be done twice. Ctrl-C and signal handlers wait for Python code, so none may come
    # between such a kernel and the record that it has run.
    for member, storage in made.items():
        if storage._reader is not None:
            calls += values[member].taking(storage)
    if journal.is_open():
        with _span(step, program, values, cause), journal.timed_on(values[0].device):
            list(map(operator.call, calls))
    else:
        list(map(operator.call, calls))
    for member, storage in made.items():
        if values[member].inputs is not None:
            values[member].take(storage)


def _span(step: Step, program: Any, values: Sequence[Value], cause: str) -> journal.span:
    site = values[step.members[0]].operation.site
    if step.kernel is None:
        return journal.span(f"deferred {site.name}", "layer", forced_by=cause)
    facts = {"operators": operator_names(step.kernel), "source": program.source, "forced_by": cause}
    return journal.span("fused", "kernel", device=str(values[0].device), dtype=site.dtype.name, **facts)


def _with_what_they_would_spoil(wanted: set[Value]) -> tuple[set[Value], dict[Value, Value]]:
    """The values behind `wanted`, to which are added those that read memory that is about to be overwritten.

    With them comes the value that each would overwrite.
    """
    pending = behind(wanted)
    unchecked, overwritten = list(pending), {}
    for value in unchecked:
        if value.home is not None and (home := value.home()) is not None and (old := home._reader) is not None:
            overwritten[value] = old
            wanted.add(value)
            if len(old.users) > 1 or old not in (value.inputs or ()):
                wanted.update(readers := old.dependents())
                unchecked += (more := behind(readers, pending) - pending)
                pending |= more
    return pending, overwritten


def _graph(wanted: set[Value]) -> tuple[tuple[Any, ...], list[Value]]:
    """The nodes of the work behind `wanted`, and the values that they refer to by position."""
    pending, overwritten = _with_what_they_would_spoil(wanted)
    order = sorted(pending, key=_by_serial)
    positions: dict[Value | None, int] = dict(zip(order, range(len(order)), strict=True))
    leaves: list[Value] = []
    again: set[Value] = set()
    graph: list[Any] = []
    for value in order:
        inputs, sources = value.inputs or (), []
        for input in inputs:
            if input not in positions:
                positions[input] = ~len(leaves)
                leaves.append(input)
            sources.append(positions[input])
        # A result that the program holds may be computed in passing once, but is stored the second time.
        if value.computed_before or (again and not again.isdisjoint(inputs)):
            again.add(value)
            if value.living_home() is not None and not _core.is_only_saved(value.home, value.savers):
                wanted.add(value)
        value.computed_before = True
        graph.append((value.operation, tuple(sources), value in wanted, None))
    for value, old in overwritten.items():
        graph[positions[value]] = *graph[positions[value]][:3], positions.get(old)
    return tuple(graph), order + leaves[::-1]


def _is_alone(value: Value) -> bool:
    """Whether there is nothing to fuse a value with, and nothing that it could spoil."""
    old = value.overwritten()
    if old is not None and (len(old.users) > 1 or old not in (value.inputs or ())):
        return False
    return all(input.inputs is None for input in value.inputs or ())


def compute(wanted: set[Value], cause: str) -> None:
    """Gives memory to pending values, all on one device. What lies between them and their inputs stays pending."""
    global _latest
    _latest = turn = object()
    values = list(wanted)
    if len(values) == 1 and _is_alone(values[0]):  # as between the large kernels of most models
        steps = _ALONE
    else:
        graph, values = _graph(wanted)
        steps = _steps(graph, values[0].device)
    on, off = _core.layers_on(), _core.layers_off()
    try:  # Ctrl-C may come after any call, and must not leave a layer off
        _core.swap_layers_on(0)
        _core.swap_layers_off(_EVERY_LAYER)
        for step, program in steps:
            if _latest is not turn:  # a signal handler or a finaliser has computed some of these meanwhile
                if wanted := {value for value in wanted if value.inputs is not None}:
                    compute(wanted, cause)
                return
            _run(step, program, values, cause)
    finally:
        try:
            _core.swap_layers_on(on)
        finally:
            _core.swap_layers_off(off)
