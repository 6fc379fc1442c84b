"""Solving linear systems, and inverting."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight.declare import Ints, Tensor, composite, int32, kernels, ops, output, primitive
from rushlight.operators._lapack import check_info, check_square, check_system, in_one_batch, on_host

# Up to this size a triangle goes to the kernel; beyond it, matrix products are faster.
_KERNEL_SIZE = 32
_SINGULAR = "the matrix is singular: its pivot {} is zero"


def _by_halves(matrix: Tensor, sides: Tensor, upper: bool, limit: int, solve: Callable[..., Tensor]) -> Tensor:
    """Solves for the half of the unknowns that does not depend on the other, and then for the other."""
    size = matrix.shape[-1]
    if size <= limit:
        return solve(matrix, sides)
    head, tail = slice(size // 2), slice(size // 2, size)
    first, second = (tail, head) if upper else (head, tail)
    known = _by_halves(matrix[..., first, first], sides[..., first, :], upper, limit, solve)
    rest = sides[..., second, :] - matrix[..., second, first] @ known
    halves = [known, _by_halves(matrix[..., second, second], rest, upper, limit, solve)]
    return ops.cat(halves[::-1] if upper else halves, -2)


def _plain_substitution(matrix: Tensor, sides: Tensor, upper: bool, unit: bool) -> Tensor:
    return _by_halves(
        matrix, sides, upper, 1, lambda pivot, row: row.clone() if unit or not row.numel() else row / pivot
    )


def _substitution_grads(
    grad: Tensor, matrix: Tensor, result: Tensor, upper: bool, unit: bool, needs: tuple[bool, bool]
) -> tuple[Tensor | None, Tensor]:
    pulled_back = ops.substitution(matrix.mH, grad, not upper, unit)
    if not needs[0]:
        return None, pulled_back
    whole = -pulled_back @ result.mH
    return whole.triu(int(unit)) if upper else whole.tril(-unit), pulled_back


@primitive(forms="", grads={("matrix", "sides"): _substitution_grads}, decomposition=_plain_substitution)
def substitution(matrix: Tensor, sides: Tensor, upper: bool, unit: bool) -> Tensor:
    """The solution for one triangle of `matrix`, whose diagonal is taken for ones if `unit`."""

    def by_kernel(triangle: Tensor, rows: Tensor) -> Tensor:
        out = output(rows.shape, rows.dtype, rows).copy_(rows)
        kernels.substitute(out, triangle.resolve_conj(), upper, unit)
        return out

    return _by_halves(matrix, sides, upper, _KERNEL_SIZE, by_kernel)


@composite(forms="linalg out", autocast="keep")
def linalg_solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, reading only one triangle of the matrix, and with `unitriangular` taking its diagonal for ones."""
    check_system(input, B, left)
    matrix, sides, restore = in_one_batch(input, B) if left else in_one_batch(input.mT, B.mT)
    solution = restore(ops.substitution(matrix, sides, upper == left, unitriangular))
    return solution if left else solution.mT.contiguous()


