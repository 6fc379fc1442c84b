"""The pseudo-inverse and least squares, by way of singular values."""

from __future__ import annotations

from typing import Literal

from rushlight.declare import Operand, Tensor, composite, int64, ops


def _pseudo_inverse(matrix: Tensor, atol: Operand | None, rtol: Operand | None) -> tuple[Tensor, Tensor, Tensor]:
    """The pseudo-inverse, the singular values, and which of those count."""
    if matrix.ndim < 2 or not (matrix.is_floating_point() or matrix.is_complex()) or matrix.dtype.itemsize < 4:
        raise RuntimeError(
            f"expected matrices in single or double precision, got {matrix.dtype} of shape {list(matrix.shape)}"
        )
    left, values, right = ops.thin_svd(matrix)
    sizes = values.detach()
    absolute = sizes.new_zeros(()) + (0 if atol is None else atol)
    if rtol is None:
        epsilon = 2.0**-23 if sizes.dtype.itemsize == 4 else 2.0**-52
        rtol = (absolute <= 0) * (epsilon * max(matrix.shape[-2:]))
    relative = sizes.new_zeros(()) + rtol
    counts = sizes > ops.maximum(absolute.unsqueeze(-1), relative.unsqueeze(-1) * sizes[..., :1])
    inverted = counts / ops.where(counts, values, 1)
    return (right.mH * inverted.unsqueeze(-2)) @ left.mH, values, counts


@composite(forms="linalg out", aten=".atol_rtol_float .atol_rtol_tensor", aten_out=".atol_rtol_float_out")
def linalg_pinv(
    A: Tensor,
    rcond: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
) -> Tensor:
    """The Moore-Penrose inverse. Singular values up to `atol`, or `rtol` (or `rcond`) of the largest, count as zero."""
    if rcond is not None and (atol is not None or rtol is not None):
        raise TypeError("expected either rcond, or atol and rtol, got both")
    matrix = A.tril() + A.tril(-1).mH if hermitian else A
    return _pseudo_inverse(matrix, atol, rtol if rcond is None else rcond)[0]


@composite(forms="linalg out", returns=("solution", "residuals", "rank", "singular_values"), autocast="float32")
def linalg_lstsq(
    A: Tensor,
    B: Tensor,
    rcond: float | None = None,
    *,
    driver: Literal["gels", "gelsy", "gelsd", "gelss"] | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The smallest `X` that brings `A @ X` nearest to `B`. The `driver` says which other results are not empty."""
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    sides = B.unsqueeze(-1) if is_vector else B
    if A.ndim < 2 or sides.ndim != A.ndim or sides.shape[-2] != A.shape[-2] or A.dtype is not B.dtype:
        raise RuntimeError(
            "expected two tensors of one dtype, with as many rows and dimensions as each other, "
            f"got {A.dtype} of shape {list(A.shape)} and {B.dtype} of shape {list(B.shape)}"
        )
    inverse, values, counts = _pseudo_inverse(A, None, rcond)
    solution = inverse @ sides
    rows, columns = A.shape[-2:]
    if driver == "gels" and not counts.all():
        raise RuntimeError("the driver gels needs matrices of full rank")
    has_residuals = rows > columns and driver not in (None, "gelsy") and counts.all()
    return (
        solution.squeeze(-1) if is_vector else solution,
        (A @ solution - sides).abs().square().sum(-2) if has_residuals else solution.flatten()[:0].abs(),
        values.new_empty(0, dtype=int64) if driver == "gels" else counts.sum(-1),
        values.detach() if driver in ("gelsd", "gelss") else values.new_empty(0),
    )
