"""Where a sparse tensor's values lie: its index tensors, and what is worked out from them once and kept."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from rushlight import _core
from rushlight.declare import Tensor, int32, int64, ops
from rushlight.operators.sparse_parts import Grouping, Remembered, rows_of

Axes = Sequence[Tensor]  # for each dimension, a vector with the coordinate of each stored value
Kept = TypeVar("Kept")

COMPRESSED_NAMES = {"sparse_csr": ("crow_indices", "col_indices"), "sparse_csc": ("ccol_indices", "row_indices")}


@contextmanager
def _lasting() -> Iterator[None]:
    """What is kept may be used in training later, so it must not be made of inference tensors."""
    before = _core.swap_inference_mode(False)
    try:
        yield
    finally:
        _core.swap_inference_mode(before)


def _own_alias(indices: Tensor) -> Tensor:
    """The same memory, under a geometry that nobody else can change, and with a version."""
    if not indices.is_inference():
        return indices.detach()
    with _lasting():
        return indices.new_empty(0).set_(
            indices.untyped_storage(), indices.storage_offset(), indices.shape, indices.stride()
        )


def kept(method: Callable[[Any], Kept]) -> Callable[[Any], Kept]:
    """Makes a pattern remember a method's result, until one of its index tensors is written to."""

    @functools.wraps(method)
    def recall(pattern: Pattern) -> Kept:
        versions = pattern.versions()
        if versions != pattern.known_at:
            pattern.check_bounds()
            pattern.known, pattern.known_at = {}, versions
        known = pattern.known
        if method.__name__ not in known:
            with _lasting():
                known[method.__name__] = method(pattern)
        return known[method.__name__]

    return recall


def flatten_axes(axes: Axes, sizes: Sequence[int], count: int, like: Tensor) -> Tensor:
    """The row-major position of each of `count` places."""
    keys = axes[0] if axes else like.new_zeros(count, dtype=int64)
    for axis, size in zip(axes[1:], sizes[1:], strict=True):
        keys = axis.add(keys, alpha=size)
    return keys


def _require_below(indices: Tensor, size: int, what: str) -> None:
    if indices.numel():
        least, most = map(int, indices.aminmax())
        if least < 0 or most >= size:
            raise RuntimeError(f"expected {what} from 0 to below {size}, got {least if least < 0 else most}")


class Merging(NamedTuple):
    """How stored values that are out of order, or share a place, become values in order."""

    pattern: Pattern  # the distinct places
    places: Tensor  # for each stored value, its position in that pattern
    samples: Tensor  # for each position, one of the stored values there


class Links(NamedTuple):
    """The places of a pattern as those of one matrix, in which the matrices of a batch lie along the diagonal."""

    rows: Tensor
    columns: Tensor
    height: int
    width: int
    pair: tuple[Remembered, ...]

    def transposed(self) -> Links:
        return Links(self.columns, self.rows, self.width, self.height, self.pair[::-1])


