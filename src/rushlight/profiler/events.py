"""The profiler's results, in the forms that PyTorch gives them. Times are microseconds."""

from __future__ import annotations

import enum
import os
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from rushlight.profiler import tables, traces

_SUMMED = [
    "count",
    "cpu_time_total",
    "self_cpu_time_total",
    "device_time_total",
    "self_device_time_total",
    "cpu_memory_usage",
    "self_cpu_memory_usage",
    "device_memory_usage",
    "self_device_memory_usage",
    "flops",
]


class DeviceType(enum.Enum):
    """Whose clock an event is on. Every added device is `PrivateUse1`."""

    CPU = 0
    CUDA = 1
    PrivateUse1 = 20


class Interval(NamedTuple):
    start: float
    end: float

    def elapsed_us(self) -> float:
        return self.end - self.start


class Kernel(NamedTuple):
    """Work that an operator queued on a device."""

    name: str
    device: int
    duration: float


class _Measured:
    """What one event and an average of several have in common."""

    key: str
    count = 0
    cpu_time_total = self_cpu_time_total = device_time_total = self_device_time_total = 0.0
    cpu_memory_usage = self_cpu_memory_usage = device_memory_usage = self_device_memory_usage = flops = 0
    device_type = DeviceType.CPU
    use_device: str | None = None
    overload_name = ""
    node_id, scope = -1, 0
    is_async = is_remote = is_legacy = is_user_annotation = False
    cpu_parent: FunctionEvent | None = None

    cpu_time = property(lambda self: self.cpu_time_total / (self.count or 1))
    device_time = property(lambda self: self.device_time_total / (self.count or 1))

    def __getattr__(self, name: str) -> Any:
        """Each time as text, under its name and `_str`; and the device's figures under their names for CUDA and XPU."""
        if name.endswith("_str") and "_time" in name:
            return tables.format_time(getattr(self, name.removesuffix("_str")))
        if (general := name.replace("cuda_", "device_").replace("xpu_", "device_")) != name:
            return getattr(self, general)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        times = f"{self.cpu_time_total_str} on the host, {self.device_time_total_str} on devices"
        return f"<{type(self).__name__} {self.key} x{self.count}: {times}>"


class FunctionEvent(_Measured):
    """One operator's call, backward node or labelled block on the host, or one kernel on a device."""

    count = 1
    sequence_nr = device_index = -1

    def __init__(self, id: int, name: str, thread: int, start_us: float, end_us: float) -> None:
        self.id, self.thread, self.time_range = id, thread, Interval(start_us, end_us)
        self.trace_name = name
        self.name = self.key = "ProfilerStep*" if name.startswith("ProfilerStep#") else name
        self.cpu_children: list[FunctionEvent] = []
        self.kernels: list[Kernel] = []
        self.input_shapes: list[Any] = []
        self.input_dtypes: list[str] = []
        self.concrete_inputs: list[Any] = []
        self.stack: list[str] = []
        self.modules: tuple[str, ...] = ()
        self.facts: dict[str, Any] = {}


class FunctionEventAvg(_Measured):
    """The sums over a group of events."""

    def __init__(self) -> None:
        self.key = ""
        self.input_shapes: Any = ""
        self.stack: list[str] = []

    def add(self, other: _Measured) -> FunctionEventAvg:
        if not self.count:
            for name in ("key", "device_type", "use_device", "is_user_annotation", "cpu_parent"):
                setattr(self, name, getattr(other, name))
        for name in _SUMMED:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    __iadd__ = add


class EventList(list[Any]):
    """Events or their averages. `shares` has the host's microseconds in Python, dispatch, arithmetic and devices."""

    def __init__(self, events: Iterable[Any] = (), *, profile_memory: bool = False, with_flops: bool = False) -> None:
        super().__init__(events)
        self.profile_memory, self.with_flops = profile_memory, with_flops
        self.shares: Counter[str] = Counter()
        self.trace_extras: list[dict[str, Any]] = []  # for Chrome traces: the CPU's kernels, and memory

    def __str__(self) -> str:
        return self.table()

    @property
    def self_cpu_time_total(self) -> float:
        return sum(event.self_cpu_time_total for event in self)

    def key_averages(
        self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0, group_by_overload_name: bool = False
    ) -> EventList:
        """An average for each name, and each of whatever else they are grouped by."""
        groups: dict[Any, FunctionEventAvg] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else ""
            stack, overload = event.stack[:group_by_stack_n], event.overload_name if group_by_overload_name else ""
            key = event.key, event.device_type, str(shapes), *stack, overload
            if key not in groups:
                groups[key] = group = FunctionEventAvg()
                group.input_shapes, group.stack, group.overload_name = shapes, stack, overload
            groups[key].add(event)
        averages = EventList(groups.values(), profile_memory=self.profile_memory, with_flops=self.with_flops)
        averages.shares = self.shares
        return averages

    def total_average(self) -> FunctionEventAvg:
        total = FunctionEventAvg()
        for event in self:
            total.add(event)
        total.key = "Total"
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int | None = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """The events as text, the largest of the attribute `sort_by` first. A negative `row_limit` is none."""
        shown = sorted(self, key=lambda event: getattr(event, sort_by), reverse=True) if sort_by else self
        shown = [event for event in shown if not (top_level_events_only and event.cpu_parent)]
        widths = max_name_column_width, max_shapes_column_width, max_src_column_width
        return tables.table(self, shown[: row_limit if row_limit >= 0 else None], widths, header, time_unit)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for Perfetto or chrome://tracing, compressed if its name ends in `.gz`."""
        traces.write_chrome_trace(self, path, {})

    def supported_export_stacks_metrics(self) -> list[str]:
        return ["self_cpu_time_total", "self_cuda_time_total", "self_device_time_total"]

    def export_stacks(self, path: str | os.PathLike[str], metric: str) -> None:
        """Writes folded stacks, for a flame graph."""
        if metric not in self.supported_export_stacks_metrics():
            raise ValueError(
                f"export_stacks(): expected one of {self.supported_export_stacks_metrics()}, got {metric!r}"
            )
        traces.write_stacks(self, path, metric)
