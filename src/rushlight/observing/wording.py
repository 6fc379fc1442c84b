"""Quantities and tables as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


def _scaled(value: float, units: Sequence[str]) -> str:
    for unit in units:
        if abs(value) < 999.5 or unit is units[-1]:
            break
        value /= 1000
    return f"{value:.0f} {unit}" if abs(value) >= 100 or unit is units[0] else f"{value:#.3g} {unit}".replace(". ", " ")


def duration(nanoseconds: float) -> str:
    return _scaled(nanoseconds, ("ns", "us", "ms", "s"))


def size(nbytes: float) -> str:
    return _scaled(nbytes, ("B", "kB", "MB", "GB", "TB"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shares(times: Mapping[str, float]) -> str:
    """Each part's percentage. The host's time with a device is mentioned only if there was some."""
    total = sum(times.values()) or 1
    names = {"device": "issuing to a device or waiting for it"}
    parts = ((names.get(name, name), time) for name, time in times.items() if time or name not in names)
    return ", ".join(f"{name} {time / total:.1%}" for name, time in parts)


def printable(text: object, most: int = 200) -> str:
    """One short line with no control characters, whatever a user put in a name."""
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text)[: most + 1])
    return line if len(line) <= most else line[: most - 3] + "..."


def table(header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str, most_ruled: int = 1000) -> str:
    """Columns under a rule. `alignment` has a `<`, `^` or `>` for each."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * min(width, most_ruled) for width in widths], *rows]
    columns = list(zip(alignment, widths, strict=True))
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, (side, width) in zip(line, columns, strict=True)).rstrip()
        for line in lines
    )
