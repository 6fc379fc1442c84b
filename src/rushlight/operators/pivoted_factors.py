"""The LU and LDL factorisations, packed as LAPACK packs them. Making them needs SciPy."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Tensor, broadcast_shapes, composite, int32, int64, ops, primitive
from rushlight.operators._lapack import (
    check_info,
    check_matrices,
    check_square,
    check_system,
    identity,
    no_derivative,
    on_host,
    scipy_routine,
)


def _factored(input: Tensor, routine: str, first_pivot: int, **options: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The packed factors, the pivots counted from 1, and the position of the first zero on the diagonal."""
    count = min(input.shape[-2:])

    def each(numpy: Any, matrices: Any) -> tuple[Any, Any, Any]:
        factor, batch = scipy_routine(routine, matrices), matrices.shape[:-2]
        packed, pivots, info = numpy.empty_like(matrices), numpy.empty((*batch, count)), numpy.zeros(batch)
        for index in numpy.ndindex(batch) if count else ():
            packed[index], pivots[index], info[index] = factor(matrices[index], **options)
        return packed, pivots + 1 - first_pivot, info

    return on_host(each, [input], (input.shape[-2:], input.dtype), ((count,), int32), ((), int32))


@primitive(forms="")
def row_order(pivots: Tensor, rows: int) -> Tensor:
    """Where each row of `L @ U` was in the matrix: what the swaps that `pivots` lists make of `range(rows)`."""
    orders = []
    for swaps in () if pivots.is_meta else pivots.reshape(pivots.shape[:-1].numel(), pivots.shape[-1]).tolist():
        orders.append(order := list(range(rows)))
        for row, pivot in enumerate(swaps):
            if not 1 <= pivot <= rows:
                raise RuntimeError(f"expected pivots from 1 to {rows}, got {pivot}")
            order[row], order[pivot - 1] = order[pivot - 1], order[row]
    shape = (*pivots.shape[:-1], rows)
    return pivots.new_tensor(orders, dtype=int64).view(shape) if orders else pivots.new_empty(shape, dtype=int64)


def _reordered(matrix: Tensor, order: Tensor) -> Tensor:
    batch = broadcast_shapes(matrix.shape[:-2], order.shape[:-1])
    matrix = matrix.expand(*batch, -1, -1)
    return matrix.gather(-2, order.unsqueeze(-1).expand_as(matrix))


def _lu_grad(grad: Tensor, packed: Tensor, pivots: Tensor) -> Tensor:
    """The leading square's derivative. What lies beside or below it depends on that through one triangle."""
    rows, count = packed.shape[-2], pivots.shape[-1]
    square = packed[..., :count, :count]

    def undo_lower(pull: Tensor) -> Tensor:
        return ops.substitution(square.mH, pull, True, True)

    def undo_upper(pull: Tensor) -> Tensor:
        return ops.substitution(square, pull.mH, True, False).mH

    beside, below = undo_lower(grad[..., :count, count:]), undo_upper(grad[..., count:, :count])
    on_lower = grad[..., :count, :count] - beside @ packed[..., :count, count:].mH
    on_upper = grad[..., :count, :count] - packed[..., count:, :count].mH @ below
    lower = square.tril(-1) + identity(square, count)
    leading = undo_upper(undo_lower((lower.mH @ on_lower).tril(-1) + (on_upper @ square.triu().mH).triu()))
    whole = ops.cat([leading, below], -2) if rows > count else ops.cat([leading, beside], -1)
    return _reordered(whole, row_order(pivots, rows).argsort(-1))


