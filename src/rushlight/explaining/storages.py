"""Tensors as windows on their storage: which cells each touches, and which cells they share."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rushlight.declare import Tensor
from rushlight.explaining.markup import AMBER, BLUE, FAINT, PAPER, RULE, Markup, Picture, svg, tag
from rushlight.observing.events import TensorFacts
from rushlight.observing.wording import counted, printable, size

_DRAWN, _NUMBERED, _COUNTED = 1024, 32, 1 << 24  # cells
_LEFT, _STRIP, _ROW, _WIDTH = 380, 600, 36, 1100
_OVERVIEW, _GAP = 200, 24  # pixels, where a storage is too long to draw cell by cell
_EMPTY = "#eef1f4"


class _Row(NamedTuple):
    name: str
    detail: str
    cells: int  # a bit for each that it touches, as far as they are counted
    numbers: dict[int, list[int]]  # the elements in each cell, where there are few


def _touched(tensor: TensorFacts, unit: int, limit: int) -> int:
    """Each dimension repeats the pattern so far, by doubling, so the time does not depend on the element count."""
    width, mask = tensor.dtype.itemsize // unit, (1 << limit) - 1
    if not tensor.numel or tensor.offset * width >= limit:
        return 0
    cells = ((1 << width) - 1) << tensor.offset * width
    for length, stride in zip(tensor.shape, tensor.strides, strict=True):
        done = 1
        while done < length and 0 < (shift := min(done, length - done) * stride * width) < limit:
            cells, done = (cells | cells << shift) & mask, min(2 * done, length)
    return cells & mask


def _row(name: str, tensor: TensorFacts, unit: int, total: int) -> _Row:
    numbers: dict[int, list[int]] = {}
    if total <= _NUMBERED and 0 < tensor.numel <= _DRAWN:
        for number, index in enumerate(itertools.product(*map(range, tensor.shape))):
            element = tensor.offset + sum(i * stride for i, stride in zip(index, tensor.strides, strict=True))
            numbers.setdefault(element * tensor.dtype.itemsize // unit, []).append(number)
    detail = f"{tensor}, strides {tensor.strides}, offset {tensor.offset}"
    return _Row(name, detail, _touched(tensor, unit, min(total, _COUNTED)), numbers)


def _bits(cells: int, start: int, count: int) -> str:
    return f"{cells >> start & (1 << count) - 1:0{count}b}"[::-1][:count]


def _overview(row: _Row, colour: str, y: int, total: int) -> Iterator[Markup]:
    """Each pixel stands for many cells, and is darker the more of them are touched."""
    data = row.cells.to_bytes((total + 7) // 8, "little")
    edges = [len(data) * pixel // _OVERVIEW for pixel in range(_OVERVIEW + 1)]
    parts = (data[start : max(end, start + 1)] for start, end in itertools.pairwise(edges))
    shades = (math.ceil(int.from_bytes(part).bit_count() / len(part) / 2) for part in parts)
    yield tag("rect", x=_LEFT, y=y, width=_OVERVIEW, height=24, fill=_EMPTY)
    x = _LEFT
    for shade, pixels in itertools.groupby(shades):
        width = len(list(pixels))
        if shade:
            yield tag("rect", x=x, y=y, width=width, height=24, fill=colour, opacity=0.2 + shade / 5)
        x += width


def _strip(row: _Row, colour: str, y: int, left: int, step: float, bits: str) -> Iterator[Markup]:
    yield tag("rect", x=left, y=y, width=step * len(bits), height=24, fill=_EMPTY)
    runs = ((left + run.start() * step, len(run[0]) * step) for run in re.finditer("1+", bits))
    yield tag("path", d="".join(f"M{x:.1f} {y}h{width:.2f}v24h-{width:.2f}z" for x, width in runs), fill=colour)
    if step >= 4:
        yield tag("path", d="".join(f"M{left + i * step:.1f} {y}v24" for i in range(1, len(bits))), stroke=PAPER)
    for cell, (first, *others) in row.numbers.items():
        where = {"x": left + (cell + 0.5) * step, "y": y + 16, "text_anchor": "middle"}
        yield tag("text", f"{first}{'+' * bool(others)}", fill=PAPER, font_size=11, **where)
    yield tag("text", counted(row.cells.bit_count(), "cell"), x=left + step * len(bits) + 12, y=y + 16, fill=FAINT)


def _storage(title: str, tensors: Sequence[tuple[str, TensorFacts]], y: int) -> tuple[list[Any], list[str], int]:
    """The shapes and the lines of text for one storage, and where the next begins."""
    unit = math.gcd(*(tensor.dtype.itemsize for _, tensor in tensors))
    total = max(tensor.storage_bytes for _, tensor in tensors) // unit
    rows = [_row(name, tensor, unit, total) for name, tensor in tensors]
    once = shared = 0
    for row in rows:
        once, shared = once | row.cells, shared | (once & row.cells)
    if len(rows) > 1:
        rows.append(_Row("shared", "by two or more of these", shared, {}))
    count, known = min(total, _DRAWN), min(total, _COUNTED)
    first = ((shared or once) & -(shared or once)).bit_length()
    start = min(first - count // 4, known - count) if first > count // 2 else 0
    heading = printable(f"{title}: {size(total * unit)}, in {counted(total, 'cell')} of {counted(unit, 'byte')}")
    heading += f", of which the first {known:,} are looked at" * (known < total)
    parts = [tag("path", d=f"M0 {y + 0.5}H{_WIDTH}", stroke=RULE), tag("text", heading, x=0, y=y + 22, font_size=13)]
    text, left, y = [heading], _LEFT, y + 36
    if count < total:
        left, y = _LEFT + _OVERVIEW + _GAP, y + 14
        for x, label in ((_LEFT, "the whole"), (left, f"cells {start:,} to {start + count - 1:,}")):
            parts.append(tag("text", label, x=x, y=y - 6, fill=FAINT, font_size=11))
    step = min((_LEFT + _STRIP - left) / max(count, 1), 40.0)
    for position, row in enumerate(rows):
        colour, bits = AMBER if position == len(tensors) else BLUE, _bits(row.cells, start, count)
        parts.append(tag("text", printable(row.name, 44), x=0, y=y + 10, font_weight=600))
        parts.append(tag("text", printable(row.detail, 64), x=0, y=y + 24, fill=FAINT, font_size=11))
        parts += _overview(row, colour, y, known) if count < total else ()
        parts += _strip(row, colour, y, left, step, bits)
        cells = (
            f"{start} > " * (start > 0) + bits[:64].replace("1", "#").replace("0", ".") + " >" * (total > start + 64)
        )
        text.append(f"  {cells}  {printable(row.name)}: {row.detail}")
        y += _ROW
    return parts, text, y + 8


def draw(storages: Sequence[tuple[str, Sequence[tuple[str, TensorFacts]]]]) -> Picture:
    """Each storage has a title, and named tensors over it."""
    parts, text, y = [], [], 0
    for title, tensors in storages:
        shapes, lines, y = _storage(title, tensors, y)
        parts += shapes
        text += lines
    return Picture(svg(_WIDTH, max(y, 1), "Tensors as windows on their storage", parts), "\n".join(text))


def windows(*tensors: Tensor, **named: Tensor) -> Picture:
    """Draws tensors over their storages. In a small one, each cell has the position of the element in it."""
    storages: dict[int, list[tuple[str, TensorFacts]]] = {}
    for name, t in (*((f"tensor {position}", tensor) for position, tensor in enumerate(tensors)), *named.items()):
        if not isinstance(t, Tensor) or t.layout.name != "strided":
            raise TypeError(f"windows(): expected strided tensors, got {getattr(t, 'layout', type(t))} as {name}")
        storage, geometry = t.untyped_storage(), (tuple(t.shape), t.stride(), t.storage_offset())
        facts = TensorFacts(id(storage), storage.nbytes(), t.dtype, t.device, t.layout, *geometry, t.requires_grad)
        storages.setdefault(facts.storage, []).append((name, facts))
    return draw([(f"The storage of {views[0][0]}", views) for views in storages.values()])
