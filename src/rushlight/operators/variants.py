"""Seldom-used variants of the factories, the splitting views and the products."""

from __future__ import annotations

import itertools
import math
from typing import Unpack

from rushlight.declare import DType, Ints, Options, Scalar, Tensor, composite, float64, get_default_dtype, ops


@composite(name="range", forms="function out", aten=".step .default", aten_out=".out")
def closed_range(start: Scalar, end: Scalar, step: Scalar = 1, **options: Unpack[Options]) -> Tensor:
    """The numbers from `start` up to and with `end`, `step` apart, in the default floating-point dtype."""
    if not step or not 0 <= (steps := (end - start) / step).real < math.inf:
        raise RuntimeError(f"expected finite bounds and a step towards the end, got {start}, {end} and {step}")
    dtype = options["dtype"] or get_default_dtype()
    exact = isinstance(start + step, int)
    counts = ops.arange(int(steps.real) + 1, **options | {"dtype": None if exact else float64})
    return (counts * step + start).to(dtype)


@composite(forms="function")
def empty_permuted(size: Ints, physical_layout: Ints, **options: Unpack[Options]) -> Tensor:
    """An uninitialised tensor whose dimensions lie in memory in the order `physical_layout`, outermost first."""
    if sorted(physical_layout) != list(range(len(size))):
        raise RuntimeError(f"expected each of {len(size)} dimensions once, got {list(physical_layout)}")
    strides, step = [0] * len(size), 1
    for dim in reversed(physical_layout):
        strides[dim], step = step, step * max(size[dim], 1)
    return ops.empty_strided(size, strides, **options)


def _writable(input: Tensor, pieces: tuple[Tensor, ...], dim: int) -> tuple[Tensor, ...]:
    """The same pieces, each as a view of its own, which autograd lets a program write to."""
    ends = itertools.accumulate(piece.shape[dim] for piece in pieces)
    return tuple(
        input.narrow(dim, end - piece.shape[dim], piece.shape[dim]) for piece, end in zip(pieces, ends, strict=True)
    )


@composite
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`chunk`, with pieces that may be changed in place."""
    return _writable(input, input.chunk(chunks, dim), dim)


@composite(aten=".Tensor")
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, with pieces that may be changed in place."""
    return _writable(input, input.split(split_size, dim), dim)


@composite
def unsafe_split_with_sizes(input: Tensor, split_sizes: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """`split_with_sizes`, with pieces that may be changed in place."""
    return _writable(input, input.split_with_sizes(split_sizes, dim), dim)


@composite(forms="functional", autocast="keep")
def grouped_mm(
    mat_a: Tensor, mat_b: Tensor, *, offs: Tensor | None = None, bias: None = None, out_dtype: DType | None = None
) -> Tensor:
    """A product for each group. A batch has a matrix for each; a single matrix is cut at the ends `offs`.

    Two single matrices are cut along their inner dimension. Rows or columns after the last end are zero.
    """
    ranks = mat_a.ndim, mat_b.ndim
    if not set(ranks) <= {2, 3} or (offs is None) != (ranks == (3, 3)) or out_dtype not in (None, mat_a.dtype):
        raise RuntimeError(
            "expected matrices or batches, offs unless both are batches, and no other out_dtype than theirs, "
            f"got shapes {list(mat_a.shape)} and {list(mat_b.shape)}"
        )
    if offs is None:
        return mat_a.bmm(mat_b)
    if offs.ndim != 1 or offs.is_floating_point() or any(x.ndim == 3 and len(x) != len(offs) for x in (mat_a, mat_b)):
        raise RuntimeError(f"expected an integer in offs for each group, got {offs.dtype} {list(offs.shape)}")
    length = mat_b.shape[1] if ranks == (3, 2) else mat_a.shape[0 if ranks == (2, 3) else 1]
    sizes = [end - start for start, end in itertools.pairwise([0, *map(int, offs), length])]
    if ranks == (2, 2):
        pairs = zip(mat_a.split(sizes, 1)[:-1], mat_b.split(sizes)[:-1], strict=True)
        return ops.stack([left @ right for left, right in pairs])
    if ranks == (2, 3):
        pairs = zip(mat_a.split(sizes)[:-1], mat_b.unbind(), strict=True)
        return ops.cat([*(left @ right for left, right in pairs), mat_a.new_zeros(sizes[-1], mat_b.shape[2])])
    pairs = zip(mat_a.unbind(), mat_b.split(sizes, 1)[:-1], strict=True)
    return ops.cat([*(left @ right for left, right in pairs), mat_a.new_zeros(mat_a.shape[1], sizes[-1])], 1)
