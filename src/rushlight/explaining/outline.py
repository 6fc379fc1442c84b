"""Events in words, as a tree of lines that the terminal and the report both show."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rushlight.declare.declaration import Declaration
from rushlight.explaining import sources
from rushlight.interception.schemas import signature_of
from rushlight.observing.events import Event, GraphNode, Saved, TensorFacts, tensors_in
from rushlight.observing.places import Site
from rushlight.observing.wording import counted, duration, printable, size

_MOST_ITEMS, _MOST_FRAMES = 8, 8
_COLOURS = {"line": "1;34", "call": "1", "layer": "35", "kernel": "33", "memory": "32", "node": "1;35", "aside": "2"}
_EFFECTS = {"view": "a view", "copy": "a copy", "in place": "in place", "out": "into out="}
_CELL = ("device", "layout", "dtype", "instruction_set")


@dataclass
class Line:
    """`kind` chooses the colour of `label`. `site` is source that the line points to, and `code` is source in full."""

    kind: str
    label: str
    text: str = ""
    time: int | None = None
    site: Site | None = None
    children: list[Line] = field(default_factory=list)
    code: str = ""

    @property
    def separator(self) -> str:
        if not self.text or (self.kind == "call" and self.text.startswith("(")):
            return ""
        return "  " if self.kind == "line" else ": "


def value_text(value: Any) -> str:
    if isinstance(value, list):
        items = [value_text(item) for item in value[:_MOST_ITEMS]] + ["..."] * (len(value) > _MOST_ITEMS)
        return f"[{', '.join(items)}]"
    if isinstance(value, type):
        return f"<{value.__name__}>"
    if isinstance(value, float):
        return f"{value:.6g}" if value % 1 else repr(value)
    if isinstance(value, int) and value.bit_length() > 256:
        return "<int>"
    if isinstance(value, str):
        return repr(value[:60])
    return "..." if value is Ellipsis else str(value).removeprefix("rushlight.").removeprefix("torch.")


def _facts_text(facts: Mapping[str, Any], hidden: Sequence[str] = ()) -> str:
    shown = ((name, value) for name, value in facts.items() if name not in ("source", *hidden))
    return "; ".join(
        f"{name.replace('_', ' ')}: {', '.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        for name, value in shown
    )


def cell_text(facts: Mapping[str, Any], threads: int = 0) -> str:
    threads = threads or facts.get("threads", 0)
    return ", ".join(
        [*(str(facts[name]) for name in _CELL if name in facts), *[counted(threads, "thread")] * (threads > 0)]
    )


def saved_text(saved: Saved) -> str:
    held = size(saved.nbytes)
    if saved.tensor.is_hollow:
        held = f"{held} in its parts" if saved.parts else "held in its parts"
    return f"{saved.name} {saved.tensor} ({'packed by a hook' if saved.packed else held})"


def _recorded(node: GraphNode) -> Line:
    saved = ", ".join(map(saved_text, node.saved[:_MOST_ITEMS])) + ", ..." * (len(node.saved) > _MOST_ITEMS)
    return Line("layer", "autograd", f"recorded {node.name}, which saves {saved or 'no tensor'}")


def _own_lines(event: Event) -> Iterator[tuple[int, Line]]:
    """What happened in an event itself, each with its time."""
    if event.node and event.kind != "node":
        yield event.start, _recorded(event.node)
    for note in event.notes:
        tensors = ", ".join(map(str, tensors_in(note.tensors)))
        text = "; ".join(filter(None, (note.text, tensors, _facts_text(note.facts))))
        yield note.time, Line("note", "note", text, code=str(note.facts.get("source", "")))
    for time, nbytes, device, reused in event.memory:
        how = {True: "reused from the cache", False: "allocated afresh", None: f"allocated on {device}"}[reused]
        yield time, Line("memory", "memory", f"{size(abs(nbytes))} {how if nbytes > 0 else 'freed'}")


def _inside(event: Event) -> list[Line]:
    timed = [*_own_lines(event), *_by_line(event.children, event.place.stack if event.place else ())]
    return [line for _, line in sorted(timed, key=lambda pair: pair[0])]


def _common(stacks: Sequence[tuple[Site, ...]]) -> tuple[Site, ...]:
    alike = itertools.takewhile(lambda sites: len(set(sites)) == 1, zip(*stacks, strict=False))
    return tuple(sites[0] for sites in alike)


def _by_line(events: Sequence[Event], known: tuple[Site, ...]) -> Iterator[tuple[int, Line]]:
    """Puts events under the program's lines, as far as those are not `known` already."""

    def news(event: Event) -> tuple[Site, ...]:
        stack = event.place.stack if event.place else ()
        return stack[len(_common([stack, known])) :][-_MOST_FRAMES:]

    def nest(items: list[tuple[Event, tuple[Site, ...]]], depth: int) -> Iterator[tuple[int, Line]]:
        for sites, grouped in itertools.groupby(items, lambda item: item[1][depth : depth + 1]):
            group = list(grouped)
            if sites:
                inner, time = [line for _, line in nest(group, depth + 1)], sum(event.duration for event, _ in group)
                yield group[0][0].start, Line("line", str(sites[0]), sites[0].text, time, children=inner)
            else:
                yield from (pair for event, _ in group for pair in _lines_of(event))

    return nest([(event, news(event)) for event in events], 0)


