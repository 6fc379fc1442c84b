"""The singular value decomposition, from LAPACK."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Tensor, composite, ops, output, primitive
from rushlight.operators._host import store_array


def lapack_svd(input: Tensor, vectors: bool) -> Any:
    """NumPy's reduced decomposition of a batch of matrices."""
    import numpy

    if not input.isfinite().all():
        raise RuntimeError("singular values need a matrix without infinity or NaN")
    array = input.numpy(force=True)
    return numpy.linalg.svd(array, full_matrices=False) if vectors else numpy.linalg.svd(array, compute_uv=False)


def thin_svd_grad(
    grad: Tensor, grad_values: Tensor, grad_right: Tensor, left: Tensor, values: Tensor, right: Tensor
) -> Tensor:
    """The derivative for distinct, positive singular values, of a loss that ignores the vectors' common phases."""
    across, down = values.unsqueeze(-2), values.unsqueeze(-1)
    on_left, on_right = left.mH @ grad, right @ grad_right.mH
    turn_left, turn_right = on_left - on_left.mH, on_right - on_right.mH
    gaps = across * across - down * down + ops.diag_embed(ops.ones_like(values))
    stretch = grad_values + turn_left.diagonal(0, -2, -1) / (2 * values)
    within = left @ ((turn_left * across + down * turn_right) / gaps + ops.diag_embed(stretch)) @ right
    # The vectors of the longer side can also turn out of the space that they span.
    if left.shape[-2] > values.shape[-1]:
        return within + ((grad - left @ on_left) / across) @ right
    if right.shape[-1] > values.shape[-1]:
        return within + left @ ((grad_right - on_right.mH @ right) / down)
    return within


@primitive(forms="", returns=("left", "values", "right"), grads={"input": thin_svd_grad})
def thin_svd(input: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The factors of `input = left @ diag(values) @ right`, for as many values as its shorter side has."""
    *batch, rows, columns = input.shape
    rank = min(rows, columns)
    factors = (
        output((*batch, rows, rank), input.dtype, input),
        output((*batch, rank), input.dtype.to_real(), input),
        output((*batch, rank, columns), input.dtype, input),
    )
    if input.numel() and not input.is_meta:
        for factor, array in zip(factors, lapack_svd(input, True), strict=True):
            store_array(factor, array)
    return factors


def singular_values_grad(grad: Tensor, input: Tensor) -> Tensor:
    """Each value grows along the product of its two vectors."""
    left, _, right = thin_svd(input)
    return (left * grad.unsqueeze(-2)) @ right


@primitive(forms="", grads={"input": singular_values_grad})
def singular_values(input: Tensor) -> Tensor:
    """The singular values of each matrix, falling."""
    if input.dtype.itemsize < 4:
        raise RuntimeError(f"singular values need single or double precision, got {input.dtype}")
    *batch, rows, columns = input.shape
    values = output((*batch, min(rows, columns)), input.dtype.to_real(), input)
    if input.numel() and not input.is_meta:
        store_array(values, lapack_svd(input, False))
    return values


@primitive(forms="")
def missing_directions(basis: Tensor) -> Tensor:
    """The columns that would make orthonormal columns a whole basis."""
    import numpy

    *batch, size, count = basis.shape
    out = output((*batch, size, size - count), basis.dtype, basis)
    if out.numel() and not out.is_meta:
        store_array(out, numpy.linalg.qr(basis.numpy(force=True), "complete")[0][..., count:])
    return out


def _check_matrices(input: Tensor, driver: str | None) -> None:
    if input.ndim < 2 or not (input.is_floating_point() or input.is_complex()) or input.element_size() < 4:
        raise RuntimeError(f"expected matrices in single or double precision, got {input.dtype} {list(input.shape)}")
    if driver is not None:
        raise RuntimeError(f"only CUDA has a choice of driver, got {driver!r}")


@composite(forms="linalg out", returns=("U", "S", "Vh"), autocast="float32", aten_out=".U")
def linalg_svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The factors of `A = U @ diag(S) @ Vh`. With `full_matrices`, `U` and `Vh` are extended until they are square."""
    _check_matrices(A, driver)
    left, values, right = thin_svd(A)
    if full_matrices:
        left = ops.cat([left, missing_directions(left)], -1)
        right = ops.cat([right, missing_directions(right.mH).mH], -2)
    return left, values, right


@composite(forms="linalg out", autocast="float32")
def linalg_svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values of each matrix, falling."""
    _check_matrices(A, driver)
    return singular_values(A)
