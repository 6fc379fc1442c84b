"""Files for other tools: Chrome traces and folded stacks."""

from __future__ import annotations

import gzip
import json
import os
from collections.abc import Iterator
from typing import Any

from rushlight.observing import wording


def slice_of(name: str, category: str, thread: int, start: float, end: float, args: dict[str, Any]) -> dict[str, Any]:
    times = {"ts": round(start, 3), "dur": round(end - start, 3)}
    return {"ph": "X", "cat": category, "name": name, "pid": os.getpid(), "tid": thread, **times, "args": args}


def _details(event: Any) -> dict[str, Any]:
    optional = {
        "Input Dims": event.input_shapes,
        "Input type": event.input_dtypes,
        "Call stack": ";".join(event.stack),
        "Module Hierarchy": "".join(event.modules[-1:]),
        "flops": event.flops,
    }
    details = {"External id": event.id, **{name: value for name, value in optional.items() if value}}
    return details | ({"Sequence number": event.sequence_nr} if event.sequence_nr >= 0 else {}) | event.facts


def _trace_events(events: Any) -> Iterator[dict[str, Any]]:
    """Each device is a process of its own, with an arrow to each kernel from where the host issued it."""
    processes = {"host": os.getpid()}
    for event in (event for event in events if event.name != "[memory]"):  # the extras have those
        category = "user_annotation" if event.is_user_annotation else "cpu_op"
        start, end = event.time_range
        entry = slice_of(event.trace_name, category, event.thread, start, end, _details(event))
        if event.device_type.name != "CPU":
            pid = processes.setdefault(event.facts["device"], os.getpid() + len(processes))
            arrow = {"cat": "ac2g", "name": "ac2g", "id": event.id}
            yield arrow | {"ph": "s", "pid": entry["pid"], "tid": entry["tid"], "ts": event.facts["issued"]}
            entry |= {"cat": "kernel", "pid": pid, "tid": 0}
            yield arrow | {"ph": "f", "bp": "e", "pid": pid, "tid": 0, "ts": entry["ts"]}
        yield entry
    yield from events.trace_extras
    for name, pid in processes.items():
        yield {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}}


def write_chrome_trace(events: Any, path: str | os.PathLike[str], metadata: dict[str, Any]) -> None:
    trace = {**metadata, "schemaVersion": 1, "displayTimeUnit": "ms", "traceEvents": list(_trace_events(events))}
    text = json.dumps(trace, default=str).encode()
    with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wb") as file:
        file.write(text)


def write_stacks(events: Any, path: str | os.PathLike[str], metric: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        for event in events:
            if event.stack and (value := round(getattr(event, metric))) > 0:
                frames = (wording.printable(frame, 1000) for frame in (*reversed(event.stack), event.key))
                print(";".join(frame.replace(";", "_").replace(" ", "_") for frame in frames), value, file=file)
