"""Cholesky's factor of positive-definite matrices, and what it solves."""

from __future__ import annotations

import bisect
from typing import Any

from rushlight.declare import Tensor, composite, int32, ops, primitive
from rushlight.operators._lapack import check_info, check_square, check_system, identity, in_one_batch, on_host


def _factor_or_none(numpy: Any, matrices: Any) -> Any:
    try:
        factors = numpy.linalg.cholesky(matrices)
    except numpy.linalg.LinAlgError:
        return None
    return None if numpy.isnan(factors.diagonal(0, -2, -1)).any() else factors  # not every LAPACK stops at NaN


def _factor_each(numpy: Any, matrices: Any) -> tuple[Any, Any]:
    if (factors := _factor_or_none(numpy, matrices)) is not None:
        return factors, numpy.zeros(matrices.shape[:-2], "int32")
    if matrices.ndim > 2:
        factors, infos = zip(*(_factor_each(numpy, matrix) for matrix in matrices), strict=True)
        return numpy.stack(factors), numpy.stack(infos)
    # NumPy keeps to itself how far it came, so the first leading block without a factor is found by halving.
    order = bisect.bisect_left(
        range(len(matrices)), True, key=lambda n: _factor_or_none(numpy, matrices[:n, :n]) is None
    )
    partial, done = numpy.tril(matrices), slice(order - 1)
    partial[done, done] = numpy.linalg.cholesky(matrices[done, done])
    return partial, order


def _factor_grad(grad: Tensor, factor: Tensor) -> Tensor:
    lower = (factor.mH @ grad).tril()
    halfway = ops.substitution(factor.mH, (lower + lower.tril(-1).mH) / 2, True, False)
    return ops.substitution(factor.mH, halfway.mH, True, False).mH


@primitive(forms="", returns=("factor", "info"), grads={"input": _factor_grad})
def cholesky_factor(input: Tensor, from_upper: bool) -> tuple[Tensor, Tensor]:
    """The lower factor, from one triangle, and the size of the first leading block that has none, or zero."""
    return on_host(_factor_each, [input.mH if from_upper else input], (input.shape[-2:], input.dtype), ((), int32))


@composite(forms="linalg out", returns=("L", "info"), autocast="float32", aten_out=".L")
def linalg_cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    """`cholesky`, and for each matrix the order of its first minor that is not positive-definite, or zero."""
    check_square(input)
    factor, info = cholesky_factor(input, upper)
    if check_errors:
        check_info(info, "the input is not positive-definite: its leading minor of order {} is not")
    return factor.mH.resolve_conj().contiguous() if upper else factor, info


@composite(forms="linalg out", autocast="float32")
def linalg_cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The triangular `L` for which `L @ L.mH` is this positive-definite matrix; with `upper`, `L.mH`."""
    return linalg_cholesky_ex(input, upper=upper, check_errors=True)[0]


@composite(forms="function method out", autocast="float32")
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """The older name of `linalg.cholesky`."""
    return linalg_cholesky(input, upper=upper)


def _solution_grads(
    grad: Tensor, factor: Tensor, result: Tensor, needs: tuple[bool, bool]
) -> tuple[Tensor | None, Tensor]:
    """As in PyTorch, the factor's gradient is that of `factor @ factor.mH`, and so is not triangular."""
    pulled_back = cholesky_solution(factor, grad)
    if not needs[0]:
        return None, pulled_back
    half = pulled_back @ result.mH
    return -(half + half.mH) @ factor, pulled_back


@primitive(forms="", grads={("factor", "sides"): _solution_grads})
def cholesky_solution(factor: Tensor, sides: Tensor) -> Tensor:
    """The solution for the matrix of which this is the lower factor."""
    return ops.substitution(factor.mH, ops.substitution(factor, sides, False, False), True, False)


@composite(forms="function method out", autocast="float32")
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The `X` for which `A @ X == input`, given Cholesky's factor of `A`."""
    check_system(input2, input)
    factor, sides, restore = in_one_batch(input2.mH if upper else input2, input)
    return restore(cholesky_solution(factor, sides))


@composite(forms="function method out", autocast="float32")
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of a matrix, given its Cholesky factor."""
    check_square(input)
    if input.numel():
        zeros = input.diagonal(0, -2, -1) == 0
        check_info(zeros.any(-1) * (zeros.int().argmax(-1) + 1), "the factor is singular: its pivot {} is zero")
    inverted = cholesky_solve(identity(input, input.shape[-1]).expand_as(input), input, upper)
    return (inverted + inverted.mH) / 2
