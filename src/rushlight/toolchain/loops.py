"""The loops of kernels that are made while a program runs: their axes, and the dtype that they compute in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from rushlight import _core
from rushlight.declare import DType

Axis: TypeAlias = tuple[int, ...]  # a size, and then a stride for each tensor


def compute_dtype(dtype: DType) -> DType:
    """The dtype in which formulas work on `dtype`."""
    if dtype.is_floating_point:
        return _core.promote_types(dtype, _core.float32)
    return _core.complex128 if dtype.is_complex else dtype if dtype is _core.bool else _core.int64


def ceil_div(count: int, each: int) -> int:
    return -(-count // each)


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The fewest axes, innermost first, that visit the same offsets in the same order."""
    result: list[Axis] = []
    for size, *strides in axes:
        if result and strides == [result[-1][0] * inner for inner in result[-1][1:]]:
            result[-1] = (result[-1][0] * size, *result[-1][1:])
        elif size != 1:
            result.append((size, *strides))
    return result


def in_memory_order(axes: Sequence[Axis], leader: int = 0) -> list[Axis]:
    """The same, for work that may go in any order: that of one of the tensors, so that neighbours stay together."""
    return merged(sorted(axes, key=lambda axis: axis[1 + leader] or math.inf))
