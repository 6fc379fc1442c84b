"""The methods of Tensor that concern sparse layouts. Until this is loaded, `tensors/layouts.py` stands in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.declare import Layout, Tensor, extend, ops, strided
from rushlight.extending.layouts import named, overwrite
from rushlight.sparse import arithmetic, construction, conversion, products
from rushlight.sparse.layouts import (
    definition,
    dense_dims,
    is_sparse,
    pattern_of,
    put_together,
    sparse_coo,
    sparse_csc,
    sparse_csr,
    taken_apart,
)
from rushlight.sparse.patterns import Coordinates
from rushlight.tensors.layouts import parts_of


def _require(tensor: Tensor, layout: Layout, method: str) -> None:
    if tensor.layout is not layout:
        raise RuntimeError(f"{method}(): expected the layout {layout}, got {tensor.layout}")


def _require_coalesced(tensor: Tensor, method: str) -> None:
    if tensor.is_sparse and not pattern_of(tensor).coalesced:
        raise RuntimeError(f"cannot get {method} on an uncoalesced tensor, please call .coalesce() first")


def _part(tensor: Tensor, layout: Layout, name: str) -> Tensor:
    _require(tensor, layout, name)
    return pattern_of(tensor)[name].detach()


def _emptied(tensor: Tensor, size: Sequence[int], sparse_dim: int, dense_dim: int, method: str) -> Tensor:
    _require(tensor, sparse_coo, method)
    if tensor.requires_grad:
        raise RuntimeError(f"{method}(): a tensor that requires gradients cannot be resized")
    if min(sparse_dim, dense_dim) < 0 or sparse_dim + dense_dim != len(size):
        raise RuntimeError(f"{method}(): expected {len(size)} dimensions in all, got {sparse_dim} and {dense_dim}")
    return construction.empty(sparse_coo, size, tensor.dtype, tensor.device, dense_dim)


@extend(Tensor)
class _SparseMethods:
    def to_sparse(
        self: Any,
        sparse_dim: int | None = None,
        *,
        layout: Layout | None = None,
        blocksize: Sequence[int] | None = None,
        dense_dim: int | None = None,
    ) -> Tensor:
        """The tensor in a sparse layout, COO by default. Its last `dense_dim` dimensions are stored whole."""
        if layout is self.layout is strided:
            return self
        layout = definition(layout or sparse_coo).layout
        if blocksize is not None:
            raise RuntimeError(f"to_sparse(): the layout {layout} has no blocks, got the blocksize {blocksize}")
        return conversion.to_sparse(self, layout, sparse_dim, dense_dim)

    def to_sparse_coo(self: Any) -> Tensor:
        """The tensor as coordinates and values."""
        return self.to_sparse()

    def to_sparse_csr(self: Any, dense_dim: int | None = None) -> Tensor:
        """The tensor in compressed rows."""
        return self.to_sparse(layout=sparse_csr, dense_dim=dense_dim)

    def to_sparse_csc(self: Any, dense_dim: int | None = None) -> Tensor:
        """The tensor in compressed columns."""
        return self.to_sparse(layout=sparse_csc, dense_dim=dense_dim)

    def coalesce(self: Any) -> Tensor:
        """A COO tensor with its indices in order, and the values that shared a place added up."""
        _require(self, sparse_coo, "coalesce")
        return conversion.coalesce(self)

    def is_coalesced(self: Any) -> bool:
        """Whether the indices of a COO tensor are known to be in order and distinct."""
        _require(self, sparse_coo, "is_coalesced")
        return pattern_of(self).coalesced

    def _coalesced_(self: Any, coalesced: bool) -> Tensor:
        """Sets what `is_coalesced` answers."""
        _require(self, sparse_coo, "_coalesced_")
        values, pattern = parts_of(self)[0], pattern_of(self)
        self.untyped_storage()._payload = values, Coordinates(pattern.sizes, pattern.indices, coalesced)
        return self

    def indices(self: Any) -> Tensor:
        """The indices of a coalesced COO tensor, a column for each value."""
        _require_coalesced(self, "indices")
        return _part(self, sparse_coo, "indices")

    def _indices(self: Any) -> Tensor:
        """The indices of any COO tensor."""
        return _part(self, sparse_coo, "indices")

    def values(self: Any) -> Tensor:
        """The stored values, shared with the tensor, to which their gradient flows. A COO tensor must be coalesced."""
        _require_coalesced(self, "values")
        return named(definition(self.layout).values(self), "ValuesBackward0")

    def _values(self: Any) -> Tensor:
        """The stored values, without history."""
        definition(self.layout)
        return parts_of(self)[0].detach()

    def _nnz(self: Any) -> int:
        """The number of stored values; in a batch, of one matrix."""
        return pattern_of(self).nnz

    def crow_indices(self: Any) -> Tensor:
        """Where each row of a CSR tensor starts among the values, and where the last one ends."""
        return _part(self, sparse_csr, "crow_indices")

    def col_indices(self: Any) -> Tensor:
        """The column of each value of a CSR tensor."""
        return _part(self, sparse_csr, "col_indices")

    def ccol_indices(self: Any) -> Tensor:
        """Where each column of a CSC tensor starts among the values, and where the last one ends."""
        return _part(self, sparse_csc, "ccol_indices")

    def row_indices(self: Any) -> Tensor:
        """The row of each value of a CSC tensor."""
        return _part(self, sparse_csc, "row_indices")

    def sparse_dim(self: Any) -> int:
        """The number of dimensions that the indices address, not counting those of a batch."""
        return len(pattern_of(self).sizes) - pattern_of(self).batch_dims if is_sparse(self) else 0

    def dense_dim(self: Any) -> int:
        """The number of last dimensions that are stored whole."""
        return dense_dims(self) if is_sparse(self) else self.ndim

    def sparse_resize_and_clear_(self: Any, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
        """Gives a COO tensor another shape, and no values."""
        return overwrite(self, _emptied(self, size, sparse_dim, dense_dim, "sparse_resize_and_clear_"))

    def sparse_resize_(self: Any, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
        """Gives a COO tensor another shape. One that stores values can only grow, and keeps its kinds of dimension."""
        resized = _emptied(self, size, sparse_dim, dense_dim, "sparse_resize_")
        pattern, stored = taken_apart(self)
        if pattern.count:
            alike = (sparse_dim, len(size)) == (len(pattern.sizes), self.ndim)
            if not alike or any(new < old for new, old in zip(size, self.shape, strict=True)):
                raise RuntimeError(f"sparse_resize_(): the shape {list(self.shape)} cannot grow into {list(size)}")
            grown = ops.zeros(pattern.count, *size[sparse_dim:], dtype=self.dtype, device=self.device)
            grown[tuple(map(slice, stored.shape))] = stored
            resized = put_together(Coordinates(size[:sparse_dim], pattern.indices, pattern.coalesced), grown)
        return overwrite(self, resized)

    def resize_as_sparse_(self: Any, the_template: Tensor) -> Tensor:
        """`sparse_resize_`, to the shape and the kinds of dimension of another tensor."""
        return self.sparse_resize_(the_template.shape, the_template.sparse_dim(), the_template.dense_dim())

    def sparse_mask(self: Any, mask: Tensor) -> Tensor:
        """The elements at the places that the sparse tensor `mask` stores, in its layout."""
        return arithmetic.sparse_mask(self, mask)

    def smm(self: Any, mat2: Tensor) -> Tensor:
        """This sparse matrix times a strided one, as a COO matrix."""
        return products.smm(self, mat2)

    def sspaddmm(self: Any, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
        """`beta * self + alpha * mat1.smm(mat2)`."""
        return products.sspaddmm(self, mat1, mat2, beta=beta, alpha=alpha)
