"""Spread and covariance."""

from __future__ import annotations

import math
import warnings
from typing import Any

from rushlight.declare import Ints, Tensor, composite, int64, kernels, ops, output, primitive
from rushlight.declare import bool as bool_
from rushlight.operators._folding import folded_count, folded_dims, unfolded
from rushlight.operators._precision import in_full_precision


def degrees_of_freedom(count: int, unbiased: bool | None, correction: float | None) -> float:
    """What the sum of squares of `count` elements is divided by."""
    if unbiased is not None and correction is not None:
        raise TypeError("give either `unbiased` or `correction`, not both")
    if correction is None:
        correction = 0 if unbiased is False else 1
    return max(count - correction, 0)


def dispersion(
    input: Tensor, dim: Ints | None, unbiased: bool | None, keepdim: bool, correction: float | None, root: bool
) -> Tensor:
    """The rule of `var` and `std`. The mean is taken out first, so an offset costs no accuracy."""
    shape, dtype = input.shape, input.dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        raise RuntimeError(f"expected a floating-point or complex tensor, got {dtype}")
    dims = folded_dims(dim, len(shape))
    kept = len(shape) - len(dims)
    divisor = degrees_of_freedom(folded_count(shape, dim), unbiased, correction)
    if not divisor:
        warnings.warn("the variance has no degrees of freedom: the correction is not below the count", stacklevel=3)
    if dims and dims[0] == kept and not dtype.is_complex:
        out = output((*shape[:kept], *(1,) * len(dims)) if keepdim else shape[:kept], dtype, input)
        kernels.row_variance(out, input, divisor, root)
        return out
    values = in_full_precision(input)
    squares = ops.sum_of_squares(values - values.mean(dim, True), dim, keepdim).div_(divisor)
    return (squares.sqrt_() if root else squares).to(dtype.to_real())


def var_grad(
    grad: Tensor, input: Tensor, dim: Ints | None, unbiased: bool | None, keepdim: bool, correction: float | None
) -> Tensor:
    """Each element pulls in proportion to its distance from the mean."""
    divisor = degrees_of_freedom(folded_count(input.shape, dim), unbiased, correction)
    scale = unfolded(grad * (2 / divisor if divisor else math.inf), dim, keepdim, input.ndim)
    return (input - input.mean(dim, True)) * scale


def std_grad(
    grad: Tensor,
    input: Tensor,
    result: Tensor,
    dim: Ints | None,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> Tensor:
    """The derivative of the variance through a root; zero where all the elements are equal."""
    return var_grad(grad / (2 * result).masked_fill(result == 0, math.inf), input, dim, unbiased, keepdim, correction)


def _as_schema_call(
    input: Tensor, dim: Ints | None, unbiased: bool | None, keepdim: bool, correction: float | None
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return (input, dim), {"correction": correction if unbiased is None else int(unbiased), "keepdim": keepdim}


@primitive(
    forms="function method out",
    aten=".correction .dim",
    aten_out=".correction_out .out",
    aten_call=_as_schema_call,
    grads={"input": var_grad},
)
def var(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance over `dim`: squared distances from the mean, over their count less `correction` (by default 1)."""
    return dispersion(input, dim, unbiased, keepdim, correction, False)


@composite(name="var.all")
def var_of_all(input: Tensor, unbiased: bool) -> Tensor:
    """`var` of every element."""
    return input.var(None, unbiased)


@composite(forms="function", aten=".dim .correction")
def var_mean(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` over `dim`."""
    return input.var(dim, unbiased, keepdim, correction=correction), input.mean(dim, keepdim)


@composite(name="var_mean.all", forms="function")
def var_mean_of_all(input: Tensor, unbiased: bool) -> tuple[Tensor, Tensor]:
    """`var` and `mean` of every element."""
    return input.var(None, unbiased), input.mean()


@primitive(
    forms="function method out",
    aten=".correction .dim",
    aten_out=".correction_out .out",
    aten_call=_as_schema_call,
    grads={"input": std_grad},
)
def std(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation over `dim`: the square root of `var`."""
    return dispersion(input, dim, unbiased, keepdim, correction, True)


@composite(name="std.all")
def std_of_all(input: Tensor, unbiased: bool) -> Tensor:
    """`std` of every element."""
    return input.std(None, unbiased)


@composite(forms="function", aten=".dim .correction")
def std_mean(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` over `dim`."""
    return input.std(dim, unbiased, keepdim, correction=correction), input.mean(dim, keepdim)


@composite(name="std_mean.all", forms="function")
def std_mean_of_all(input: Tensor, unbiased: bool) -> tuple[Tensor, Tensor]:
    """`std` and `mean` of every element."""
    return input.std(None, unbiased), input.mean()


def check_weights(name: str, weights: Tensor, count: int, fractional: bool) -> None:
    """Refuse weights that are not one non-negative number, of the right kind, for each observation."""
    if weights.ndim > 1 or weights.numel() != count:
        raise RuntimeError(f"{name} must be a vector of {count} elements, got shape {list(weights.shape)}")
    if weights.dtype.is_floating_point != fractional or weights.dtype.is_complex or weights.dtype is bool_:
        raise RuntimeError(f"{name} must be {'floating-point' if fractional else 'integers'}, got {weights.dtype}")
    if not weights.is_meta and (weights < 0).any():
        raise RuntimeError(f"{name} must not be negative, got {weights.min().item()}")


@composite
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariances of the rows of `input`, whose columns are observations.

    `fweights` says how often each observation was made, and `aweights` how much it is trusted.
    """
    if input.ndim > 2 or input.dtype is bool_:
        raise RuntimeError(
            f"expected at most two dimensions of numbers, got shape {list(input.shape)} of {input.dtype}"
        )
    rows = ops.atleast_2d(input)
    count = rows.shape[1]
    weights = rows.new_ones(count, dtype=int64)
    for name, given in (("fweights", fweights), ("aweights", aweights)):
        if given is not None:
            check_weights(name, given, count, name == "aweights")
            weights = weights * given
    total = weights.sum()
    if count and not total.is_meta and total == 0:
        raise RuntimeError("the weights must not add up to zero")
    centred = rows - (rows * weights).sum(1, True) / total
    divisor = total - correction * (1 if aweights is None else (weights * aweights).sum() / total)
    return ((centred * weights) @ centred.mH / divisor.clamp_min(0)).squeeze()


@composite
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients of the rows of `input`, whose columns are observations."""
    covariances = cov(input)
    if not covariances.ndim:
        return covariances / covariances
    deviations = covariances.diagonal().real.sqrt()
    ratios = covariances / deviations.unsqueeze(1) / deviations
    if ratios.dtype.is_complex:
        return ops.view_as_complex(ops.view_as_real(ratios).clamp(-1, 1))
    return ratios.clamp(-1, 1)
