"""What the linear algebra shares: checks, the way to LAPACK and back, and the broadcasting of equations.

Its primitives are internal, and all their tensors have one batch shape. The public composites check and broadcast.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import all_samples
from rushlight.declare import DType, Tensor, broadcast_shapes, ops, output
from rushlight.declare.errors import LinAlgError
from rushlight.operators._host import fill_by_numpy


def check_matrices(matrix: Tensor) -> None:
    """Refuses anything but matrices in single or double precision."""
    if matrix.ndim < 2:
        raise RuntimeError(f"expected a matrix or a batch of them, got shape {list(matrix.shape)}")
    if matrix.dtype.name not in ("float32", "float64", "complex64", "complex128"):
        raise RuntimeError(f"expected single or double precision, got {matrix.dtype}")


def check_square(matrix: Tensor) -> None:
    """As `check_matrices`, and they must be square."""
    check_matrices(matrix)
    if matrix.shape[-1] != matrix.shape[-2]:
        raise RuntimeError(f"expected a square matrix or a batch of them, got shape {list(matrix.shape)}")


def check_system(matrix: Tensor, sides: Tensor, left: bool = True) -> None:
    """Refuses what is no equation `matrix @ X == sides`, or without `left` `X @ matrix == sides`."""
    check_square(matrix)
    if sides.ndim < 2 or sides.shape[-2 if left else -1] != matrix.shape[-1] or sides.dtype is not matrix.dtype:
        raise RuntimeError(
            f"expected sides that fit a {matrix.dtype} matrix of shape {list(matrix.shape)}, "
            f"got {sides.dtype} of shape {list(sides.shape)}"
        )
    if sides.device != matrix.device:
        raise RuntimeError(f"expected all tensors to be on the same device, got {matrix.device} and {sides.device}")


def check_info(info: Tensor, problem: str) -> None:
    """Raises for the first matrix whose `info` is not zero. That number fills the braces of `problem`."""
    info = all_samples(info)
    if not info.is_meta and (info.any() if info.ndim else info):
        position = int(info.flatten().nonzero()[0])
        where = f"(batch element {position}) " if info.ndim else ""
        raise LinAlgError(where + problem.format(int(info.flatten()[position])))


def on_host(routine: Callable[..., Any], inputs: Sequence[Tensor], *results: tuple[Sequence[int], DType]) -> Any:
    """Tensors from `routine(numpy, *arrays)`. Each result is given as its shape after the batch's, and its dtype."""
    first = inputs[0]
    batch = first.shape[:-2]
    outs = tuple([output((*batch, *shape), dtype, first) for shape, dtype in results])
    try:
        fill_by_numpy("LAPACK", outs, routine, inputs)
    except ValueError as error:
        import numpy

        if not isinstance(error, numpy.linalg.LinAlgError):
            raise
        raise LinAlgError(f"LAPACK failed on this matrix: {error}") from None
    return outs if len(outs) > 1 else outs[0]


def scipy_routine(name: str, array: Any) -> Any:
    """The LAPACK routine of that name for the dtype of `array`, for those that NumPy does not offer."""
    try:
        from scipy.linalg import get_lapack_funcs  # type: ignore[import-untyped,unused-ignore]
    except ImportError as error:
        raise ImportError(
            f"LU and LDL factorisations need LAPACK's {name} from SciPy: pip install 'rushlight[scipy]'"
        ) from error
    return get_lapack_funcs(name, dtype=array.dtype)


def in_one_batch(matrix: Tensor, sides: Tensor) -> tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]:
    """An equation whose operands have one batch shape, and a function that puts its solution in the broadcast shape.

    Sides that share a matrix become further columns, so that it is neither copied nor factored again.
    """
    if matrix.shape[:-2] == sides.shape[:-2]:
        return matrix, sides, Tensor.contiguous
    batch = broadcast_shapes(matrix.shape[:-2], sides.shape[:-2])
    own = (1,) * (len(batch) + 2 - matrix.ndim) + tuple(matrix.shape[:-2])
    shared = [dim for dim, size in enumerate(own) if size == 1]
    ends, kept = list(range(-len(shared), 0)), [size for size in own if size != 1]
    moved = sides.expand(*batch, -1, -1).movedim(shared, ends)
    solved_shape = (*kept, matrix.shape[-1], *moved.shape[len(kept) + 1 :])
    return (
        matrix.reshape(*kept, *matrix.shape[-2:]),
        moved.flatten(len(kept) + 1),
        lambda solution: solution.reshape(solved_shape).movedim(ends, shared).contiguous(),
    )


def identity(like: Tensor, rows: int, columns: int | None = None) -> Tensor:
    """One matrix with ones on its diagonal, with the dtype and device of `like`."""
    return ops.eye(rows, rows if columns is None else columns, dtype=like.dtype, device=like.device)


def per_matrix(numbers: Tensor) -> Tensor:
    """A number for each matrix, shaped to broadcast over its elements."""
    return numbers[..., None, None]


def quotient(pull: Tensor, gap: Tensor) -> Tensor:
    """`pull / gap`, but zero where both are: equal or vanishing values do no harm to a loss that does not care."""
    return pull / ops.where((gap == 0) & (pull == 0), 1, gap)


def no_derivative(grad: Tensor) -> Tensor:
    """For a packed factorisation that has none, which must not pass for a constant."""
    raise NotImplementedError("geqrf, ldl_factor and ldl_solve have no derivative; use linalg.qr or linalg.solve")
