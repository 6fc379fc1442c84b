"""Exponentials, powers and long products of matrices."""

from __future__ import annotations

import itertools

from rushlight.declare import Tensor, Tensors, composite, float32, int64, ops, primitive, promote_types
from rushlight.operators._lapack import check_square, identity

# With a norm of at most 1, later terms of the exponential's series are lost in rounding. By bytes in a real.
_SERIES_TERMS = {4: 11, 8: 18}


def _exponential_grad(grad: Tensor, matrix: Tensor) -> Tensor:
    """A corner of the exponential of a block matrix. It is linear in `grad`, whose size must not cost accuracy."""
    size = matrix.shape[-1]
    scale = grad.detach().abs().sum((-2, -1), True)
    scale = ops.where(scale > 0, scale, 1)
    rows = ops.cat([matrix.mH, grad / scale], -1), ops.cat([ops.zeros_like(matrix), matrix.mH], -1)
    return matrix_exponential(ops.cat(rows, -2))[..., :size, size:] * scale


@primitive(forms="", grads={"matrix": _exponential_grad})
def matrix_exponential(matrix: Tensor) -> Tensor:
    """Each matrix is halved until the series converges fast, and the sum is squared back."""
    if matrix.is_meta or not matrix.numel():
        return matrix.new_empty(matrix.shape)
    norms = matrix.abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    halvings = norms.log2().ceil().nan_to_num(0, 0, 0).clamp_min(0)
    matrix = matrix * halvings.neg().exp2()
    total = ones = identity(matrix, matrix.shape[-1])
    for order in range(_SERIES_TERMS[norms.dtype.itemsize], 0, -1):
        total = ones + matrix @ total / order
    for done in range(int(halvings.max())):
        total = ops.where(halvings > done, total @ total, total)
    return total


@composite(forms="function method linalg", autocast="keep")
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix."""
    matrix = input.to(promote_types(input.dtype, float32)) if input.is_floating_point() else input
    check_square(matrix)
    return matrix_exponential(matrix).to(input.dtype)


@composite(forms="function method linalg out")
def matrix_power(input: Tensor, n: int) -> Tensor:
    """The product of `n` copies of each matrix, or of `-n` copies of its inverse."""
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise RuntimeError(f"expected a square matrix or a batch of them, got shape {list(input.shape)}")
    if n in (0, 1):
        copy = input.contiguous().clone()
        return copy if n else copy.copy_(identity(input, input.shape[-1]))
    power = base = ops.linalg_inv(input) if n < 0 else input
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power


def _cheapest_product(matrices: Tensors) -> Tensor:
    """Their product, bracketed for the fewest multiplications."""
    sizes = [matrix.shape[0] for matrix in matrices] + [matrices[-1].shape[1]]
    best = {(start, start + 1): (0, start) for start in range(len(matrices))}  # the cost of a run, and where to cut it
    for length in range(2, len(sizes)):
        for start, end in enumerate(range(length, len(sizes))):
            best[start, end] = min(
                (best[start, cut][0] + best[cut, end][0] + sizes[start] * sizes[cut] * sizes[end], cut)
                for cut in range(start + 1, end)
            )

    def product(start: int, end: int) -> Tensor:
        cut = best[start, end][1]
        return matrices[start] if end == start + 1 else product(start, cut).mm(product(cut, end))

    return product(0, len(matrices))


@composite(forms="linalg out")
def linalg_multi_dot(tensors: Tensors) -> Tensor:
    """The product of two or more matrices, in the cheapest order. The first and the last may be vectors."""
    if len(tensors) < 2:
        raise RuntimeError(f"expected at least two tensors, got {len(tensors)}")
    first, *middle, last = tensors
    matrices = [first[None] if first.ndim == 1 else first, *middle, last[:, None] if last.ndim == 1 else last]
    if any(a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0] for a, b in itertools.pairwise(matrices)):
        raise RuntimeError(f"expected matrices that can be multiplied, got shapes {[list(t.shape) for t in tensors]}")
    return _cheapest_product(matrices).view(first.shape[:-1] + last.shape[1:])


@composite(forms="function")
def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """The older `linalg.multi_dot`, for one or more matrices."""
    if not matrices or any(not isinstance(matrix, Tensor) or matrix.ndim != 2 for matrix in matrices):
        raise RuntimeError("expected one or more matrices")
    if len(matrices) == 1:
        return ops.cat(matrices, out=out)
    return ops.linalg_multi_dot(matrices, out=out)


@composite(forms="linalg")
def linalg_vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers of each element from 0 to `N - 1`, along a new last dimension."""
    vectors = ops.atleast_1d(x)
    count = vectors.shape[-1] if N is None else N
    if count < 2:
        raise RuntimeError(f"expected at least two columns, got {count}")
    return _powers(vectors, count)


@composite(forms="function")
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """The older `linalg.vander`, for one vector, whose powers fall unless `increasing`."""
    if x.ndim != 1 or (N or 0) < 0:
        raise RuntimeError(f"expected a vector and no negative N, got shape {list(x.shape)} and N={N}")
    powers = _powers(x.to(promote_types(x.dtype, int64)), len(x) if N is None else N)
    return powers if increasing else powers.flip(1)


def _powers(x: Tensor, count: int) -> Tensor:
    factors = x.unsqueeze(-1).expand(*x.shape, max(count - 1, 0))
    return ops.cat([x.new_ones(*x.shape, min(count, 1)), factors], -1).cumprod(-1)


@composite(forms="linalg")
def linalg_diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`diagonal`, of the last two dimensions unless others are given."""
    return A.diagonal(offset, dim1, dim2)
