"""Determinants and their logarithms."""

from __future__ import annotations

import math
from typing import Any

from rushlight.declare import Tensor, composite, ops, primitive
from rushlight.operators._lapack import check_square, on_host, per_matrix


def _products_of_others(numpy: Any, values: Any) -> Any:
    """For each value the product of the rest, without a division, since some may be zero."""
    ones = numpy.ones_like(values[..., :1])
    before = numpy.concatenate([ones, values[..., :-1]], -1).cumprod(-1)
    return before * numpy.concatenate([ones, values[..., :0:-1]], -1).cumprod(-1)[..., ::-1]


def _adjugate_each(numpy: Any, matrices: Any) -> Any:
    identity = numpy.eye(matrices.shape[-1])
    matrices = matrices.astype(numpy.result_type(matrices, identity))  # the determinant may be beyond float32
    determinants = numpy.linalg.det(matrices)[..., None, None]
    adjugates = determinants * numpy.linalg.inv(numpy.where(determinants == 0, identity, matrices))
    if (singular := determinants[..., 0, 0] == 0).any():
        left, values, right = numpy.linalg.svd(matrices[singular])
        others = _products_of_others(numpy, values) * numpy.linalg.det(left @ right)[..., None]
        adjugates[singular] = (left @ (others.conj()[..., None] * right)).conj().swapaxes(-2, -1)
    return adjugates


def _adjugate_change_each(numpy: Any, matrices: Any, directions: Any) -> Any:
    """Between the singular vectors the matrix is diagonal, and each term lacks two of its values."""
    identity, finite = numpy.eye(matrices.shape[-1]), numpy.isfinite(matrices).all((-2, -1), keepdims=True)
    left, values, right = numpy.linalg.svd(
        numpy.where(finite, matrices, 0).astype(numpy.result_type(matrices, identity))
    )
    left, right = left.conj().swapaxes(-2, -1), right.conj().swapaxes(-2, -1)
    pairs = numpy.where(identity, 0, _products_of_others(numpy, numpy.where(identity, 1, values[..., None, :])))
    turned = left @ directions @ right
    change = identity * (pairs @ turned.diagonal(0, -2, -1)[..., None]) - pairs * turned
    return numpy.where(finite, right @ change @ left / numpy.linalg.det(right @ left)[..., None, None], math.nan)


def _adjugate_grad(grad: Tensor, input: Tensor) -> Tensor:
    return adjugate_change(input, grad.mH).mH


def _third_derivative(grad: Tensor, input: Tensor, direction: Tensor) -> Tensor:
    """That of the determinant. It goes through the inverse, so at a singular matrix it is NaN."""

    def trace(matrices: Tensor) -> Tensor:
        return per_matrix(matrices.diagonal(0, -2, -1).sum(-1))

    inverted, whole = ops.inversion(input)[0], adjugate(input)
    first, second = inverted @ direction, inverted @ grad.mH
    mixed = first @ second + second @ first - trace(first) * second - trace(second) * first
    return (mixed @ whole + (trace(first) * trace(second) - trace(first @ second)) * whole).mH


@primitive(forms="", grads={"input": _third_derivative, "direction": _adjugate_grad})
def adjugate_change(input: Tensor, direction: Tensor) -> Tensor:
    """How fast the adjugate changes as the matrix moves in a direction. This holds at and near singular ones too."""
    return on_host(_adjugate_change_each, (input, direction), (input.shape[-2:], input.dtype))


@primitive(forms="", grads={"input": _adjugate_grad})
def adjugate(input: Tensor) -> Tensor:
    """The determinant times the inverse, or for a singular matrix the limit of that."""
    return on_host(_adjugate_each, [input], (input.shape[-2:], input.dtype))


@primitive(forms="", grads={"input": lambda grad, input: per_matrix(grad) * adjugate(input).mH})
def determinant(input: Tensor) -> Tensor:
    """The product of the pivots."""
    return on_host(lambda numpy, matrices: numpy.linalg.det(matrices), [input], ((), input.dtype))


@composite(forms="linalg out", autocast="keep")
def linalg_det(A: Tensor) -> Tensor:
    """The determinant of each matrix."""
    check_square(A)
    return determinant(A)


@composite(autocast="keep")
def det(input: Tensor) -> Tensor:
    """The older name of `linalg.det`."""
    return linalg_det(input)


def _log_determinant_grad(grad: Tensor, grad_magnitude: Tensor, input: Tensor, sign: Tensor) -> Tensor:
    turn = grad * sign.conj()
    return per_matrix(grad_magnitude + (turn - turn.conj()) / 2) * ops.inversion(input)[0].mH


@primitive(forms="", returns=("sign", "magnitude"), grads={"input": _log_determinant_grad})
def log_determinant(input: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of the product of the pivots, and the sum of the logarithms of their magnitudes."""
    results = ((), input.dtype), ((), input.dtype.to_real())
    return on_host(lambda numpy, matrices: numpy.linalg.slogdet(matrices), [input], *results)


@composite(forms="linalg out", returns=("sign", "logabsdet"), autocast="keep")
def linalg_slogdet(A: Tensor) -> tuple[Tensor, Tensor]:
    """The sign, or the phase, of each determinant, and the logarithm of its magnitude, which does not overflow."""
    check_square(A)
    return log_determinant(A)


@composite(forms="function method out", returns=("sign", "logabsdet"), autocast="keep")
def slogdet(input: Tensor) -> tuple[Tensor, Tensor]:
    """The older name of `linalg.slogdet`."""
    return linalg_slogdet(input)


@composite(autocast="keep")
def logdet(input: Tensor) -> Tensor:
    """The logarithm of each determinant: NaN for a real one that is negative."""
    sign, magnitude = linalg_slogdet(input)
    return sign.log() + magnitude if input.is_complex() else ops.where(sign < 0, math.nan, magnitude)