class Pattern(dict[str, Tensor]):
    """The structure of a sparse tensor. Tensors that differ only in their values share one.

    `sizes` are those of the batch and sparse dimensions. `coalesced` is only what `is_coalesced()` answers: nothing
    relies on the places being in order, or distinct, before `merging` has seen that they are.
    """

    layout_name: str
    batch_dims = 0

    def __init__(self, sizes: Sequence[int], parts: Mapping[str, Tensor], coalesced: bool) -> None:
        super().__init__({name: _own_alias(part) for name, part in parts.items()})
        self.sizes, self.coalesced = tuple(sizes), coalesced
        self.indices = list(self.values())[-1]
        self.nnz = self.count = self.indices.shape[-1]  # in one matrix of a batch, and in all
        self.known: dict[str, Any] = {}
        self.known_at = self.versions()

    def versions(self) -> list[int]:
        return [part._version for part in self.values()]

    def in_order(self) -> Pattern:
        """Notes that its places are known to be in order and distinct."""
        self.known["merging"] = None
        return self

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.sizes[: self.batch_dims]

    def check_bounds(self) -> None:
        """Raises unless every place lies inside the tensor."""
        raise NotImplementedError

    def axes(self) -> Axes:
        """The coordinates of all `count` stored values."""
        raise NotImplementedError

    def with_parts(self, parts: Mapping[str, Tensor]) -> Pattern:
        """A pattern like this one, on other index tensors."""
        raise NotImplementedError

    def with_axes(self, axes: Axes, count: int) -> Pattern:
        """A pattern like this one, for places that are distinct and in its order."""
        raise NotImplementedError

    def stored_order(self, items: Sequence[Kept]) -> Sequence[Kept]:
        """Something for each dimension, from the one that varies slowest among the stored values."""
        return items

    def positions(self, axes: Axes, count: int) -> Tensor:
        """A number for each place, which rises in the order of this layout."""
        return flatten_axes(self.stored_order(axes), self.stored_order(self.sizes), count, self.indices)

    @kept
    def merging(self) -> Merging | None:
        """None if the places are in order and distinct already."""
        if self.indices.is_meta:
            return None
        keys = self.positions(self.axes(), self.count)
        if (keys[1:] > keys[:-1]).all():
            return None
        distinct, places = keys.unique(return_inverse=True)
        samples = ops.empty_like(distinct).index_copy_(0, places, ops.arange(self.count, device=keys.device))
        axes = [axis.index_select(0, samples) for axis in self.axes()]
        return Merging(self.with_axes(axes, len(samples)), places, samples)

    def merged(self) -> Pattern:
        """The pattern of its distinct places, in order."""
        merging = self.merging()
        return merging.pattern if merging else self

    @kept
    def links(self) -> Links:
        """The last two dimensions as matrices."""
        *batch, rows, columns = self.axes()
        *batch_shape, height, width = self.sizes
        rows, columns = (
            flatten_axes([*batch, axis], [*batch_shape, size], self.count, axis)
            for axis, size in ((rows, height), (columns, width))
        )
        matrices = math.prod(batch_shape)
        return Links(rows, columns, matrices * height, matrices * width, (Remembered(), Remembered()))

    def is_same(self, other: Pattern) -> bool:
        """Whether the two store the same places in the same order."""
        if self is other:
            return True
        alike = (self.layout_name, self.sizes, self.count) == (other.layout_name, other.sizes, other.count)
        return alike and all(part.is_meta or part.equal(other[name]) for name, part in self.items())


class Coordinates(Pattern):
    """COO: a column of `indices` for each stored value."""

    layout_name = "sparse_coo"

    def __init__(self, sizes: Sequence[int], indices: Tensor, coalesced: bool = False) -> None:
        if indices.ndim != 2 or len(indices) != len(sizes) or indices.dtype is not int64:
            raise RuntimeError(
                f"expected int64 indices with a row for each of {len(sizes)} sparse dimensions, "
                f"got {indices.dtype} of shape {list(indices.shape)}"
            )
        super().__init__(sizes, {"indices": indices}, coalesced)

    @classmethod
    def of(cls, sizes: Sequence[int], axes: Axes, count: int, like: Tensor, coalesced: bool = False) -> Coordinates:
        """The pattern of `count` places, on the device of `like`."""
        indices = ops.stack(list(axes)) if axes else like.new_zeros(0, count, dtype=int64)
        return cls(sizes, indices, coalesced or count < 2)

    def check_bounds(self) -> None:
        for dim, size in enumerate(() if self.indices.is_meta else self.sizes):
            _require_below(self.indices[dim], size, f"indices of dimension {dim}")

    @kept
    def axes(self) -> Axes:
        return self.indices.unbind(0)

    def with_parts(self, parts: Mapping[str, Tensor]) -> Pattern:
        return Coordinates(self.sizes, parts["indices"], self.coalesced)

    def with_axes(self, axes: Axes, count: int) -> Pattern:
        return Coordinates.of(self.sizes, axes, count, self.indices, True).in_order()

    def merged(self) -> Pattern:
        pattern = super().merged()
        return pattern if pattern.coalesced else self._marked()

    @kept
    def _marked(self) -> Pattern:
        return Coordinates(self.sizes, self.indices, True).in_order()

    @kept
    def transposed(self) -> Pattern:
        """That of a matrix."""
        return Coordinates(self.sizes[::-1], self.indices.flip(0), self.count < 2)


