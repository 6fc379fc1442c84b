"""`explain`, and the object that it gives."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self, TextIO

from rushlight import _core
from rushlight.explaining import charts, data, graphs, outline, report, sources, storages
from rushlight.explaining.digest import Digest, OperatorTotal, SavedTotal
from rushlight.explaining.markup import Picture, tag
from rushlight.explaining.memory import Ledger
from rushlight.observing import wording
from rushlight.observing.events import Event, GraphNode
from rushlight.observing.recording import Recording
from rushlight.observing.wording import counted, duration, printable, size

DEFAULT_LIMIT = 10_000
_MOST_LINES, _MOST_STORAGES = 300, 4


class Explanation:
    """What this thread's calls did inside a `with` block. It holds no tensor.

    At most `limit` events, notes and allocations are kept one by one. Totals and extremes cover the whole run.
    """

    def __init__(self, *, limit: int = DEFAULT_LIMIT, title: str = "An explanation") -> None:
        if not isinstance(limit, int) or limit < 0:
            raise ValueError(f"explain(): expected a limit that is an integer and not negative, got {limit!r}")
        self.title = title
        self.result: Any = None  # of the function, if one was given
        self.duration = 0
        self._digest = Digest(limit)
        self._recording = Recording(self._digest.read, tensors=True, places=True)

    def __enter__(self) -> Self:
        if self._recording.started:
            raise RuntimeError("an explanation covers one block; call explain() again for another")
        self._digest.ledger = Ledger(_core.journal_clock())
        self._recording.start()
        return self

    def __exit__(self, *exception: object) -> None:
        recording, digest = self._recording, self._digest
        recording.stop()
        if recording.stopped:  # not so in a forked child
            self.duration = digest.finish(recording.started, recording.stopped)
            digest.ledger.finish(recording.stopped - digest.paused)

    @property
    def digest(self) -> Digest:
        if not self._recording.stopped:
            raise RuntimeError("an explanation can be read only after its `with` block has ended")
        return self._digest

    # As data

    @property
    def events(self) -> list[Event]:
        """The outermost events, each with its `children`."""
        return self.digest.roots

    def walk(self, kind: str | None = None) -> Iterator[Event]:
        """Every event that was kept, or those of one kind, in order."""
        return (event for root in self.events for event in root.walk() if kind in (None, event.kind))

    @property
    def operators(self) -> list[OperatorTotal]:
        """Totals for each operator, the slowest first."""
        return sorted(self.digest.operators.values(), key=lambda total: -total.cost)

    @property
    def saved(self) -> list[SavedTotal]:
        """The largest tensors that autograd saved, the largest first."""
        return sorted(self.digest.saved.values(), key=lambda total: -total.saved.nbytes)

    @property
    def nodes(self) -> list[GraphNode]:
        """The graph of the backward pass that had saved most, in the order run; with no pass, as it was recorded."""
        return list(dict.fromkeys(self.digest.graph))[:: 1 if self.digest.ran_backward else -1]

    def to_dict(self) -> dict[str, Any]:
        """Everything, in a form that `json` can write."""
        return data.as_data(self)

    # As pictures

    def graph(self) -> Picture:
        """The backward graph, with shapes and saved tensors. It needs Graphviz."""
        return graphs.draw(self.nodes)

    def memory(self) -> Picture:
        """Memory over the training step with the highest peak, or over the whole run if it had no step."""
        return charts.draw(self.digest.ledger.step or self.digest.ledger.run)

    def storages(self) -> Picture:
        """The storages that were seen through the most varied views. Those that would look alike are drawn once."""
        alike: dict[Any, Any] = {}
        for block, views in self.digest.views.items():
            alike.setdefault(frozenset(tensor.strides[-2:] for _, tensor in views.values()), (block, views))
        chosen = [alike[key] for key in sorted(alike, key=len, reverse=True)[:_MOST_STORAGES]]
        return storages.draw([(block.describe(), list(views.values())) for block, views in chosen])

    def html(self) -> str:
        """The report: one page, which loads nothing and runs no script."""
        return report.page(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the report."""
        Path(path).write_text(self.html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 720px; border: 1px solid #d8dee4; resize: vertical"
        return str(tag("iframe", srcdoc=report.page(self, framed=True), sandbox="", style=style))

    # As text

    def coverage(self) -> str:
        """Says so if the tree is not the whole run."""
        digest = self.digest
        if digest.calls_kept >= digest.calls:
            return ""
        kept = (
            f"The tree has {digest.calls_kept:,} of the {digest.calls:,} calls, to stay within {digest.limit:,} entries"
        )
        return f"{kept}. Totals, peaks and the largest tensors cover them all."

    def summary(self, rows: int = 8) -> str:
        """The shares of time, the slowest operators, the largest saved tensor and the peak of memory."""
        digest, table = self.digest, []
        lines = [f"{counted(digest.calls, 'call')} in {duration(self.duration)}: {wording.shares(digest.shares)}"]
        for total in self.operators[:rows]:
            kernels = [kernel.event for kernel in total.busiest_kernels[:1]]
            sites = filter(None, (sources.kernel_site(kernel.name, kernel.facts) for kernel in kernels))
            cells = total.name, f"{total.calls:,}", duration(total.cost), "".join(kernel.name for kernel in kernels)
            table.append([*map(printable, cells), printable("".join(map(sources.shown, sites)))])
        if table:
            lines += ["", wording.table(["Operator", "Calls", "Own time", "Kernel", "Source"], table, "<>><<"), ""]
        for largest in self.saved[:1]:
            where = f"by {largest.node} at {largest.place}"
            lines.append(printable(f"The largest saved tensor: {outline.saved_text(largest.saved)}, {where}", 400))
        return "\n".join([*lines, f"The peak of new memory: {size(digest.ledger.run.peak.total)}"])

    def tree(self, most_lines: int | None = None, colour: bool = False) -> str:
        """The calls under the lines that made them."""
        lines = outline.as_text(outline.outline(self.events), colour)
        shown = list(itertools.islice(lines, most_lines))
        if more := sum(1 for _ in lines):
            shown.append(f"... and {counted(more, 'more line')}, which .tree() and .save(path) have")
        return "\n".join([*shown, *filter(None, [self.coverage()])])

    def show(self, file: TextIO | None = None) -> None:
        """Prints the whole tree and the summary, in colour on a terminal."""
        file = file or sys.stdout
        text = f"{self.tree(colour=file.isatty() and not os.environ.get('NO_COLOR'))}\n\n{self.summary()}"
        encoding = getattr(file, "encoding", None) or "utf-8"
        if not encoding.lower().startswith("utf"):
            text = text.translate(str.maketrans("├└│─", "|`|-"))
        print(text.encode(encoding, "replace").decode(encoding), file=file)

    def __repr__(self) -> str:
        if not self._recording.stopped:
            return "<an explanation that is not finished>"
        return f"{self.tree(_MOST_LINES)}\n\n{self.summary()}".lstrip()


def explain(function: Callable[..., Any] | None = None, /, *args: Any, **kwargs: Any) -> Explanation:
    """Calls `function(*args, **kwargs)` and returns what it did, with its return value as `.result`.

    Without a function it is a context manager, `with explain(limit=...) as explanation`, for the calls in a block.
    """
    if function is None and not args:
        return Explanation(**kwargs)
    if not callable(function):
        raise TypeError(f"explain(): expected a function to call, got {type(function).__name__}")
    with Explanation(title=getattr(function, "__name__", type(function).__name__)) as explanation:
        explanation.result = function(*args, **kwargs)
    return explanation