@composite(forms="function method out", returns=("solution", "cloned_coefficient"), autocast="float32", aten_out=".X")
def triangular_solve(
    input: Tensor, A: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    """The older `linalg.solve_triangular`, which takes the sides first and also returns a copy of the matrix."""
    check_system(A, input)
    solution = linalg_solve_triangular(
        A.mT if transpose else A, input, upper=upper != transpose, unitriangular=unitriangular
    )
    return solution, A.expand(*solution.shape[:-2], -1, -1).clone()


def _solve_each(numpy: Any, matrices: Any, *sides: Any) -> tuple[Any, Any]:
    """Without sides, the inverses."""
    solve = numpy.linalg.solve if sides else numpy.linalg.inv
    try:
        return solve(matrices, *sides), 0
    except numpy.linalg.LinAlgError:
        singular = numpy.linalg.slogdet(matrices)[0] == 0
    spoilt = singular[..., None, None]
    solution = solve(numpy.where(spoilt, numpy.eye(matrices.shape[-1]), matrices), *sides)
    # NumPy keeps the position of the zero pivot to itself. It is the first column in the span of those before it.
    distances = abs(numpy.linalg.qr(matrices, "r").diagonal(0, -2, -1))
    rounding = distances.max(-1, keepdims=True) * matrices.shape[-1] * math.ulp(1.0)
    return numpy.where(spoilt, math.nan, solution), singular * (numpy.maximum(distances, rounding).argmin(-1) + 1)


def _elimination_grads(
    grad: Tensor, matrix: Tensor, solution: Tensor, needs: tuple[bool, bool]
) -> tuple[Tensor | None, Tensor]:
    pulled_back = elimination(matrix.mH, grad)[0]
    return -pulled_back @ solution.mH if needs[0] else None, pulled_back


@primitive(forms="", returns=("solution", "info"), grads={("matrix", "sides"): _elimination_grads})
def elimination(matrix: Tensor, sides: Tensor) -> tuple[Tensor, Tensor]:
    """The solution, which is NaN for a singular matrix, and the position of that one's first zero pivot, from 1."""
    return on_host(_solve_each, (matrix, sides), (sides.shape[-2:], sides.dtype), ((), int32))


@composite(forms="linalg out", returns=("result", "info"), autocast="keep")
def linalg_solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    """`solve`, and for each matrix a code that is positive if it is singular. Only `check_errors` makes that raise."""
    is_vector = B.ndim == 1 or B.shape == A.shape[:-1]
    if is_vector and not left:
        raise RuntimeError("left=False needs matrices as the sides, got vectors")
    columns = B.unsqueeze(-1) if is_vector else B
    check_system(A, columns, left)
    matrix, sides, restore = in_one_batch(A, columns) if left else in_one_batch(A.mT, columns.mT)
    solution, info = elimination(matrix, sides)
    solution, info = restore(solution), info.view(A.shape[:-2])
    if check_errors:
        check_info(info, _SINGULAR)
    return solution.squeeze(-1) if is_vector else solution if left else solution.mT.contiguous(), info


@composite(forms="linalg out", autocast="float32")
def linalg_solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` for which `A @ X == B`, or `X @ A == B`. `B` may be a vector, or one for each matrix."""
    return linalg_solve_ex(A, B, left=left, check_errors=True)[0]


@primitive(
    forms="", returns=("inverse", "info"), grads={"matrix": lambda grad, inverse: -inverse.mH @ grad @ inverse.mH}
)
def inversion(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """`elimination` for the identity, with a derivative that needs no second one."""
    return on_host(_solve_each, [matrix], (matrix.shape[-2:], matrix.dtype), ((), int32))


@composite(forms="linalg out", returns=("inverse", "info"), autocast="float32", aten_out=".inverse")
def linalg_inv_ex(A: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    """`inv`, and for each matrix a code that is positive if it is singular. Only `check_errors` makes that raise."""
    check_square(A)
    inverted, info = inversion(A)
    if check_errors:
        check_info(info, _SINGULAR)
    return inverted, info


@composite(forms="linalg out", autocast="float32")
def linalg_inv(A: Tensor) -> Tensor:
    """The inverse of each matrix."""
    return linalg_inv_ex(A, check_errors=True)[0]


@composite(forms="function method out", autocast="float32")
def inverse(input: Tensor) -> Tensor:
    """The older name of `linalg.inv`."""
    return linalg_inv(input)


def _as_square(tensor: Tensor, split: int) -> Tensor:
    """The matrix whose rows are the first `split` dimensions."""
    rows, columns = math.prod(tensor.shape[:split]), math.prod(tensor.shape[split:])
    if rows != columns:
        raise RuntimeError(
            f"expected as many elements in the first {split} dimensions as in the rest, got shape {list(tensor.shape)}"
        )
    return tensor.reshape(rows, columns)


@composite(forms="linalg out", autocast="float32")
def linalg_tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """The inverse under `tensordot` over `ind` dimensions."""
    if ind <= 0:
        raise RuntimeError(f"expected a positive ind, got {ind}")
    return linalg_inv(_as_square(input, ind)).reshape(input.shape[ind:] + input.shape[:ind])


@composite(forms="linalg out", autocast="float32")
def linalg_tensorsolve(input: Tensor, other: Tensor, dims: Ints | None = None) -> Tensor:
    """The `X` for which `tensordot(input, X, X.ndim) == other`, once `dims` of `input` have been moved to its end."""
    tensor = input.movedim(dims, tuple(range(-len(dims), 0))) if dims else input
    return linalg_solve(_as_square(tensor, other.ndim), other.flatten()).reshape(tensor.shape[other.ndim :])