class Compressed(Pattern):
    """CSR, and CSC, which is the CSR of the transpose: where each line of a matrix starts, and the places along it."""

    def __init__(self, layout_name: str, sizes: Sequence[int], bounds: Tensor, indices: Tensor) -> None:
        self.layout_name, self.batch_dims = layout_name, len(sizes) - 2
        names = COMPRESSED_NAMES[layout_name]
        if bounds.dtype is not indices.dtype or bounds.dtype not in (int32, int64):
            raise RuntimeError(
                f"expected {names[0]} and {names[1]} both of int32 or int64, got {bounds.dtype} and {indices.dtype}"
            )
        if len(sizes) < 2:
            raise RuntimeError(f"expected a size of at least 2 dimensions, got {list(sizes)}")
        *batch, self.lines, self.length = self.stored_order(sizes)
        if list(bounds.shape) != [*batch, self.lines + 1] or list(indices.shape[:-1]) != batch or not indices.ndim:
            raise RuntimeError(
                f"for the size {list(sizes)}, expected {names[0]} of shape {[*batch, self.lines + 1]} and a vector of "
                f"{names[1]} for each matrix, got shapes {list(bounds.shape)} and {list(indices.shape)}"
            )
        super().__init__(sizes, {names[0]: bounds, names[1]: indices}, False)
        self.bounds, self.count = self[names[0]], indices.numel()

    @classmethod
    def of(cls, layout_name: str, sizes: Sequence[int], axes: Axes, count: int, dtype: _core.dtype = int64) -> Pattern:
        """The pattern of `count` places that are distinct, and in the layout's order."""
        *batch_shape, lines, _ = _stored_order(layout_name, sizes)
        *leading, along = _stored_order(layout_name, axes)
        matrices = math.prod(batch_shape)
        keys = flatten_axes(leading, [*batch_shape, lines], count, along)
        lengths = along.new_zeros(matrices * lines).index_add_(0, keys, along.new_ones(()).expand(count))
        bounds = ops.cat([along.new_zeros(*batch_shape, 1), lengths.view(*batch_shape, lines).cumsum(-1)], -1)
        nnz = count // max(matrices, 1)
        if batch_shape and (bounds[..., -1] != nnz).any():
            raise RuntimeError("expected the same number of stored values in each matrix of the batch")
        indices = along.reshape(*batch_shape, nnz).to(dtype, copy=True)
        return cls(layout_name, sizes, bounds.to(dtype), indices).in_order()

    def stored_order(self, items: Sequence[Kept]) -> Sequence[Kept]:
        return _stored_order(self.layout_name, items)

    def check_bounds(self) -> None:
        if self.indices.is_meta:
            return
        names, bounds = COMPRESSED_NAMES[self.layout_name], self.bounds
        if bounds[..., 0].any() or (bounds[..., -1] != self.nnz).any() or (bounds[..., 1:] < bounds[..., :-1]).any():
            raise RuntimeError(f"expected {names[0]} that start at 0 and rise to the number of values, {self.nnz}")
        _require_below(self.indices, self.length, names[1])

    @kept
    def _all_bounds(self) -> Tensor:
        """The bounds of the lines of all the matrices, among all the stored values."""
        if not self.batch_dims:
            return self.bounds.long()
        lengths = self.bounds.diff().flatten()
        return ops.cat([lengths.new_zeros(1, dtype=int64), lengths.cumsum(0)])

    @kept
    def axes(self) -> Axes:
        lines = rows_of(self._all_bounds(), self.count)
        axes = [self.indices.flatten().long()]
        for size in (*self.batch_shape, self.lines)[:0:-1]:
            lines, axes = lines // max(size, 1), [lines % max(size, 1), *axes]
        return self.stored_order([lines, *axes])

    @kept
    def links(self) -> Links:
        links = super().links()
        lines = links if self.layout_name == "sparse_csr" else links.transposed()
        lines.pair[0].grouping = Grouping(self._all_bounds(), lines.columns, None)
        return links

    def with_parts(self, parts: Mapping[str, Tensor]) -> Pattern:
        return Compressed(self.layout_name, self.sizes, *parts.values())

    def with_axes(self, axes: Axes, count: int) -> Pattern:
        return Compressed.of(self.layout_name, self.sizes, axes, count, self.indices.dtype)

    @kept
    def transposed(self) -> Pattern:
        """The same index tensors, read as the other layout."""
        other = "sparse_csc" if self.layout_name == "sparse_csr" else "sparse_csr"
        return Compressed(other, _stored_order("sparse_csc", self.sizes), self.bounds, self.indices)


def _stored_order(layout_name: str, items: Sequence[Kept]) -> Sequence[Kept]:
    return [*items[:-2], items[-1], items[-2]] if layout_name == "sparse_csc" else items
