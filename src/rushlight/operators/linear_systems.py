"""Solving linear systems, and Cholesky's factor. What needs pivots or square roots comes from LAPACK."""

from __future__ import annotations

from rushlight.declare import Tensor, broadcast_shapes, composite, ops, output, primitive
from rushlight.operators._host import store_array


class LinAlgError(RuntimeError):
    """A matrix is singular, or is not positive definite, where it has to be."""


def check_square(matrix: Tensor) -> None:
    """Refuses anything but square matrices in single or double precision."""
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise RuntimeError(f"expected a square matrix or a batch of them, got shape {list(matrix.shape)}")
    if not (matrix.is_floating_point() or matrix.is_complex()) or matrix.element_size() < 4:
        raise RuntimeError(f"expected single or double precision, got {matrix.dtype}")


def _system(matrix: Tensor, sides: Tensor, left: bool) -> tuple[Tensor, Tensor]:
    """`A` and `B` of an equation `A X = B`. An equation `X A = B` is transposed."""
    check_square(matrix)
    if sides.ndim < 2 or sides.shape[-2 if left else -1] != matrix.shape[-1] or sides.dtype is not matrix.dtype:
        raise RuntimeError(
            f"expected sides that fit a {matrix.dtype} matrix of shape {list(matrix.shape)}, "
            f"got {sides.dtype} of shape {list(sides.shape)}"
        )
    sides = sides.expand(*broadcast_shapes(matrix.shape[:-2], sides.shape[:-2]), -1, -1)
    return (matrix, sides) if left else (matrix.mT, sides.mT)


def _substitute(matrix: Tensor, sides: Tensor, upper: bool) -> Tensor:
    """Solves for the half of the unknowns that does not depend on the other, and then for the other."""
    size = matrix.shape[-1]
    if size <= 1:
        return sides / matrix.diagonal(0, -2, -1).unsqueeze(-1)
    head, tail = slice(size // 2), slice(size // 2, size)
    first, second = (tail, head) if upper else (head, tail)
    known = _substitute(matrix[..., first, first], sides[..., first, :], upper)
    rest = sides[..., second, :] - matrix[..., second, first] @ known
    halves = [known, _substitute(matrix[..., second, second], rest, upper)]
    return ops.cat(halves[::-1] if upper else halves, -2)


@composite(forms="linalg out", autocast="keep")
def linalg_solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, reading only one triangle of the matrix, and with `unitriangular` taking its diagonal for ones."""
    matrix, sides = _system(input, B, left)
    if unitriangular:
        matrix = matrix.diagonal_scatter(matrix.new_ones(matrix.shape[:-1]), 0, -2, -1)
    solution = _substitute(matrix, sides, upper == left)
    return solution if left else solution.mT


def _solve_grads(grad: Tensor, matrix: Tensor, result: Tensor) -> tuple[Tensor, Tensor]:
    pulled_back = solve_by_lu(matrix.mH, grad)
    return -pulled_back @ result.mH, pulled_back


@primitive(forms="", grads={("matrix", "sides"): _solve_grads})
def solve_by_lu(matrix: Tensor, sides: Tensor) -> Tensor:
    """The solution for sides that have the whole batch's shape."""
    import numpy

    out = output(sides.shape, sides.dtype, sides)
    if out.numel() and not out.is_meta:
        try:
            matrices = matrix.expand(*sides.shape[:-2], -1, -1).numpy(force=True)
            store_array(out, numpy.linalg.solve(matrices, sides.numpy(force=True)))
        except numpy.linalg.LinAlgError:
            raise LinAlgError("the matrix is singular") from None
    return out


@composite(forms="linalg out", autocast="float32")
def linalg_solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` for which `A @ X == B`, or `X @ A == B`. `B` may be a vector, or one for each matrix."""
    if B.ndim == 1 or B.shape == A.shape[:-1]:
        if not left:
            raise RuntimeError("left=False needs matrices as the sides, got vectors")
        return solve_by_lu(*_system(A, B.unsqueeze(-1), True)).squeeze(-1)
    solution = solve_by_lu(*_system(A, B, left))
    return solution if left else solution.mT


@composite(forms="linalg out", autocast="float32")
def linalg_inv(A: Tensor) -> Tensor:
    """The inverse of each matrix."""
    check_square(A)
    return solve_by_lu(A, ops.eye(A.shape[-1], dtype=A.dtype, device=A.device).expand_as(A))


@composite(forms="function method out", autocast="float32")
def inverse(input: Tensor) -> Tensor:
    """The older name of `linalg.inv`."""
    return linalg_inv(input)


def _cholesky_grad(grad: Tensor, result: Tensor) -> Tensor:
    lower = (result.mH @ grad).tril()
    halfway = linalg_solve_triangular(result.mH, (lower + lower.tril(-1).mH) / 2, upper=True)
    return linalg_solve_triangular(result, halfway, upper=False, left=False)


@primitive(forms="", grads={"input": _cholesky_grad})
def cholesky_factor(input: Tensor, strict: bool, from_upper: bool = False) -> Tensor:
    """The lower factor, from one triangle. A matrix that has none raises if `strict`, and otherwise gives NaN."""
    import numpy

    out = output(input.shape, input.dtype, input)
    if out.numel() and not out.is_meta:
        matrices = (input.mH if from_upper else input).numpy(force=True)
        factors = numpy.empty_like(matrices)
        for index in numpy.ndindex(*input.shape[:-2]):
            try:
                factors[index] = numpy.linalg.cholesky(matrices[index])
            except numpy.linalg.LinAlgError:
                factors[index] = numpy.nan
        store_array(out, factors)
        if strict and out.isnan().any():
            raise LinAlgError("the matrix is not positive definite")
    return out


@composite(forms="linalg out", autocast="float32")
def linalg_cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The triangular `L` for which `L @ L.mH` is this positive definite matrix; with `upper`, `L.mH`."""
    check_square(input)
    return cholesky_factor(input, True, True).mH if upper else cholesky_factor(input, True)
