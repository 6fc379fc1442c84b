"""The profiler's table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.observing import wording

_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_NUMBER_WIDTH = 12


def format_time(microseconds: float, unit: str | None = None) -> str:
    unit = unit or next((name for name, scale in _UNITS.items() if microseconds >= scale), "us")
    return f"{microseconds / _UNITS[unit]:.3f}{unit}"


def _format_memory(nbytes: int) -> str:
    for unit, scale in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if abs(nbytes) >= scale:
            return f"{nbytes / scale:.2f} {unit}"
    return f"{nbytes} B"


def _flops_column(events: Sequence[Any]) -> dict[str, Callable[[Any], str]]:
    least = min((event.flops for event in events if event.flops), default=0)
    power = min((len(str(least)) - 1) // 3, 5)
    title = f"Total {' KMGTP'[power].strip()}FLOPs"
    return {title: lambda e: f"{e.flops / 1000**power:.3f}" if e.flops else "--"} if least else {}


def table(
    events: Any, shown: Sequence[Any], widths: tuple[int | None, ...], header: str | None, unit: str | None
) -> str:
    """Rows for those `shown`, with percentages of all `events`. `widths` limits names, shapes and source lines."""
    if unit not in (None, *_UNITS):
        raise ValueError(f"table(): expected a time_unit among {list(_UNITS)}, got {unit!r}")
    if not events:
        return ""
    name_width, shapes_width, source_width = (max(width or 1000, 4) for width in widths)
    host_total = events.self_cpu_time_total
    device_total = sum(event.self_device_time_total for event in events if event.device_type.name != "CPU")
    device = next((event.use_device.upper() for event in events if event.use_device), None)

    def time(name: str) -> Callable[[Any], str]:
        return lambda event: format_time(getattr(event, name), unit)

    def share(name: str, total: float) -> Callable[[Any], str]:
        return lambda event: f"{getattr(event, name) / (total or 1):.2%}"

    def memory(name: str) -> Callable[[Any], str]:
        return lambda event: _format_memory(getattr(event, name))

    columns: dict[str, Callable[[Any], str]] = {"Name": lambda event: wording.printable(event.key, name_width)}
    if any(event.overload_name for event in events) and not hasattr(events[0], "id"):
        columns["Overload Name"] = lambda event: event.overload_name
    columns |= {
        "Self CPU %": share("self_cpu_time_total", host_total),
        "Self CPU": time("self_cpu_time_total"),
        "CPU total %": share("cpu_time_total", host_total),
        "CPU total": time("cpu_time_total"),
        "CPU time avg": time("cpu_time"),
    }
    if device:
        columns |= {
            f"Self {device}": time("self_device_time_total"),
            f"Self {device} %": share("self_device_time_total", device_total),
            f"{device} total": time("device_time_total"),
            f"{device} time avg": time("device_time"),
        }
    for title, name in (("CPU", "cpu"), (device, "device")):
        if title and events.profile_memory:
            columns[f"{title} Mem"] = memory(f"{name}_memory_usage")
            columns[f"Self {title} Mem"] = memory(f"self_{name}_memory_usage")
    columns["# of Calls"] = lambda event: str(event.count)
    if any(event.input_shapes for event in events):
        columns["Input Shapes"] = lambda event: wording.printable(event.input_shapes, shapes_width)
    if events.with_flops:
        columns |= _flops_column(events)

    rows = [list(columns)]
    if has_stacks := any(event.stack for event in events):
        rows[0].append("Source Location")
    for event in shown:
        rows.append([cell(event) for cell in columns.values()])
        if has_stacks:
            first, *others = (wording.printable(line, 10**4)[-source_width:] for line in event.stack or [""])
            rows[-1].append(first)
            rows += [[""] * len(columns) + [line] for line in others]
    sizes = [max(_NUMBER_WIDTH, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = "".join("-" * size + "  " for size in sizes)
    titles, *body = ("".join(f"{cell:>{size}}  " for cell, size in zip(row, sizes, strict=True)) for row in rows)
    lines = [] if header is None else ["=" * len(rule), header]
    lines += [rule, titles, rule, *body, rule, f"Self CPU time total: {format_time(host_total, unit)}"]
    if device:
        lines.append(f"Self {device} time total: {format_time(device_total, unit)}")
    if events.shares:
        lines.append(f"The host's time: {wording.shares(events.shares)}")
    return "\n".join(lines) + "\n"
