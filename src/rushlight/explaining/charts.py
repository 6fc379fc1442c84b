"""Memory over time, as a stacked chart."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rushlight.explaining.markup import AMBER, BLUE, FAINT, GREEN, GREY, INK, PURPLE, RULE, Picture, svg, tag
from rushlight.explaining.memory import ROLES, Holder, Timeline
from rushlight.observing import wording

COLOURS = dict(zip(ROLES, (BLUE, PURPLE, GREEN, AMBER, GREY), strict=True))
_WIDTH, _LEFT, _RIGHT, _TOP = 1100, 62, 1076, 46


def _ticks(most: int) -> Iterator[int]:
    power = 10 ** max(math.floor(math.log10(most / 2)), 0)
    step = next(power * factor for factor in (1, 2, 5, 10) if most / (power * factor) <= 6)
    yield from range(0, most + 1, step)


def holder_cells(holder: Holder) -> list[str]:
    """Its bytes, why it is held, what it is, and what allocated it."""
    example = f"one {holder.name}" if holder.name.startswith("in ") else f"such as {holder.name}"
    what = f"{holder.count:,} blocks, {example}" if holder.count > 1 else holder.name
    what = what if holder.name else wording.counted(holder.count, "block")
    why = f"saved by {holder.saver}" if holder.saver else holder.role
    return [wording.size(holder.nbytes), why, what, holder.maker]


def draw(timeline: Timeline, height: int = 300) -> Picture:
    bottom, peak, levels = height - 26, timeline.peak, timeline.levels
    length, most = max(timeline.end - timeline.start, 1), max(round(peak.total * 1.08), 1)

    def x(time: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (time - timeline.start) / length

    def y(nbytes: int) -> float:
        return bottom - (bottom - _TOP) * nbytes / most

    parts: list[Any] = []
    phases = [("forward", timeline.start, timeline.phases[0][1]), *timeline.phases] if timeline.phases else []
    for name, start, end in phases:
        parts.append(tag("path", d=f"M{x(start):.1f} {_TOP - 16}V{bottom}", stroke=RULE))
        anchor = {"x": x(start) + 5} if x(start) < _RIGHT - 50 else {"x": _WIDTH - 2, "text_anchor": "end"}
        parts.append(
            tag("text", name, y=_TOP - 5, fill=FAINT, **anchor)
            if x(end) - x(start) > 50 or end == phases[-1][2]
            else None
        )
    for nbytes in _ticks(most):
        parts.append(tag("path", d=f"M{_LEFT} {y(nbytes):.1f}H{_RIGHT}", stroke=RULE))
        parts.append(tag("text", wording.size(nbytes), x=_LEFT - 8, y=y(nbytes) + 4, text_anchor="end", fill=FAINT))
    for time in _ticks(length):
        at = x(timeline.start + time)
        parts.append(
            tag("text", wording.duration(time) if time else "0", x=at, y=bottom + 18, text_anchor="middle", fill=FAINT)
        )
    left = _LEFT
    for count, role in reversed(list(enumerate(ROLES, 1))):
        steps = "".join(f"H{x(level.time):.1f}V{y(sum(level.by_role[:count])):.1f}" for level in levels)
        parts.append(tag("path", d=f"M{_LEFT} {bottom}{steps}H{_RIGHT}V{bottom}z", fill=COLOURS[role]))
    for position, role in enumerate(ROLES):
        if any(level.by_role[position] for level in levels):
            label = f"{role} {wording.size(peak.by_role[position])}"
            parts += (
                tag("rect", x=left, y=4, width=11, height=11, rx=2, fill=COLOURS[role]),
                tag("text", label, x=left + 16, y=14),
            )
            left += 40 + round(6.6 * len(label))
    headline, side = f"peak {wording.size(peak.total)}", -1 if x(peak.time) > _WIDTH / 2 else 1
    parts.append(tag("path", d=f"M{x(peak.time):.1f} {y(peak.total):.1f}V{bottom}", stroke=INK, stroke_dasharray="3 3"))
    parts.append(tag("circle", cx=x(peak.time), cy=y(peak.total), r=3.5))
    where = {"x": x(peak.time) + 8 * side, "y": y(peak.total) - 4, "text_anchor": "start" if side > 0 else "end"}
    parts.append(tag("text", headline, font_weight=600, **where))
    rows = [[*map(wording.printable, (*holder_cells(holder), holder.site or ""))] for holder in timeline.holders[:15]]
    text = wording.table(["Bytes", "Held as", "What", "Allocated by", "At"], rows, "><<<<")
    return Picture(svg(_WIDTH, height, "Memory over time", parts), f"{headline}\n{text}")
