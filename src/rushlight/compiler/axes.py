"""Geometry: merging axes, and following a walk through a result's memory back to its operands'."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from rushlight.declare import DType
from rushlight.toolchain.loops import in_memory_order

Ints: TypeAlias = tuple[int, ...]
View: TypeAlias = tuple[DType, Ints, Ints, int]  # a tensor's dtype, sizes, strides and offset


class Access(NamedTuple):
    """Where each position of some loops falls in a storage, in elements."""

    strides: Ints
    offset: int = 0

    def split(self, axis: int, inner: int) -> Access:
        """The same, after `axis` has become two, of which the second has the size `inner`."""
        return Access((*self.strides[:axis], self.strides[axis] * inner, *self.strides[axis:]), self.offset)


class Straddles(Exception):
    """An axis runs through two dimensions of a result, and would not if it were split."""

    def __init__(self, axis: int, inner: int) -> None:
        self.axis, self.inner = axis, inner


def dense_strides(sizes: Sequence[int]) -> Ints:
    """The strides of row-major order."""
    strides = [1] * len(sizes)
    for dim in range(len(sizes) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * sizes[dim]
    return tuple(strides)


def merged(sizes: Sequence[int], strides: Sequence[Ints]) -> tuple[Ints, list[Ints]]:
    """The fewest axes that give the same walk, in the memory order of the first strides, outermost first."""
    axes = in_memory_order(list(zip(sizes, *strides, strict=True))[::-1])[::-1]
    fewer, *steps = zip(*axes, strict=True) if axes else [()] * (1 + len(strides))
    return fewer, steps


def followed(loops: Ints, access: Access, sizes: Ints, operands: Sequence[Access]) -> list[Access] | None:
    """The accesses of `operands` that give the elements of a dense result of `sizes` which `access` reads.

    They are None if no strides describe them, as when a slice of a flattened result wraps around its rows.
    """
    units = dense_strides(sizes)
    starts = [access.offset // unit % size for unit, size in zip(units, sizes, strict=True)]
    ends, moves = list(starts), []
    for axis, (count, stride) in enumerate(zip(loops, access.strides, strict=True)):
        dim = next((dim for dim, unit in enumerate(units) if unit <= stride), None)
        if dim is None:
            moves.append((0, 0))
            continue
        step, rest = divmod(stride, units[dim])
        if rest:
            return None
        inner = sizes[dim] // step
        if count > inner > 1 and not sizes[dim] % step and not count % inner:
            raise Straddles(axis, inner)
        ends[dim] += step * (count - 1)
        moves.append((dim, step))
    if any(end >= size for end, size in zip(ends, sizes, strict=True)):
        return None
    return [
        Access(
            tuple(step and step * strides[dim] for dim, step in moves),
            offset + sum(start * stride for start, stride in zip(starts, strides, strict=True)),
        )
        for strides, offset in operands
    ]
