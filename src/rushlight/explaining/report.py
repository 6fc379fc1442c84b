"""The HTML report. It has no script, and its policy forbids the browser to run or load anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rushlight.explaining import charts, graphs, outline, sources
from rushlight.explaining.digest import KernelTotal, OperatorTotal, SavedTotal
from rushlight.explaining.markup import AMBER, BLUE, GREEN, PURPLE, Markup, joined, tag
from rushlight.explaining.memory import Timeline
from rushlight.observing.places import Place, Site
from rushlight.observing.wording import counted, duration, printable, size

if TYPE_CHECKING:
    from rushlight.explaining.explanation import Explanation

_ROWS, _MOST_ROWS, _MOST_EXCERPTS, _OPEN_LINES = 8, 200, 300, 150
_SHARES = {
    "Python": (BLUE, "your program, modules, optimizers and derivatives"),
    "dispatch": (PURPLE, "layers, rules, allocation and the autograd engine"),
    "arithmetic": (AMBER, "kernels"),
    "device": (GREEN, "issuing work to it, or waiting"),
}


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    """A title that starts with `>` is over numbers. Rows beyond the first few appear when a box is ticked."""
    kinds = [".number" if title.startswith(">") else "" for title in header]
    head = tag("tr", (tag(f"th{kind}", title.lstrip(">")) for kind, title in zip(kinds, header, strict=True)))
    body = [
        tag(
            "tr" if at < _ROWS else "tr.extra",
            (tag(f"td{kind}", cell) for kind, cell in zip(kinds, row, strict=True)),
        )
        for at, row in enumerate(rows)
    ]
    more = len(body) > _ROWS and tag("label.more", Markup('<input type="checkbox">'), f" show all {len(body)}")
    return tag("div.table", tag("table", head, body), more)


def _bar(part: float, whole: float, colour: str = AMBER) -> Markup:
    return tag("span.bar", tag("span", style=f"width:{100 * part / (whole or 1):.1f}%;background:{colour}"))


def _code(first: int, lines: Sequence[str]) -> Markup:
    numbered = (tag("span", tag("i", number), line.expandtabs(4)) for number, line in enumerate(lines, first))
    return tag("pre", numbered)


def _line(site: Site | None, remark: str = "") -> Any:
    """One of the program's own lines, with its text."""
    where = site and tag("span.where", str(site), title=sources.shown(site))
    text = site and site.text and tag("div.clipped", tag("code", site.text), title=printable(site.text))
    return text, tag("div.faint.clipped", where, " ", remark, title=printable(remark))


def _place(place: Place | None, more: str = "") -> Any:
    return place and _line(place.site, f"in {place.module}{more}" if place.module else "")


