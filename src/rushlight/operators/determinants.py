"""Determinants and their logarithms."""

from __future__ import annotations

import math
from typing import Any

from rushlight.declare import Tensor, composite, ops, primitive
from rushlight.operators._lapack import check_square, on_host, per_matrix


def _adjugate_each(numpy: Any, matrices: Any) -> Any:
    identity = numpy.eye(matrices.shape[-1])
    matrices = matrices.astype(numpy.result_type(matrices, identity))  # the determinant may be beyond float32
    determinants = numpy.linalg.det(matrices)[..., None, None]
    adjugates = determinants * numpy.linalg.inv(numpy.where(determinants == 0, identity, matrices))
    if (singular := determinants[..., 0, 0] == 0).any():
        left, values, right = numpy.linalg.svd(matrices[singular])
        others = numpy.where(identity, 1, values[..., None, :]).prod(-1) * numpy.linalg.det(left @ right)[..., None]
        adjugates[singular] = (left @ (others.conj()[..., None] * right)).conj().swapaxes(-2, -1)
    return adjugates


def _adjugate_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    inverted = ops.inversion(input)[0].mH
    return (grad * result.conj()).sum((-2, -1), True) * inverted - inverted @ grad @ result.mH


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
