"""The rank, the pseudo-inverse and least squares, by way of singular values."""

from __future__ import annotations

import math
from typing import Literal

from rushlight.declare import Operand, Tensor, composite, float64, int64, ops, primitive
from rushlight.operators._lapack import check_info, check_matrices, check_square, in_one_batch


def _epsilon(matrix: Tensor) -> float:
    return 2.0**-23 if matrix.dtype.to_real().itemsize == 4 else 2.0**-52


def _tolerances(matrix: Tensor, atol: Operand | None, rtol: Operand | None, hermitian: bool) -> tuple[Tensor, Tensor]:
    """The absolute and the relative tolerance of each matrix. Unless either is set, the latter is that of rounding."""
    (check_square if hermitian else check_matrices)(matrix)
    zeros = matrix.new_zeros(matrix.shape[:-2], dtype=float64)
    absolute = zeros + (0 if atol is None else atol)
    if rtol is None:
        rtol = ops.where(absolute > 0, zeros, _epsilon(matrix) * max(matrix.shape[-2:]))
    tolerances = absolute.detach(), (zeros + rtol).detach()
    if any(tolerance.is_complex() or tolerance.shape != zeros.shape for tolerance in tolerances):
        raise RuntimeError(f"expected real tolerances that broadcast to the batch's shape, {list(zeros.shape)}")
    return tolerances


def _significant(sizes: Tensor, atol: Tensor, rtol: Tensor) -> Tensor:
    largest = sizes.amax(-1, True) if sizes.shape[-1] else sizes
    return sizes > ops.maximum(atol.unsqueeze(-1), rtol.unsqueeze(-1) * largest)


@composite(forms="linalg out", autocast="float32", aten=".atol_rtol_float", aten_out=".atol_rtol_float_out")
def linalg_matrix_rank(
    input: Tensor,
    tol: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
) -> Tensor:
    """How many singular values of each matrix are above `atol` (or `tol`), and above `rtol` of the largest."""
    if tol is not None:
        if atol is not None or rtol is not None:
            raise TypeError("expected either tol, or atol and rtol, got both")
        atol, rtol = tol, 0
    tolerances, matrix = _tolerances(input, atol, rtol, hermitian), input.detach()
    sizes = ops.hermitian_eigenvalues(matrix, "L").abs() if hermitian else ops.singular_values(matrix)
    return _significant(sizes, *tolerances).sum(-1)


def _pseudo_inverse_grad(grad: Tensor, matrix: Tensor, result: Tensor) -> Tensor:
    """The derivative at constant rank (Golub and Pereyra, 1973), with no square as large as the longer side."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return _pseudo_inverse_grad(grad.mH, matrix.mH, result.mH).mH
    pull = result.mH @ grad
    beyond_columns = pull.mH - matrix @ result @ pull.mH
    beyond_rows = grad.mH - grad.mH @ result @ matrix
    return (beyond_columns - pull) @ result.mH + result.mH @ result @ beyond_rows


def _inverse_factors(
    matrix: Tensor, atol: Tensor, rtol: Tensor, hermitian: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Two matrices whose product is the pseudo-inverse, the rank, and the singular values or the eigenvalues."""
    if hermitian:
        values, left = ops.hermitian_eigenpairs(matrix, "L")
        right = left.mH
    else:
        left, values, right = ops.thin_svd(matrix)
    counts = _significant(values.abs(), atol, rtol)
    return right.mH * ops.where(counts, 1 / values, 0).unsqueeze(-2), left.mH, counts.sum(-1), values


@primitive(forms="", grads={"matrix": _pseudo_inverse_grad})
def pseudo_inverse(matrix: Tensor, atol: Tensor, rtol: Tensor, hermitian: bool) -> Tensor:
    """The inverse along the directions whose singular values are significant."""
    outer, inner, _, _ = _inverse_factors(matrix, atol, rtol, hermitian)
    return outer @ inner


def _nearest_solution_grads(
    grad: Tensor, matrix: Tensor, sides: Tensor, atol: Tensor, rtol: Tensor, needs: tuple[bool, bool]
) -> tuple[Tensor | None, Tensor]:
    inverse = pseudo_inverse(matrix, atol, rtol, False)
    return _pseudo_inverse_grad(grad @ sides.mH, matrix, inverse) if needs[0] else None, inverse.mH @ grad


@primitive(forms="", returns=("solution", "rank", "values"), grads={("matrix", "sides"): _nearest_solution_grads})
def nearest_solution(matrix: Tensor, sides: Tensor, atol: Tensor, rtol: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pseudo-inverse times `sides`, a factor at a time: once multiplied out, its rounding would spoil the fit."""
    outer, inner, rank, values = _inverse_factors(matrix, atol, rtol, False)
    return outer @ (inner @ sides), rank, values


@composite(
    forms="linalg out", autocast="keep", aten=".atol_rtol_float .atol_rtol_tensor", aten_out=".atol_rtol_float_out"
)
def linalg_pinv(
    input: Tensor,
    rcond: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
) -> Tensor:
    """The Moore-Penrose inverse. Singular values up to `atol`, or `rtol` (or `rcond`) of the largest, count as zero."""
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError("expected either rcond, or atol and rtol, got both")
    return pseudo_inverse(input, *_tolerances(input, atol, rtol if rcond is None else rcond, hermitian), hermitian)


@composite(autocast="float32")
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The older `linalg.pinv`."""
    return linalg_pinv(input, rcond)


@composite(forms="linalg out", returns=("solution", "residuals", "rank", "singular_values"), autocast="float32")
def linalg_lstsq(
    input: Tensor,
    b: Tensor,
    rcond: float | None = None,
    *,
    driver: Literal["gels", "gelsy", "gelsd", "gelss"] | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The smallest `X` that brings `input @ X` nearest to `b`. The `driver` says which other results are not empty."""
    is_vector = b.ndim == 1 or b.shape == input.shape[:-1]
    sides = b.unsqueeze(-1) if is_vector else b
    if input.ndim < 2 or sides.ndim != input.ndim or sides.shape[-2] != input.shape[-2] or input.dtype is not b.dtype:
        raise RuntimeError(
            "expected two tensors of one dtype, with as many rows and dimensions as each other, "
            f"got {input.dtype} of shape {list(input.shape)} and {b.dtype} of shape {list(b.shape)}"
        )
    rows, columns = input.shape[-2:]
    if driver == "gels":  # it drops no singular value that can be told from zero
        rcond = math.ulp(1.0)
    elif rcond is not None and rcond < 0:
        rcond = _epsilon(input)
    matrix, all_sides, restore = in_one_batch(input, sides)
    solution, rank, values = nearest_solution(matrix, all_sides, *_tolerances(matrix, None, rcond, False))
    batch = input.shape[:-2]
    solution, rank, values = restore(solution), rank.view(batch), values.view(*batch, min(rows, columns))
    if driver == "gels":
        check_info(min(rows, columns) - rank, "the driver gels needs full rank, which the matrix lacks by {}")
    residuals = solution.flatten()[:0].abs()
    if rows > columns and driver not in (None, "gelsy") and (rank == columns).all():
        errors = input @ solution - sides
        residuals = (errors * errors.conj()).real.sum(-2)
    return (
        solution.squeeze(-1) if is_vector else solution,
        residuals,
        values.new_empty(0, dtype=int64) if driver == "gels" else rank,
        values if driver in ("gelsd", "gelss") else values.new_empty(0),
    )