class _Report:
    def __init__(self, explanation: Explanation) -> None:
        self.explanation, self.digest = explanation, explanation.digest
        self.excerpts: dict[Site, str] = {}

    def link(self, site: Site | None) -> Markup | None:
        """A link to source, which the report then includes."""
        if site is None:
            return None
        if len(self.excerpts) < _MOST_EXCERPTS:
            self.excerpts.setdefault(site, f"#source-{len(self.excerpts)}")
        short = f"{'/'.join(Path(site.file).parts[-2:])}:{site.line}"
        return tag("a.where", short, href=self.excerpts.get(site), title=sources.shown(site))

    def kernel(self, kernel: KernelTotal) -> Any:
        event = kernel.event
        site = sources.kernel_site(event.name, event.facts)
        cell = tag("div.faint", outline.cell_text(event.facts, kernel.threads))
        source = "source" in event.facts and self.listing(str(event.facts["source"]))
        return (
            tag("code", event.name),
            " ",
            self.link(site),
            site and sources.is_generated(site) and tag("span.faint", " generated"),
            cell,
            source,
        )

    def listing(self, code: str) -> Markup:
        return tag("details.code", tag("summary", "its source"), _code(1, code.splitlines()))

    # The top of the page

    def cards(self) -> Iterator[Markup]:
        def card(title: str, target: str, headline: Any, *rows: tuple[str, Any]) -> Markup:
            facts = tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in rows if joined(value).strip()))
            return tag("div.card", tag("a.title", title, href=target), tag("div.headline", headline), facts)

        rows: Sequence[tuple[str, Any]]
        for total in self.explanation.operators[:1]:
            share = total.cost / max(self.explanation.duration, total.cost, 1)
            headline = (
                total.name,
                tag("small", f" {duration(total.cost)}, {share:.0%} of the run, in {counted(total.calls, 'call')}"),
            )
            kernel = [self.kernel(kernel) for kernel in total.busiest_kernels[:1]]
            rows = ("Kernel", kernel), ("Declared", self.declared(total)), ("Most from", self.origin(total))
            yield card("Slowest operator", "#operators", headline, *rows)
        for largest in self.explanation.saved[:1]:
            tensor = largest.saved.tensor
            saver = tag("code", largest.node), f", as its {largest.saved.name}"
            rows = ("Saved by", saver), ("At", _place(largest.place))
            yield card(
                "Largest saved tensor", "#saved", (size(largest.saved.nbytes), tag("small", f" {tensor}")), *rows
            )
        ledger = self.digest.ledger
        timeline = ledger.step or ledger.run
        for holder in timeline.holders[:1]:
            nbytes, why, _, maker = charts.holder_cells(holder)
            headline = size(timeline.peak.total), tag("small", " in a training step" if ledger.step else "")
            rows = ("Largest", f"{nbytes}, {why}"), ("Made at", _line(holder.site, f"by {maker}"))
            whole = timeline.peak.total < ledger.run.peak.total and f"{size(ledger.run.peak.total)} at its peak"
            yield card("Peak of memory", "#memory", headline, *rows, ("The run", whole))

    def shares(self) -> Markup:
        times = {name: time for name, time in self.digest.shares.items() if time}
        total = sum(times.values())
        bar = (
            tag("span", style=f"flex:{time / total:.4f};background:{_SHARES[name][0]}") for name, time in times.items()
        )
        key = (
            tag(
                "span",
                tag("i", style=f"background:{colour}"),
                tag("b", f"{name} {times[name] / total:.0%}"),
                f" {meaning}",
            )
            for name, (colour, meaning) in _SHARES.items()
            if name in times
        )
        return joined([tag("div.shares", bar), tag("div.key", key)])

    # The sections. Each gives a sentence of introduction and then its body, or nothing if it has nothing to show

    def declared(self, total: OperatorTotal) -> Any:
        declaration = total.declaration
        return declaration and (
            self.link(sources.site_of(declaration.function)),
            tag("span.faint", f" {declaration.family}"),
        )

    def origin(self, total: OperatorTotal) -> Any:
        (node, place), _ = total.by_origin.most_common(1)[0] if total.by_origin else (("", None), 0)
        return _place(place, ", backward" * bool(node)) if place and place.module else _line(place and place.site, node)

    def operators(self) -> Iterator[Any]:
        if not (totals := self.explanation.operators[:_MOST_ROWS]):
            return
        yield "An operator's own time includes its kernels, and leaves out the operators that it calls."
        devices = any(total.device_time for total in totals)
        times = [">Own time", ">On the device"] if devices else [">Own time"]
        header = ["Operator", ">Calls", *times, "", "Kernel", "Most time from"]
        rows = (
            [
                (tag("b", total.name), tag("div", self.declared(total))),
                f"{total.calls:,}",
                duration(total.time),
                *[duration(total.device_time)] * devices,
                _bar(total.cost, totals[0].cost),
                [self.kernel(kernel) for kernel in total.busiest_kernels[:2]],
                self.origin(total),
            ]
            for total in totals
        )
        yield _table(header, rows)

    def holders(self, timeline: Timeline) -> Markup:
        rows = []
        for holder in timeline.holders[:_MOST_ROWS]:
            nbytes, why, what, maker = charts.holder_cells(holder)
            bar = _bar(holder.nbytes, timeline.holders[0].nbytes, charts.COLOURS[holder.role])
            rows.append([nbytes, bar, (why, tag("div.faint", what)), _line(holder.site, f"by {maker}")])
        return _table([">At the peak", "", "Held as", "Allocated at"], rows)

    def memory(self) -> Iterator[Any]:
        run, step = self.digest.ledger.run, self.digest.ledger.step
        if not run.peak.total:
            return
        which = "over the training step that peaked highest" if step else "over the run"
        yield f"The storages allocated while recording, {which}. The key gives each part's size at the peak."
        yield tag("div.figure", charts.draw(step or run).svg), self.holders(step or run)
        if step:
            whole = tag("div.figure", charts.draw(run, 200).svg), self.holders(run)
            yield tag("details.aside", tag("summary", f"The whole run, which peaked at {size(run.peak.total)}"), whole)

    def saved(self) -> Iterator[Any]:
        def row(total: SavedTotal) -> list[Any]:
            tensor, name = total.saved.tensor, total.saved.block.name
            whole = tensor.storage_bytes > tensor.nbytes and f"a view that keeps {size(tensor.storage_bytes)} alive"
            what = tag("code", str(tensor)), tag("div.faint", name or whole)
            saver = tag("code", total.node), tag("div.faint", f"as its {total.saved.name}")
            bar = _bar(total.saved.nbytes, totals[0].saved.nbytes)
            return [
                size(total.saved.nbytes),
                bar,
                what,
                saver,
                f"{total.count:,}",
                _place(total.place, " and others" * total.in_others),
            ]

        if totals := self.explanation.saved[:_MOST_ROWS]:
            yield "The largest tensors that the forward pass kept for the backward pass."
            yield _table([">Bytes", "", "Tensor", "Saved by", ">Times", "Line"], map(row, totals))

    def graph(self) -> Iterator[Any]:
        if not (nodes := self.explanation.nodes):
            return
        which = "The pass that had saved most" if self.digest.ran_backward else "No pass ran, but the graph"
        count = self.digest.graph_size if self.digest.graph_size > graphs.MOST_DRAWN else len(nodes)
        drawn = f" The first {graphs.MOST_DRAWN} are drawn." * (count > graphs.MOST_DRAWN)
        key = "Gradients flow down, to the blue leaves. The deeper a node's orange, the more it saves."
        yield f"{which} has {counted(count, 'node')}.{drawn} {key}"
        try:
            picture, problem = tag("div.figure.graph", tag("div", self.explanation.graph().svg)), None
        except graphs.GraphvizError as error:
            picture, problem = None, tag("p.notice", f"There is no picture, because {error}.")
        rows = (
            [
                node.number,
                (tag("code", node.name), tag("div.faint", node.leaf and node.leaf.name)),
                [tag("div", str(result)) for result in node.results[:4]],
                [tag("div", outline.saved_text(saved)) for saved in node.saved[:6]],
                ", ".join(map(str, node.edges[:8])),
                _place(node.place),
            ]
            for node in nodes
        )
        table = _table([">Node", "", "Takes the gradient of", "Saves", "Leads to", "Line"], rows)
        yield problem, picture, table if problem else tag("details.aside", tag("summary", "As a table"), table)

    def storages(self) -> Iterator[Any]:
        if self.digest.views:
            yield "A tensor is a window on a storage. Each row marks the cells that one touches; making it copied none."
            yield tag("div.figure", self.explanation.storages().svg)

    def tree(self, lines: Sequence[outline.Line], opened: int) -> Iterator[Markup]:
        for line in lines:
            words = tag("span", tag(f"b.{line.kind}", line.label), line.separator, line.text, " ", self.link(line.site))
            row = words, line.time is not None and tag("time", duration(line.time))
            inside = [line.code and self.listing(line.code), *self.tree(line.children, opened - 1)]
            yield tag("details", tag("summary", row), inside, open=opened > 0 and "") if any(inside) else tag("p", row)

    def calls(self) -> Iterator[Any]:
        if lines := outline.outline(self.explanation.events):
            yield f"Open a line to see its calls, and a call to see every floor below it. {self.explanation.coverage()}"
            is_short = sum(1 for _ in self.explanation.walk()) <= _OPEN_LINES
            yield tag("div.tree", self.tree(lines, 1000 if is_short else len(lines) < _ROWS))

    def source(self) -> Iterator[Any]:
        if self.excerpts:
            yield "The declarations and kernels that this page links to."
        for site, anchor in sorted(self.excerpts.items()):
            first, lines = sources.excerpt(site)
            name = site.function or site.text.removeprefix("// ").partition("(")[0].partition(",")[0].rpartition(" ")[2]
            title = tag("summary", tag("span.where", sources.shown(site)), " ", tag("code", name))
            yield tag("details.source", title, tag("div", _code(first, lines), id=anchor[1:]))

    def body(self) -> Markup:
        cards = list(self.cards())
        titles = {
            self.operators: "Operators",
            self.memory: "Memory",
            self.saved: "Saved tensors",
            self.graph: "Backward graph",
            self.storages: "Storages and views",
            self.calls: "Calls",
            self.source: "Source",
        }
        filled = {section.__name__: (title, parts) for section, title in titles.items() if (parts := list(section()))}
        sections = (
            tag("section", tag("h2", title), tag("p.lead", lead), rest, id=name)
            for name, (title, (lead, *rest)) in filled.items()
        )
        facts = f"{counted(self.digest.calls, 'call')} in {duration(self.explanation.duration)}, observed by rushlight"
        links = tag("nav", (tag("a", title, href=f"#{name}") for name, (title, _) in filled.items()))
        header = tag("header", tag("h1", self.explanation.title), tag("p.lead", facts))
        return tag("body", header, links, tag("div.cards", cards), self.shares(), sections)


def page(explanation: Explanation, framed: bool = False) -> str:
    """In a frame, links need a base, or they would lead to the page around it."""
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        + '<base href="about:srcdoc">'
        * framed
    )
    style = tag("style", Markup(Path(__file__).with_name("report.css").read_text(encoding="utf-8")))
    document = tag(
        "html", tag("head", head, tag("title", explanation.title), style), _Report(explanation).body(), lang="en"
    )
    return f"<!doctype html>\n{document}\n"
