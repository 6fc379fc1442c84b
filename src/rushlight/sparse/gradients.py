"""Sparse gradients of strided tensors that were read only in part. Indices are copied, since callers reuse theirs."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.declare import Tensor, ops
from rushlight.sparse.layouts import from_axes


def of_rows(grad: Tensor, indices: Tensor, shape: Sequence[int], padding_idx: int) -> Tensor:
    """The gradient of a table, from that of the rows that were looked up."""
    rows, values = indices.flatten().long(), grad.reshape(indices.numel(), shape[1])
    if padding_idx >= 0:
        used = (rows != padding_idx).nonzero().view(-1)
        rows, values = rows.index_select(0, used), values.index_select(0, used)
    return from_axes(shape[:1], [rows], values.contiguous())


def of_elements(grad: Tensor, index: Tensor, shape: Sequence[int], dim: int) -> Tensor:
    """The gradient of the input of `gather`."""
    index = index if index.ndim else index.unsqueeze(0)
    grid = list(ops.meshgrid([ops.arange(size, device=index.device) for size in index.shape], indexing="ij"))
    grid[dim] = index.long()
    return from_axes(shape, [axis.flatten() for axis in grid[: len(shape)]], grad.flatten().contiguous())
