"""The singular value decomposition, from LAPACK."""

from __future__ import annotations

import math
from typing import Any

from rushlight.declare import Tensor, composite, ops, primitive
from rushlight.declare.errors import LinAlgError
from rushlight.operators._lapack import check_matrices, check_square, identity, on_host, quotient


def _decompose(numpy: Any, matrices: Any, vectors: bool = True) -> Any:
    if not numpy.isfinite(matrices).all():  # on which LAPACK may never return
        raise LinAlgError("singular values need a matrix without infinity or NaN")
    return numpy.linalg.svd(matrices, full_matrices=False, compute_uv=vectors)


def _thin_svd_grad(
    grad: Tensor, grad_values: Tensor, grad_right: Tensor, left: Tensor, values: Tensor, right: Tensor
) -> Tensor:
    """The derivative of a loss that ignores the vectors' common phases."""
    across, down = values.unsqueeze(-2), values.unsqueeze(-1)
    on_left, on_right = left.mH @ grad, right @ grad_right.mH
    turn_left, turn_right = on_left - on_left.mH, on_right - on_right.mH
    diagonal = identity(values, values.shape[-1])
    gaps = (across - down) * (across + down) + diagonal
    mixing = quotient((turn_left * across + down * turn_right) * (1 - diagonal), gaps)
    stretch = grad_values + quotient(turn_left.diagonal(0, -2, -1), 2 * values)
    within = left @ (mixing + ops.diag_embed(stretch)) @ right
    # The vectors of the longer side can also turn out of the space that they span.
    if left.shape[-2] > values.shape[-1]:
        return within + quotient(grad - left @ on_left, across) @ right
    if right.shape[-1] > values.shape[-1]:
        return within + left @ quotient(grad_right - on_right.mH @ right, down)
    return within


@primitive(forms="", returns=("left", "values", "right"), grads={"input": _thin_svd_grad})
def thin_svd(input: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The factors of `input = left @ diag(values) @ right`, for as many values as its shorter side has."""
    (rows, columns), dtype = input.shape[-2:], input.dtype
    count = min(rows, columns)
    return on_host(_decompose, [input], ((rows, count), dtype), ((count,), dtype.to_real()), ((count, columns), dtype))


def _singular_values_grad(grad: Tensor, input: Tensor) -> Tensor:
    """Each value grows along the product of its two vectors."""
    left, _, right = thin_svd(input)
    return (left * grad.unsqueeze(-2)) @ right


@primitive(forms="", grads={"input": _singular_values_grad})
def singular_values(input: Tensor) -> Tensor:
    """The singular values of each matrix, falling."""
    check_matrices(input)
    result = (min(input.shape[-2:]),), input.dtype.to_real()
    return on_host(lambda numpy, matrices: _decompose(numpy, matrices, False), [input], result)


def _completed(basis: Tensor) -> Tensor:
    """Orthonormal columns, and those that make them a whole basis, which have no derivative."""
    size, count = basis.shape[-2:]
    return basis if size == count else ops.cat([basis, ops.qr_factors(basis.detach(), True)[0][..., count:]], -1)


def _check_driver(driver: str | None) -> None:
    if driver is not None:
        raise RuntimeError(f"only cuSOLVER has a choice of driver, and LAPACK is used; got {driver!r}")


@composite(forms="linalg out", returns=("U", "S", "Vh"), autocast="float32", aten_out=".U")
def linalg_svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The factors of `A = U @ diag(S) @ Vh`. With `full_matrices`, `U` and `Vh` are extended until they are square."""
    check_matrices(A)
    _check_driver(driver)
    left, values, right = thin_svd(A)
    return (_completed(left), values, _completed(right.mT).mT.contiguous()) if full_matrices else (left, values, right)


@composite(forms="linalg out", autocast="float32")
def linalg_svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values of each matrix, falling."""
    _check_driver(driver)
    return singular_values(A)


@composite(forms="function method out", returns=("U", "S", "V"), autocast="float32", aten_out=".U")
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """The older `linalg.svd`, of `input = U @ diag(S) @ V.mH`. Without `compute_uv`, `U` and `V` are zeros."""
    if compute_uv:
        left, values, right = linalg_svd(input, not some)
        return left, values, right.mH.resolve_conj().contiguous()
    values = singular_values(input)
    left, right = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return left, values, right


@composite(forms="linalg out", autocast="float32")
def linalg_cond(input: Tensor, p: Any = None) -> Tensor:
    """The condition number: the norm of order `p` of each matrix, times that of its inverse."""
    check_matrices(input)
    if p in (None, 2, -2):
        values = singular_values(input)
        if not values.shape[-1]:
            return values.sum(-1)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    check_square(input)
    if not input.shape[-1] and p in (-1, -math.inf):
        p = -p  # there is no least of no sums, and the result is zero for every order
    inverted, info = ops.inversion(input)
    singular = info > 0
    norms = ops.linalg_matrix_norm(input, p), ops.linalg_matrix_norm(inverted.masked_fill(inverted.isnan(), 0), p)
    return ops.where(singular, math.inf, norms[0] * norms[1])
