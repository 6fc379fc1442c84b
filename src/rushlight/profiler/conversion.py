"""From the journal's events to the profiler's. Layers and the CPU's kernels count towards their call's own time."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass, field
from typing import Any

from rushlight.observing.events import Event, TensorFacts
from rushlight.observing.flops import FORMULAS
from rushlight.observing.reader import Reader
from rushlight.observing.recording import Entries, Recording
from rushlight.profiler import traces
from rushlight.profiler.events import DeviceType, EventList, FunctionEvent, Kernel

_C_NAMES = {"float32": "float", "float64": "double", "float16": "c10::Half", "bfloat16": "c10::BFloat16"}
_C_NAMES |= {"int64": "long int", "int32": "int", "int16": "short int", "int8": "signed char", "uint8": "unsigned char"}
_ELEMENTWISE = ("aten::add", "aten::mul")
_CONVOLUTIONS = {f"aten::conv{kind}{dims}d" for kind in ("", "_transpose") for dims in (1, 2, 3)}


@dataclass
class Options:
    record_shapes: bool
    profile_memory: bool
    with_stack: bool
    with_flops: bool
    with_modules: bool
    on_host: bool = True
    on_devices: bool = True


@dataclass
class Stretch:
    """The entries of one unbroken recording, which are read only when events are asked for."""

    thread: int
    options: Options
    entries: Entries = field(default_factory=list)

    def __post_init__(self) -> None:
        tensors = self.options.record_shapes or self.options.with_flops
        places, stacks = self.options.with_modules, self.options.with_stack
        self.recording = Recording(self.entries.extend, tensors=tensors, places=places, stacks=stacks)


def _shapes(value: Any) -> Any:
    if isinstance(value, TensorFacts):
        return value.shape
    return [_shapes(item) for item in value] if isinstance(value, list) else value


def _type_name(value: Any) -> str:
    if isinstance(value, TensorFacts):
        return _C_NAMES.get(value.dtype.name, value.dtype.name)
    if isinstance(value, list):
        return "TensorList" if value and isinstance(value[0], TensorFacts) else "ScalarList"
    return "Scalar" if isinstance(value, int | float | complex) else ""


def _name_of(event: Event) -> str:
    if event.declaration:
        return f"{event.declaration.namespace}::{event.name}"
    return "torch::autograd::AccumulateGrad" if event.kind == "node" and event.name == "AccumulateGrad" else event.name


def _flops_of(event: Event, name: str) -> int | None:
    """None if its parts should be counted instead."""
    if event.failed or event.kind != "call":
        return None
    if name in _ELEMENTWISE:
        return event.result.numel if isinstance(event.result, TensorFacts) else 0
    if name in _CONVOLUTIONS:
        return sum(_flops_of(part, key) or 0 for part in event.walk() if (key := _name_of(part)) in _parts(part))
    formula = FORMULAS.get(name)
    return formula(*_shapes(event.arguments), out_shape=_shapes(event.result)) if formula else None


def _parts(event: Event) -> tuple[str, ...]:
    return () if event.resumed else ("rushlight::convolve", "rushlight::convolve_transposed")


class Converter:
    """Adds the events of stretches to one list. Times count from the start of the first."""

    def __init__(self, events: EventList, origin: int) -> None:
        self.events, self.origin = events, origin
        self._ids = itertools.count(1)
        self._memory: list[Any] = []

    def add(self, stretch: Stretch) -> None:
        reader, self.options, self.thread = Reader(), stretch.options, stretch.thread
        reader.read(stretch.entries)
        reader.finish(stretch.recording.started, stretch.recording.stopped)
        self.events.shares.update({name: time / 1000 for name, time in reader.shares.items()})
        first = len(self.events)
        # Without recursion, since the program's own may have been as deep as Python allows.
        waiting: list[tuple[Event, FunctionEvent | None, bool]] = [(root, None, False) for root in reader.roots[::-1]]
        while waiting:
            event, parent, counted = waiting.pop()
            owner, counted = self._convert(event, parent, counted)
            waiting += [(child, owner, counted) for child in reversed(event.children)]
        for change in reader.outside.memory if self.options.profile_memory else ():
            owner = self._new("[memory]", change.time, change.time, None)
            self._add_memory(owner, change)
        for made in reversed(self.events[first:]):
            self._add_to_parent(made)
        if not self.options.on_host:
            self.events[first:] = [made for made in self.events[first:] if made.device_type is not DeviceType.CPU]

    def finish(self) -> None:
        self.events.sort(key=lambda event: event.time_range.start)
        totals: dict[Any, int] = {}
        for time, nbytes, device, _ in sorted(self._memory, key=lambda change: change.time):
            totals[device] = totals.get(device, 0) + nbytes
            args = {"Bytes": nbytes, "Total Allocated": totals[device], "Device": str(device)}
            where = {"pid": os.getpid(), "tid": self.thread, "ts": self._time(time), "args": args}
            self.events.trace_extras.append(
                {"ph": "i", "s": "t", "cat": "cpu_instant_event", "name": "[memory]"} | where
            )

    def _time(self, nanoseconds: int) -> float:
        return (nanoseconds - self.origin) / 1000

    def _new(self, name: str, start: int, end: int, parent: FunctionEvent | None) -> FunctionEvent:
        made = FunctionEvent(next(self._ids), name, self.thread, self._time(start), self._time(end))
        made.cpu_time_total = made.self_cpu_time_total = (end - start) / 1000
        if parent:
            made.cpu_parent = parent
            parent.cpu_children.append(made)
            parent.self_cpu_time_total = max(parent.self_cpu_time_total - made.cpu_time_total, 0.0)
        self.events.append(made)
        return made

    def _convert(self, event: Event, owner: FunctionEvent | None, counted: bool) -> tuple[FunctionEvent | None, bool]:
        """Returns what the event's children belong to, and whether their operations have been counted."""
        name, end = _name_of(event), event.start + event.duration
        stands_alone = event.kind == "kernel" and (owner is None or "operators" in event.facts)
        if event.kind == "node":
            owner = self._new(f"autograd::engine::evaluate_function: {name}", event.start, end, owner)
        if (event.kind in ("call", "node", "region") and not event.resumed) or stands_alone:
            owner = self._new(name, event.start, end, owner)
            self._describe(owner, event)
            if self.options.with_flops and not counted and (flops := _flops_of(event, name)) is not None:
                owner.flops, counted = flops, True
        elif event.kind == "kernel" and self.options.on_host:
            category = "cpu_kernel" if event.facts.get("device", "cpu") == "cpu" else "launch"
            times = self._time(event.start), self._time(end)
            self.events.trace_extras.append(traces.slice_of(name, category, self.thread, *times, event.facts))
        if owner:
            if event.node:
                owner.sequence_nr = event.node.sequence
            if event.on_device and self.options.on_devices:
                self._add_kernel(owner, event)
            for change in event.memory if self.options.profile_memory else ():
                self._add_memory(owner, change)
        return owner, counted

    def _describe(self, made: FunctionEvent, event: Event) -> None:
        made.is_user_annotation, made.facts = event.kind == "region", event.facts
        if event.declaration:
            made.overload_name = event.declaration.name.partition(".")[2]
        if self.options.record_shapes or self.options.with_flops:
            values = event.arguments if isinstance(event.arguments, list) else []
            made.input_dtypes = [_type_name(value) for value in values]
            for value, kind in zip(values, made.input_dtypes, strict=True):
                made.input_shapes.append(list(value.shape) if isinstance(value, TensorFacts) else [])
                made.concrete_inputs.append(value if kind.startswith("Scalar") else None)
        if event.place and self.options.with_stack:
            made.stack = [f"{site.file}({site.line}): {site.function}" for site in reversed(event.place.stack)]
        if event.place and self.options.with_modules:
            made.modules = event.place.modules

    def _add_kernel(self, owner: FunctionEvent, event: Event) -> None:
        assert event.on_device
        (device, start, duration), own = event.on_device, event.own_device_time / 1000
        made = FunctionEvent(next(self._ids), event.name, self.thread, self._time(start), self._time(start + duration))
        made.device_type = DeviceType.CUDA if device.name == "cuda" else DeviceType.PrivateUse1
        made.device_index, made.use_device = device.index or 0, device.name
        made.device_time_total, made.self_device_time_total = duration / 1000, own
        made.facts = event.facts | {"device": str(device), "issued": self._time(event.start)}
        self.events.append(made)
        owner.kernels.append(Kernel(event.name, made.device_index, own))
        owner.self_device_time_total += own
        owner.use_device = device.name

    def _add_memory(self, owner: FunctionEvent, change: Any) -> None:
        self._memory.append(change)
        if change.device.name == "cpu":
            owner.self_cpu_memory_usage += change.nbytes
        else:
            owner.self_device_memory_usage += change.nbytes
            owner.use_device = change.device.name

    @staticmethod
    def _add_to_parent(made: FunctionEvent) -> None:
        """Completes an event's totals, which its children have added to."""
        if made.device_type is not DeviceType.CPU:
            return
        for name in ("device_time_total", "cpu_memory_usage", "device_memory_usage"):
            setattr(made, name, total := getattr(made, name) + getattr(made, f"self_{name}"))
            if made.cpu_parent:
                setattr(made.cpu_parent, name, getattr(made.cpu_parent, name) + total)
