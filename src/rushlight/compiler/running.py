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
    made = {member: _storage_for(values[member]) for member in step.members}
    if step.kernel is None:
        calls = [_eager_call(values[member], storage) for member, storage in made.items()]
    else:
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


def _with_what_they_would_spoil(wanted: set[Value]) -> set[Value]:
    """The values behind `wanted`, to which are added those that read memory that is about to be overwritten."""
    pending = behind(wanted)
    unchecked = set(pending)
    while unchecked:
        value = unchecked.pop()
        if (old := value.overwritten()) is not None:
            readers = [value, *old.dependents()]
            wanted.update(readers)
            unchecked |= (more := behind(readers, pending) - pending)
            pending |= more
    return pending


def _graph(order: list[Value], wanted: set[Value]) -> tuple[tuple[Any, ...], list[Value]]:
    """The nodes of `order`, and the values that they refer to by position."""
    positions = {value: position for position, value in enumerate(order)}
    leaves: list[Value] = []
    inputs = []
    for value in order:
        for input in value.inputs or ():
            if input not in positions:
                positions[input] = ~len(leaves)
                leaves.append(input)
        inputs.append(tuple([positions[input] for input in value.inputs or ()]))
    graph = [
        (value.operation, sources, value in wanted, positions.get(value.overwritten()))  # type: ignore[arg-type]
        for value, sources in zip(order, inputs, strict=True)
    ]
    return tuple(graph), order + leaves[::-1]


def compute(wanted: set[Value], cause: str) -> None:
    """Gives memory to pending values, all on one device. What lies between them and their inputs stays pending."""
    global _latest
    order = sorted(_with_what_they_would_spoil(wanted), key=_by_serial)
    if not order:
        return
    # A result that the program holds may be computed in passing once, but is stored the second time.
    again: set[Value] = set()
    for value in order:
        if value.computed_before or not again.isdisjoint(value.inputs or ()):
            again.add(value)
            if value.living_home() is not None and not _core.is_only_saved(value.home, value.savers):
                wanted.add(value)
        value.computed_before = True
    graph, values = _graph(order, wanted)
    _latest = turn = object()
    on, off = _core.swap_layers_on(0), _core.swap_layers_off(_EVERY_LAYER)
    try:
        for step, program in _steps(graph, order[0].device):
            if _latest is not turn:  # a signal handler or a finaliser has computed some of these meanwhile
                return compute(wanted, cause)
            _run(step, program, values, cause)
    finally:
        _core.swap_layers_on(on)
        _core.swap_layers_off(off)
