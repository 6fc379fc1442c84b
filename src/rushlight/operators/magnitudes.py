"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from rushlight.declare import (
    DType,
    Ints,
    Scalar,
    Tensor,
    composite,
    formula,
    ops,
    primitive,
    promote_types,
    reduction,
    wrap_dim,
)
from rushlight.declare.maths import fold, imag, is_complex, real, sqrt
from rushlight.operators._folding import folded_count, folded_dims, unfolded
from rushlight.operators._precision import in_full_precision


@formula
def squared_magnitude(x: Any) -> Any:
    """`abs(x) ** 2`, without the root."""
    if is_complex(x):
        return real(x) * real(x) + imag(x) * imag(x)
    return x * x


@reduction(forms="", dtypes="float complex", result="real", wide=True)
def sum_of_squares(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The sum of squared magnitudes over `dim`; for rules, since it has no derivative."""
    return fold(squared_magnitude(input), 0, lambda total, x: total + x)


@reduction(forms="", dtypes="float complex", result="real", wide=True)
def euclidean_length(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The root of `sum_of_squares`, taken before rounding."""
    return sqrt(fold(squared_magnitude(input), 0, lambda total, x: total + x))


def widened(input: Tensor, dtype: DType | None) -> Tensor:
    """`input` in the dtype that its norm is computed in."""
    if not (input.dtype.is_floating_point or input.dtype.is_complex):
        raise RuntimeError(f"expected a floating-point or complex tensor, got {input.dtype}")
    if dtype is None:
        return input
    if dtype.is_complex != input.dtype.is_complex or promote_types(input.dtype, dtype) is not dtype:
        raise RuntimeError(f"dtype must be of the same kind as the input's {input.dtype} and no narrower, got {dtype}")
    return input.to(dtype)


def vector_norm_grad(
    grad: Tensor, x: Tensor, result: Tensor, ord: float, dim: Ints | None, keepdim: bool
) -> Tensor | None:
    """At a kink, where an element or the norm is zero, the gradient is zero."""
    if ord == 0:
        return None
    grad, norm = unfolded(grad, dim, keepdim, x.ndim), unfolded(result, dim, keepdim, x.ndim)
    if ord == 1:
        return x.sgn() * grad
    if ord == 2:
        return x / norm.masked_fill(norm == 0, math.inf) * grad
    if math.isinf(ord):
        ties = (x.abs() == norm) | x.isnan()
        return x.sgn() * (grad / ties.sum(dim, True) * ties)
    kinks = (x == 0) | (norm == 0)
    ratios = x.abs().masked_fill(kinks, 1) / norm.masked_fill(norm == 0, 1)
    return x.sgn() * (ratios.pow(ord - 1).masked_fill(kinks, 0) * grad)


@primitive(forms="linalg out", autocast_cuda="float32", grads={"x": vector_norm_grad})
def linalg_vector_norm(
    x: Tensor, ord: Scalar = 2, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The norm of order `ord` over `dim`: `sum(abs(x) ** ord) ** (1 / ord)`, or its limit. Order 0 counts non-zeros."""
    x = widened(x, dtype)
    if isinstance(ord, complex):
        raise RuntimeError(f"the order must be real, got {ord}")
    if ord == 2:
        return euclidean_length(x, dim, keepdim)
    if ord == 0:
        return (x != 0).sum(dim, keepdim).to(x.dtype.to_real())
    if ord == 1:
        return x.abs().sum(dim, keepdim)
    if (ord < 0 or ord == math.inf) and not folded_count(x.shape, tuple(folded_dims(dim, x.ndim))):
        raise RuntimeError(f"a norm of order {ord} needs elements, got shape {list(x.shape)}")
    if math.isinf(ord):
        return x.abs().amax(dim, keepdim) if ord > 0 else x.abs().amin(dim, keepdim)
    return in_full_precision(x).abs().pow_(ord).sum(dim, keepdim).pow_(1 / ord).to(x.dtype.to_real())


def extreme_of(sizes: Tensor, largest: bool) -> Tensor:
    """The largest or smallest along the last dimension of non-negative `sizes`; the largest of none is zero."""
    if not largest:
        return sizes.amin(-1)
    return sizes.amax(-1) if sizes.shape[-1] else sizes.new_zeros(sizes.shape[:-1])


@composite(forms="linalg out", autocast_cuda="float32")
def linalg_matrix_norm(
    A: Tensor, ord: Any = "fro", dim: Ints = (-2, -1), keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """A norm of the matrices in the two dimensions `dim`.

    "fro" is the Euclidean length and "nuc" the sum of the singular values. 2 is the largest singular value, 1 the
    largest column sum of magnitudes and infinity the largest row sum; their negatives give the smallest.
    """
    if A.ndim < 2 or len(dim) != 2 or wrap_dim(dim[0], A.ndim) == wrap_dim(dim[1], A.ndim):
        raise RuntimeError(f"expected two different dimensions of a matrix, got {list(dim)} of shape {list(A.shape)}")
    if ord == "fro":
        return linalg_vector_norm(A, 2, dim, keepdim, dtype=dtype)
    matrices = widened(A, dtype).movedim(dim, (-2, -1))
    if ord == "nuc":
        norms = ops.singular_values(matrices).sum(-1)
    elif ord in (2, -2):
        norms = extreme_of(ops.singular_values(matrices), ord > 0)
    elif ord in (1, -1, math.inf, -math.inf):
        norms = extreme_of(linalg_vector_norm(matrices, 1, (-1 if math.isinf(ord) else -2,)), ord > 0)
    else:
        raise RuntimeError(f"the order must be 'fro', 'nuc', or plus or minus 1, 2 or infinity, got {ord!r}")
    kept = folded_dims(dim, A.ndim)
    return norms.unsqueeze(kept[0]).unsqueeze(kept[1]) if keepdim else norms


@composite(forms="linalg out")
def linalg_norm(
    input: Tensor, ord: Any = None, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """`vector_norm` over one dimension or `matrix_norm` over two. Without `ord`, the Euclidean length."""
    count = input.ndim if dim is None else len(dim)
    if count not in (1, 2) and not (ord is None and dim is None):
        raise RuntimeError(f"expected one or two dimensions to take the norm over, got {count}")
    if ord is not None and (count == 2 or isinstance(ord, str)):
        return linalg_matrix_norm(input, ord, dim or (0, 1), keepdim, dtype=dtype)
    return linalg_vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@composite(forms="function method out", aten=".Scalar .ScalarOpt_dim", aten_out=".out", autocast_cuda="float32")
def norm(
    input: Tensor, p: Any = "fro", dim: Ints | None = None, keepdim: bool = False, dtype: DType | None = None
) -> Tensor:
    """The vector norm of order `p` over `dim`, or with "nuc" the sum of a matrix's singular values."""
    if isinstance(p, str) and (p != "fro" or len(dim or ()) > 2):
        return linalg_matrix_norm(input, p, dim or tuple(range(input.ndim)), keepdim, dtype=dtype)
    return linalg_vector_norm(input, 2 if p is None or isinstance(p, str) else p, dim, keepdim, dtype=dtype)


@composite(autocast_cuda="float32")
def dist(input: Tensor, other: Tensor, p: Scalar = 2) -> Tensor:
    """The norm of order `p` of `input - other`."""
    return linalg_vector_norm(input - other, p)


@composite(forms="function out", aten=".dim", aten_out=".out", autocast_cuda="float32")
def frobenius_norm(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """The Euclidean length over one or two dimensions."""
    return linalg_norm(input, None, dim, keepdim)


@composite(name="nuclear_norm.whole", forms="function out", autocast_cuda="float32")
def nuclear_norm(input: Tensor, keepdim: bool = False) -> Tensor:
    """The sum of the singular values of one matrix."""
    return norm(input, "nuc", None, keepdim)


@composite(name="nuclear_norm.dim", forms="function out", aten=".dim", autocast_cuda="float32")
def nuclear_norm_over(input: Tensor, dim: Ints, keepdim: bool = False) -> Tensor:
    """The sum of the singular values of the matrices in the two dimensions `dim`."""
    return linalg_matrix_norm(input, "nuc", dim, keepdim)
