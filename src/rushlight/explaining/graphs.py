"""The backward graph as Graphviz draws it."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence

from rushlight.explaining.markup import FAINT, GREY, INK, Markup, Picture
from rushlight.explaining.outline import saved_text
from rushlight.observing.events import GraphNode
from rushlight.observing.wording import printable

MOST_DRAWN = 400
_PATIENCE = 30  # seconds


class GraphvizError(RuntimeError):
    """Graphviz is missing, or could not draw the graph."""


def _quoted(lines: Sequence[str]) -> str:
    """Graphviz gives meaning to backslashes and to HTML's entities, even between quotes."""
    plain = (printable(line, 70).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(plain) + '"'


def _style(node: GraphNode, most: int) -> str:
    results = [str(result) for result in node.results[:4]]
    if node.leaf:
        return f'label={_quoted([node.leaf.name or "a leaf", *results])}, fillcolor="#e3eefa"'
    saved = [f"saves {saved_text(saved)}" for saved in node.saved[:6]]
    depth = sum(saved.nbytes for saved in node.held) / most
    colour = f"0.1 {0.12 + 0.5 * depth:.2f} 1" if node.held else "#f3f5f7"
    label = _quoted([f"{node.name}  {', '.join(results)}", *saved, *[str(node.place)] * bool(node.place)])
    return f'label={label}, fillcolor="{colour}"'


def as_dot(nodes: Sequence[GraphNode]) -> str:
    """Arrows go the way that gradients do. The more a node saves, the deeper its colour."""
    drawn = {node.number: node for node in nodes[:MOST_DRAWN]}
    most = max((sum(saved.nbytes for saved in node.held) for node in drawn.values()), default=0) or 1
    lines = [
        "digraph backward {",
        "nodesep=0.2; ranksep=0.22;",
        'node [shape=box, style="filled,rounded", fontname=Helvetica, fontsize=9, height=0.3];',
        f'node [color="{GREY}", fontcolor="{INK}"];',
        f'edge [color="{FAINT}", arrowsize=0.6];',
        *(f"n{number} [{_style(node, most)}];" for number, node in drawn.items()),
        *(f"n{number} -> n{edge};" for number, node in drawn.items() for edge in node.edges if edge in drawn),
    ]
    return "\n".join([*lines, "}\n"])


def draw(nodes: Sequence[GraphNode]) -> Picture:
    """As text, the picture is its source for Graphviz."""
    if (program := shutil.which("dot")) is None:
        raise GraphvizError("drawing the graph needs Graphviz's `dot` on the PATH: install the package `graphviz`")
    source = as_dot(nodes)
    try:
        done = subprocess.run(
            [program, "-Tsvg"], input=source.encode(), capture_output=True, timeout=_PATIENCE, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GraphvizError(f"Graphviz could not draw the graph: {error}") from None
    drawing = done.stdout.decode()
    return Picture(Markup(re.sub(r"<title>.*?</title>", "", drawing[drawing.index("<svg") :])), source)