@primitive(forms="", returns=("packed", "pivots", "info"), grads={"input": _lu_grad})
def lu_factors(input: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gaussian elimination with swaps of rows."""
    return _factored(input, "getrf", 0)


@composite(forms="linalg out", returns=("LU", "pivots", "info"), autocast="keep")
def linalg_lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """`lu_factor`, and for each matrix the position of the first zero on the diagonal of `U`, from 1, or zero."""
    check_matrices(A)
    if not pivot:
        raise RuntimeError("LAPACK has no LU factorisation without pivoting")
    packed, pivots, info = lu_factors(A)
    if check_errors:
        check_info(info, "the matrix is singular: its pivot {} is zero. lu_factor_ex and lu accept that")
    return packed, pivots, info


@composite(forms="linalg out", returns=("LU", "pivots"), autocast="keep")
def linalg_lu_factor(A: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor]:
    """`L` and `U` of `A = P @ L @ U` in one matrix, and the row, counted from 1, that each row was swapped with."""
    return linalg_lu_factor_ex(A, pivot=pivot, check_errors=True)[:2]


@composite(forms="function out", autocast="float32", namespace="rushlight")
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """The older `linalg.lu_factor_ex`."""
    results = linalg_lu_factor_ex(A, pivot=pivot)
    return results if get_infos else results[:2]


@composite(name="lu.method", forms="method", namespace="rushlight")
def lu_method(input: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """The same, in a tuple without names."""
    return tuple(lu(input, pivot, get_infos))


def _check_pivots(packed: Tensor, pivots: Tensor, dtypes: tuple[Any, ...] = (int32,)) -> None:
    shape = (*packed.shape[:-2], min(packed.shape[-2:]))
    if pivots.dtype not in dtypes or pivots.shape != shape:
        raise RuntimeError(f"expected int32 pivots of shape {list(shape)}, got {pivots.dtype} {list(pivots.shape)}")


@composite(forms="function out", returns=("P", "L", "U"), autocast="keep")
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """The three matrices that `linalg.lu_factor` packs. Those that are not asked for are empty."""
    if LU_data.ndim < 2:
        raise RuntimeError(f"expected a matrix or a batch of them, got shape {list(LU_data.shape)}")
    rows, count = LU_data.shape[-2], min(LU_data.shape[-2:])
    permutation, lower, upper = (LU_data.new_empty(0) for _ in range(3))
    if unpack_pivots:
        _check_pivots(LU_data, LU_pivots)
        permutation = _reordered(identity(LU_data, rows), row_order(LU_pivots, rows).argsort(-1))
    if unpack_data:
        lower, upper = LU_data[..., :count].tril(-1) + identity(LU_data, rows, count), LU_data[..., :count, :].triu()
    return permutation, lower, upper


@composite(forms="linalg out", returns=("P", "L", "U"), autocast="keep")
def linalg_lu(A: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """The permutation, the lower triangle with ones on its diagonal, and the upper triangle of `A = P @ L @ U`."""
    return lu_unpack(*linalg_lu_factor_ex(A, pivot=pivot)[:2])


@composite(forms="linalg out", autocast="keep")
def linalg_lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    """`solve`, given the results of `lu_factor`. With `adjoint`, for the conjugate transpose of that matrix."""
    check_system(LU, B, left)
    _check_pivots(LU, pivots)
    solve, order = ops.linalg_solve_triangular, row_order(pivots, LU.shape[-1])
    sides = B if left else B.mH
    if adjoint == left:
        halfway = solve(LU.mH, sides, upper=False)
        solution = _reordered(solve(LU.mH, halfway, upper=True, unitriangular=True), order.argsort(-1))
    else:
        solution = solve(LU, solve(LU, _reordered(sides, order), upper=False, unitriangular=True), upper=True)
    return solution if left else solution.mH.resolve_conj().contiguous()


@composite(forms="function method out", autocast="float32")
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """The older `linalg.lu_solve`, which takes the sides first."""
    return linalg_lu_solve(LU_data, LU_pivots, input)


def _symmetry(matrix: Tensor, hermitian: bool) -> str:
    return "he" if hermitian and matrix.is_complex() else "sy"


@primitive(forms="", returns=("packed", "pivots", "info"), grads={"input": no_derivative})
def ldl_factors(input: Tensor, hermitian: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The factorisation of Bunch and Kaufman, from the lower triangle."""
    check_square(input)  # or LAPACK would write out of bounds
    block = 64  # LAPACK works on as many columns at once as its workspace holds
    return _factored(input.tril(), _symmetry(input, hermitian) + "trf", 1, lower=1, lwork=block * input.shape[-1])


@composite(forms="linalg out", returns=("LD", "pivots", "info"), autocast="keep")
def linalg_ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """`ldl_factor`, and for each matrix the position of the first zero on the diagonal of `D`, from 1, or zero."""
    check_square(input)
    packed, pivots, info = ldl_factors(input, hermitian)
    if check_errors:
        check_info(info, "the matrix is singular: its pivot {} is zero")
    return packed, pivots, info


@composite(forms="linalg out", returns=("LD", "pivots"), autocast="keep")
def linalg_ldl_factor(input: Tensor, *, hermitian: bool = False) -> tuple[Tensor, Tensor]:
    """The packed factors of a symmetric or Hermitian matrix, which need not be definite, for `ldl_solve`."""
    return linalg_ldl_factor_ex(input, hermitian=hermitian, check_errors=True)[:2]


def _check_blocks(pivots: list[int]) -> None:
    """LAPACK trusts that each pivot is a row, and that the negative ones, which mark blocks of two, come in pairs."""
    rest = iter(pivots)
    for pivot in rest:
        if not 1 <= abs(pivot) <= len(pivots) or (pivot < 0 and next(rest, 0) != pivot):
            raise RuntimeError(f"expected pivots as ldl_factor gives them for {len(pivots)} rows, got {pivot}")


@primitive(forms="", grads={"packed": no_derivative, "sides": no_derivative})
def ldl_solution(packed: Tensor, pivots: Tensor, sides: Tensor, hermitian: bool) -> Tensor:
    """The solution for the matrix that has these factors."""
    check_system(packed, sides)  # LAPACK trusts the shapes too
    _check_pivots(packed, pivots, (int32, int64))

    def each(numpy: Any, factors: Any, swaps: Any, columns: Any) -> Any:
        solve, solution = scipy_routine(_symmetry(packed, hermitian) + "trs", factors), numpy.empty_like(columns)
        for index in numpy.ndindex(factors.shape[:-2]):
            _check_blocks(swaps[index].tolist())
            solution[index] = solve(factors[index], swaps[index], columns[index], lower=1)[0]
        return solution

    return on_host(each, (packed, pivots, sides), (sides.shape[-2:], sides.dtype))


@composite(forms="linalg out", autocast="keep")
def linalg_ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """`solve`, given the results of `ldl_factor`."""
    check_system(LD, B)
    _check_pivots(LD, pivots, (int32, int64))
    batch = broadcast_shapes(LD.shape[:-2], B.shape[:-2])
    return ldl_solution(LD.expand(*batch, -1, -1), pivots.expand(*batch, -1), B.expand(*batch, -1, -1), hermitian)
