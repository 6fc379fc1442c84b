"""HTML and SVG are built only through `tag`, which escapes whatever it did not make itself."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rushlight.observing.wording import printable

INK, FAINT, RULE, PAPER = "#1f2328", "#59636e", "#d8dee4", "#ffffff"
BLUE, AMBER, GREEN, PURPLE, GREY = "#4a86c5", "#e8a33d", "#4fa273", "#9a72c4", "#b4bcc6"


class Markup(str):
    """Text that is safe as it stands."""


def joined(parts: Any) -> Markup:
    """Markup, text, or any nesting of them. None and False stand for nothing."""
    if isinstance(parts, Markup):
        return parts
    if isinstance(parts, Iterable) and not isinstance(parts, str):
        return Markup("".join(map(joined, parts)))
    return Markup("" if parts is None or parts is False else html.escape(printable(parts, 1000), quote=False))


def tag(name: str, /, *children: Any, **attributes: Any) -> Markup:
    """`tag("td.number", x)` has a class. An underscore in an attribute's name is a hyphen."""
    name, *classes = name.split(".")
    written = ""
    for key, value in ({"class": " ".join(classes) or None} | attributes).items():
        if value is not None and value is not False:
            text = f"{value:.2f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)
            text = text.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode
            written += f' {key.replace("_", "-")}="{html.escape(text)}"'
    return Markup(f"<{name}{written}>{joined(children)}</{name}>")


def svg(width: float, height: float, description: str, *children: Any) -> Markup:
    paper = tag("rect", width=width, height=height, fill=PAPER)
    size = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
    font = {"font_family": "system-ui, sans-serif", "font_size": 12, "fill": INK}
    return tag(
        "svg",
        paper,
        children,
        xmlns="http://www.w3.org/2000/svg",
        role="img",
        aria_label=printable(description),
        **size,
        **font,
    )


@dataclass(repr=False)
class Picture:
    """A drawing. A notebook shows it, and printing it gives the same facts as text."""

    svg: Markup
    text: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an SVG file."""
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return str(self.svg)

    def __repr__(self) -> str:
        return self.text
