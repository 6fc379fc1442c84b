"""An explanation as dicts, lists, strings and numbers. Times are nanoseconds, from the start of the recording."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from rushlight.declare.declaration import Declaration
from rushlight.explaining import sources
from rushlight.explaining.digest import OperatorTotal
from rushlight.explaining.memory import ROLES, Timeline
from rushlight.explaining.outline import value_text
from rushlight.interception.schemas import signature_of
from rushlight.observing.events import Event, GraphNode, Saved, TensorFacts
from rushlight.observing.places import Place, Site

if TYPE_CHECKING:
    from rushlight.explaining.explanation import Explanation

Data = dict[str, Any]


def _value(value: Any) -> Any:
    if isinstance(value, TensorFacts):
        names = {"dtype": value.dtype.name, "device": str(value.device), "layout": value.layout.name}
        return value._asdict() | names | {"shape": list(value.shape), "strides": list(value.strides)}
    if isinstance(value, list | tuple):
        return [_value(item) for item in value]
    if isinstance(value, dict):
        return {name: _value(item) for name, item in value.items()}
    is_number = isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value)
    return value if is_number or isinstance(value, str | None) else value_text(value)


def _site(site: Site | None) -> Data | None:
    return site and {"file": site.file, "line": site.line}


def _place(place: Place | None) -> Data:
    return {"line": _site(place and place.site), "module": place.module if place else ""}


def _declaration(declaration: Declaration | None) -> Data:
    if declaration is None:
        return {}
    sites = {"declared": _site(sources.site_of(declaration.function)), "rule": _site(sources.rule_site(declaration))}
    return {"signature": f"{declaration.name}{signature_of(declaration)}", "family": declaration.family} | sites


def _saved(saved: Saved) -> Data:
    facts = {"name": saved.name, "tensor": _value(saved.tensor), "bytes": saved.nbytes}
    return facts | {"packed": saved.packed, "parameter": saved.block.name}


def _node(node: GraphNode) -> Data:
    parts = {"results": _value(node.results), "saved": [_saved(saved) for saved in node.saved], "edges": node.edges}
    return {"number": node.number, "name": node.name, "leaf": node.leaf and node.leaf.name} | parts | _place(node.place)


def _event(event: Event, origin: int) -> Data:
    data = {"kind": event.kind, "name": event.name, "start": event.start - origin, "duration": event.duration}
    data |= _place(event.place) | _declaration(event.declaration) | {"facts": _value(event.facts)}
    if event.kind == "call":
        data |= {"arguments": _value(event.named_arguments), "result": _value(event.result), "effect": event.effect}
        data |= {"resumed": event.resumed, "failed": event.failed}
    if event.kind == "kernel":
        data["source"] = _site(sources.kernel_site(event.name, event.facts))
    if event.node:
        data["node"] = _node(event.node)
    if event.on_device:
        data["on_device"] = {"start": event.on_device.start - origin, "duration": event.on_device.duration}
    return data | {
        "memory": [{"bytes": c.nbytes, "device": str(c.device), "reused": c.reused} for c in event.memory],
        "notes": [{"text": note.text, "facts": _value(note.facts)} for note in event.notes],
        "children": [_event(child, origin) for child in event.children],
    }


def _operator(total: OperatorTotal) -> Data:
    kernels = [
        _value(kernel.event.facts)
        | {"name": kernel.event.name, "launches": kernel.launches, "time": kernel.time, "threads": kernel.threads}
        | {"site": _site(sources.kernel_site(kernel.event.name, kernel.event.facts))}
        for kernel in total.busiest_kernels
    ]
    figures = {"name": total.name, "calls": total.calls, "time": total.time, "device_time": total.device_time}
    return figures | _declaration(total.declaration) | {"kernels": kernels}


def _timeline(timeline: Timeline, origin: int) -> Data:
    return {
        "peak": timeline.peak.total,
        "holders": [vars(holder) | {"site": _site(holder.site)} for holder in timeline.holders],
        "levels": [
            {"time": level.time - origin, **dict(zip(ROLES, level.by_role, strict=True))} for level in timeline.levels
        ],
    }


def as_data(explanation: Explanation) -> Data:
    digest, origin = explanation.digest, explanation.digest.ledger.run.start
    step = digest.ledger.step
    return {
        "duration": explanation.duration,
        "shares": dict(digest.shares),
        "calls": digest.calls,
        "calls_kept": digest.calls_kept,
        "events": [_event(event, origin) for event in explanation.events],
        "operators": [_operator(total) for total in explanation.operators],
        "saved": [{"node": s.node, "count": s.count} | _saved(s.saved) | _place(s.place) for s in explanation.saved],
        "graph": [_node(node) for node in explanation.nodes],
        "memory": {"run": _timeline(digest.ledger.run, origin), "step": step and _timeline(step, origin)},
    }
