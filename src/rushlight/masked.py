"""Reductions and normalisations of the elements where a `mask`, broadcast to the input's shape, is true."""

from __future__ import annotations

import math
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.declare import DType
from rushlight.operators._precision import in_full_precision

__all__ = [
    "amax",
    "amin",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "log_softmax",
    "logaddexp",
    "logsumexp",
    "mean",
    "median",
    "norm",
    "normalize",
    "prod",
    "softmax",
    "softmin",
    "std",
    "sum",
    "var",
]

Mask = Tensor | None


def _filled(input: Tensor, mask: Mask, value: Any, dtype: DType | None = None) -> Tensor:
    """`input` in `dtype`, with `value` at the places left out. For integers an infinity stands for the extreme."""
    if mask is None:
        return input.to(dtype or input.dtype)
    if abs(value) == math.inf and not (input.is_floating_point() or input.is_complex()):
        value = rushlight.iinfo(input.dtype).max if value > 0 else rushlight.iinfo(input.dtype).min
    return input.masked_fill(~mask.bool().expand(input.shape), value).to(dtype or input.dtype)


def _count(input: Tensor, dim: Any, keepdim: bool | None, mask: Mask) -> Tensor:
    kept = input.new_ones((), dtype=rushlight.bool) if mask is None else mask.bool()
    return kept.expand(input.shape).sum(dim, bool(keepdim))


def _all(dim: Any) -> Any:
    return () if dim is None else dim


def sum(
    input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """The total over `dim`."""
    return _filled(input, mask, 0).sum(dim, bool(keepdim), dtype=dtype)


def prod(
    input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """The product over `dim`."""
    return _filled(input, mask, 1).prod(_all(dim), bool(keepdim), dtype=dtype)


def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    """Running totals along `dim`."""
    return _filled(input, mask, 0).cumsum(dim, dtype=dtype or input.dtype)


def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    """Running products along `dim`."""
    return _filled(input, mask, 1).cumprod(dim, dtype=dtype or input.dtype)


def amax(
    input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """The largest over `dim`."""
    return _filled(input, mask, -math.inf, dtype).amax(_all(dim), bool(keepdim))


def amin(
    input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """The smallest over `dim`."""
    return _filled(input, mask, math.inf, dtype).amin(_all(dim), bool(keepdim))


def argmax(
    input: Tensor,
    dim: int | None = None,
    *,
    keepdim: bool | None = False,
    dtype: DType | None = None,
    mask: Mask = None,
) -> Tensor:
    """The index of the largest along `dim`, in `dtype` or else in the input's."""
    return _filled(input, mask, -math.inf).argmax(dim, bool(keepdim)).to(dtype or input.dtype)


def argmin(
    input: Tensor,
    dim: int | None = None,
    *,
    keepdim: bool | None = False,
    dtype: DType | None = None,
    mask: Mask = None,
) -> Tensor:
    """The index of the smallest along `dim`, in `dtype` or else in the input's."""
    return _filled(input, mask, math.inf).argmin(dim, bool(keepdim)).to(dtype or input.dtype)


def mean(
    input: Tensor, dim: Any = None, *, keepdim: bool | None = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """The mean over `dim`; NaN where nothing is kept."""
    if not ((wanted := dtype or input.dtype).is_floating_point or wanted.is_complex):
        raise ValueError(f"mean(): expected a floating-point or complex dtype, got {wanted}")
    return sum(input, dim, keepdim=keepdim, dtype=dtype, mask=mask) / _count(input, dim, keepdim, mask)


def median(
    input: Tensor, dim: int = -1, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """The lower median along `dim`; NaN, or for integers an error, where nothing is kept."""
    wide = input if input.is_floating_point() else input.double()
    middle = _filled(wide, mask, math.nan).nanmedian(dim, keepdim).values
    if not input.is_floating_point() and middle.isnan().any():
        raise ValueError(f"median(): {input.dtype} has no value for a median of nothing")
    return middle.to(dtype or input.dtype)


def logsumexp(
    input: Tensor, dim: Any = None, *, keepdim: bool = False, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """The logarithm of the total of the exponentials over `dim`."""
    dims = tuple(range(input.ndim)) if dim in (None, ()) else dim
    return _filled(input, mask, -math.inf).logsumexp(dims, keepdim).to(dtype or input.dtype)


def logaddexp(
    input: Tensor, other: Tensor, *, dtype: DType | None = None, input_mask: Mask = None, other_mask: Mask = None
) -> Tensor:
    """The logarithm of the sum of the two exponentials."""
    return (
        _filled(input, input_mask, -math.inf).logaddexp(_filled(other, other_mask, -math.inf)).to(dtype or input.dtype)
    )


def norm(
    input: Tensor,
    ord: float | None = 2.0,
    dim: Any = None,
    *,
    keepdim: bool | None = False,
    dtype: DType | None = None,
    mask: Mask = None,
) -> Tensor:
    """The vector norm over `dim`."""
    order = 2.0 if ord is None else ord
    return rushlight.linalg.vector_norm(
        _filled(input, mask, math.inf if order < 0 else 0), order, dim, bool(keepdim), dtype=dtype
    )


def var(
    input: Tensor,
    dim: Any = None,
    unbiased: bool | None = None,
    *,
    correction: float | None = None,
    keepdim: bool | None = False,
    dtype: DType | None = None,
    mask: Mask = None,
) -> Tensor:
    """The variance over `dim`. The count is reduced by `correction`, which is 1 unless `unbiased` is false."""
    if unbiased is not None and correction is not None:
        raise AssertionError("expected only one of `unbiased` and `correction`")
    dtype = dtype or (input.dtype if input.is_floating_point() or input.is_complex() else rushlight.float32)
    wide = in_full_precision(input.to(dtype))
    distances = wide - mean(wide, dim, keepdim=True, mask=mask)
    squares = sum((distances * distances.conj()).real, dim, keepdim=keepdim, mask=mask)
    freedom = _count(input, dim, keepdim, mask) - (int(unbiased is not False) if correction is None else correction)
    return (squares / freedom.clamp(min=0)).to(dtype)


def std(input: Tensor, dim: Any = None, unbiased: bool | None = None, **options: Any) -> Tensor:
    """The square root of `var`."""
    return var(input, dim, unbiased, **options).sqrt()


def softmax(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    """Exponentials that add up to 1 along `dim`, and are 0 at the places left out."""
    return _filled(input, mask, -math.inf).softmax(dim, dtype=dtype)


def log_softmax(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    """The logarithm of `softmax`."""
    return _filled(input, mask, -math.inf).log_softmax(dim, dtype=dtype)


def softmin(input: Tensor, dim: int, *, dtype: DType | None = None, mask: Mask = None) -> Tensor:
    """`softmax` of the negation."""
    return softmax(-input, dim, dtype=dtype, mask=mask)


def normalize(
    input: Tensor, ord: float, dim: int, *, eps: float = 1e-12, dtype: DType | None = None, mask: Mask = None
) -> Tensor:
    """`input` divided by its `norm` along `dim`, or by `eps` if that is larger; 0 at the places left out."""
    return _filled(input, mask, 0) / norm(input, ord, dim, keepdim=True, dtype=dtype, mask=mask).clamp(min=eps)
