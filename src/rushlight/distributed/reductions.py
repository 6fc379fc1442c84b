"""The ways of combining the ranks' tensors, in MPI's terms."""

from __future__ import annotations

import enum
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributed import mpi
from rushlight.distributed.buffers import Buffer, pieces


class ReduceOp(enum.Enum):
    """How to combine the elements that the ranks have at one position."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR = range(8)


reduce_op = ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]
_BITWISE = (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)
_MPI_NAMES = {"AVG": "SUM", "PRODUCT": "PROD"}
_MPI_NAMES_FOR_BOOL = {"SUM": "MAX", "PRODUCT": "MIN"}


class Reduction:
    """One tensor's part in a reduction. Floats narrower than 32 bits are combined in float32, and rounded once."""

    def __init__(self, name: str, tensor: Tensor, op: ReduceOp, in_place: bool) -> None:
        if not isinstance(op, ReduceOp):
            raise TypeError(f"{name}(): op must be a ReduceOp, got {op!r}")
        dtype = tensor.dtype
        inexact = dtype.is_floating_point or dtype.is_complex
        if dtype.is_complex and op not in (ReduceOp.SUM, ReduceOp.AVG):
            raise ValueError(f"{name}(): {op} is not defined for complex tensors")
        if op in _BITWISE if inexact else op is ReduceOp.AVG:
            raise RuntimeError(f"{name}(): {op} is not defined for {dtype}")
        widened = dtype.is_floating_point and dtype.itemsize < 4
        self._tensor, self._op = tensor.data, op
        source = self._tensor.float() if widened else tensor
        self._buffer = Buffer(source, writes=in_place, private=not (in_place or widened))

    def arguments(self) -> tuple[list[list[Any]], Any]:
        """The pieces to reduce in place, each with its type, and the operation."""
        library, dtype = mpi.library(), self._buffer.host.dtype
        if dtype.is_floating_point or dtype.is_complex:
            kind = library.FLOAT if dtype.to_real() is rushlight.float32 else library.DOUBLE
        else:
            kind = getattr(library, f"{'' if dtype.is_signed else 'U'}INT{8 * dtype.itemsize}_T")
        names = _MPI_NAMES_FOR_BOOL if dtype is rushlight.bool else _MPI_NAMES
        operation = getattr(library, names.get(self._op.name, self._op.name))
        return [[piece, kind] for piece in pieces(self._buffer.bytes)], operation

    def store(self, ranks: int, destination: Tensor | None = None) -> None:
        """Puts the result in `destination`, or in the tensor that it came from."""
        result, target = self._buffer.host, self._tensor if destination is None else destination.data
        if self._op is ReduceOp.AVG:
            result.div_(ranks)
        if result.data_ptr() != target.data_ptr() or result.device != target.device:
            target.copy_(result.view(target.shape))