def _only_passed_on(layer: Event) -> bool:
    """Whether a layer let the call through to what is below it, and did nothing else."""
    below = all(child.kind in ("layer", "kernel") for child in layer.children)
    return below and bool(layer.children or layer.memory) and not (layer.notes or layer.facts)


def _lines_of(event: Event) -> Iterator[tuple[int, Line]]:
    """Most events are one line. Autograd, and the rest of a call after a layer, add their lines to those around."""
    if event.resumed or (event.kind == "layer" and (event.name == "autograd" or _only_passed_on(event))):
        yield from ((event.start, line) for line in _inside(event))
    else:
        line = {"call": _call, "layer": _layer, "kernel": _kernel, "node": _node}.get(event.kind, _region)(event)
        line.time = event.duration
        line.children += _inside(event)
        yield event.start, line


def _call(event: Event) -> Line:
    declaration = event.declaration
    assert declaration
    signature = signature_of(declaration)
    unnamed = {parameter.name for parameter in signature.parameters[: signature.positional_count] if parameter.required}
    arguments = ", ".join(
        value_text(value) if name in unnamed or name.isdigit() else f"{name}={value_text(value)}"
        for name, value in event.named_arguments.items()
    )
    text = f"({arguments}) " + ("raised an error" if event.failed else f"-> {value_text(event.result)}")
    effect, view = event.effect, event.result
    if effect == "view" and view in (event.arguments or ()):
        text += ", just as it was given"
    elif effect == "view" and isinstance(view, TensorFacts) and view.layout.name == "strided":
        text += f", a view with strides {view.strides} and offset {view.offset}"
    elif effect in _EFFECTS:
        text += f", {_EFFECTS[effect]}"
    if event.place and event.place.module and not event.call:
        text += f", in {event.place.module}"
    return Line("call", event.name, text, children=[_declared(declaration)])


def _declared(declaration: Declaration) -> Line:
    """The signature that was chosen, as far as its positional parameters."""
    signature = signature_of(declaration)
    parts = [f"{p.name}: {p.annotation}" for p in signature.parameters[: signature.positional_count]]
    parts += ["..."] * (signature.takes_varargs or len(parts) < len(signature.parameters))
    text = f"{declaration.name}({', '.join(parts)})"
    return Line("aside", declaration.family, text, site=sources.site_of(declaration.function))


def _layer(event: Event) -> Line:
    """What a layer did is read from the call that it went on with."""
    changes = []
    resumed = next((child for child in event.children if child.resumed), None)
    if resumed and event.call:
        before = event.call.named_arguments
        for name, value in resumed.named_arguments.items():
            if (old := value_text(before.get(name))) != value_text(value):
                changes.append(f"{name}: {old} -> {value_text(value)}")
            elif before.get(name) != value:
                changes.append(f"{name}: replaced")
        changes = changes or ["left the arguments as they were"]
    return Line("layer", event.name, "; ".join(filter(None, (*changes, _facts_text(event.facts)))))


def _kernel(event: Event) -> Line:
    parts = [f"{event.name} [{cell_text(event.facts)}]", _facts_text(event.facts, (*_CELL, "threads"))]
    if event.on_device:
        wait = duration(max(event.on_device.start - event.start, 0))
        parts.append(f"the device began {wait} later, and took {duration(event.on_device.duration)}")
    site, code = sources.kernel_site(event.name, event.facts), str(event.facts.get("source", ""))
    return Line("kernel", "kernel", "; ".join(filter(None, parts)), site=site, code=code)


def _node(event: Event) -> Line:
    node = event.node
    assert node
    if node.leaf:
        return Line("node", node.name, f"into {node.leaf.name or node.results[0]}")
    parts = [f"from {node.place}"] * bool(node.place) + [f"uses {saved_text(s)}" for s in node.saved[:_MOST_ITEMS]]
    return Line(
        "node",
        node.name,
        "; ".join(parts),
        site=sources.site_of(node.declaration.function) if node.declaration else None,
    )


def _region(event: Event) -> Line:
    return Line("node" if event.kind == "pass" else "call", event.name, _facts_text(event.facts))


def outline(roots: Sequence[Event]) -> list[Line]:
    """The lines for a run. Frames that every call has in common are left out."""
    callers = [event.place.stack[:-1] for event in roots if event.place]
    return [line for _, line in _by_line(roots, _common(callers))]


def as_text(lines: Sequence[Line], colour: bool = False, stem: str | None = None) -> Iterator[str]:
    def painted(text: str, kind: str) -> str:
        return f"\x1b[{_COLOURS[kind]}m{text}\x1b[0m" if colour and kind in _COLOURS else text

    for line in lines:
        last = line is lines[-1]
        branch, below = ("", "") if stem is None else (stem + "├└"[last] + "─ ", stem + "│ "[last] + "  ")
        text = printable(line.text, 400)
        words = painted(printable(line.label), line.kind) + line.separator
        asides = [duration(line.time)] if line.time is not None else []
        asides += [printable(sources.shown(line.site), 400)] if line.site else []
        yield f"{branch}{words}{text}  {painted('  '.join(asides), 'aside') if asides else ''}".rstrip()
        yield from (f"{below}  | {printable(code, 400)}" for code in line.code.splitlines())
        yield from as_text(line.children, colour, below)
