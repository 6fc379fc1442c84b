"""The three sparse layouts, and the steps that their operators share.

Note [Shared places]: several stored values may lie at one place, whose element is their sum. An operator that is linear
in the tensor may use the values as they are, and then gives each of those the same gradient, of which the tensor's own
gradient keeps one. Any other operator must start from `merged`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Device, Layout, Size, Tensor, ops
from rushlight.extending.layouts import Cell, LayoutDefinition, Structure, named
from rushlight.sparse.patterns import COMPRESSED_NAMES, Axes, Compressed, Coordinates, Pattern, flatten_axes
from rushlight.tensors.layouts import definitions, parts_of, strided_parts


class Unmerged:
    """Stands in for the parts of a gradient until they are read, since merging its places may take a sort.

    Most gradients are never read: they only go back to the values that their tensor was made of.
    """

    def __init__(self, pattern: Pattern, grad: Tensor) -> None:
        self.pattern, self.grad = pattern, grad

    @functools.cached_property
    def parts(self) -> tuple[Tensor, Pattern]:
        """See Note [Shared places]."""
        values, merging = self.grad.flatten(0, self.pattern.batch_dims), self.pattern.merging()
        pattern = self.pattern.merged()
        return _by_batch(pattern, values.index_select(0, merging.samples) if merging else values), pattern

    def __getitem__(self, position: int) -> Any:
        return self.parts[position]

    @staticmethod
    def of(tensor: Tensor) -> Unmerged | None:
        """That of a gradient that nothing has read."""
        parts: Any = parts_of(tensor)
        is_unread = isinstance(parts, Unmerged) and "parts" not in vars(parts)
        return parts if is_unread and not tensor.requires_grad else None


class Sparse(LayoutDefinition):
    """COO, CSR or CSC. What differs between them is in their patterns."""

    def pattern(self, shape: Sequence[int], structure: Structure) -> Pattern:
        """The structure as a pattern. It has not been checked against the shape."""
        if isinstance(structure, Pattern):
            return structure
        if self is coo:
            indices = structure["indices"]
            return Coordinates(shape[: len(indices) if indices.ndim else 0], indices)
        bounds, indices = (structure[name] for name in COMPRESSED_NAMES[self.layout.name])
        return Compressed(self.layout.name, shape[: bounds.ndim + 1], bounds, indices)

    def check(self, shape: tuple[int, ...], values: Tensor, **structure: Tensor) -> None:
        pattern = self.pattern(shape, structure)
        expected = [*pattern.batch_shape, pattern.nnz, *shape[len(pattern.sizes) :]]
        if list(values.shape) != expected:
            raise RuntimeError(
                f"for these indices and the size {list(shape)}, expected values of shape {expected}, "
                f"got {list(values.shape)}"
            )
        pattern.check_bounds()

    def assemble(self, shape: Sequence[int], values: Tensor, structure: Structure) -> Tensor:
        return super().assemble(shape, values, self.pattern(shape, structure))

    def copy_structure(self, structure: Any, device: Device) -> Structure:
        return structure.with_parts(super().copy_structure(structure, device))

    def to_dense(self, tensor: Tensor) -> Tensor:
        pattern, values = taken_apart(tensor)
        keys = flatten_axes(pattern.axes(), pattern.sizes, pattern.count, values)
        return added_up(values, keys, math.prod(pattern.sizes)).view(tensor.shape)

    def pick(self, tensor: Tensor, **structure: Tensor) -> Tensor:
        pattern = self.pattern(tensor.shape, structure)
        return _by_batch(pattern, elements_at(tensor, pattern))

    def gradient_of_values(self, grad: Tensor, structure: Any) -> Tensor:
        if is_sparse(grad) and (unread := Unmerged.of(grad)) and unread.pattern is structure:
            return unread.grad
        if is_sparse(grad) and pattern_of(grad) is structure.merged():
            values, merging = taken_apart(grad)[1], structure.merging()
            return _by_batch(structure, values.index_select(0, merging.places) if merging else values)
        return _by_batch(structure, elements_at(grad, structure))

    def gradient_of_tensor(self, shape: Sequence[int], grad: Tensor, structure: Any) -> Tensor:
        if _core.is_differentiated(grad):
            return self.assemble(shape, *Unmerged(structure, grad).parts)
        tensor = _core.tensor_in_layout(self.layout, shape, grad)
        tensor.untyped_storage()._payload = Unmerged(structure, grad.detach())
        return tensor

    def notes(self, tensor: Tensor) -> Iterator[str]:
        if not tensor.is_meta:
            yield f"nnz={pattern_of(tensor).nnz}"

    def reduce(self, tensor: Tensor) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
        from rushlight.serialization.tensors import rebuild_sparse

        pattern = pattern_of(tensor)
        flag = (pattern.coalesced,) if self is coo else ()
        return rebuild_sparse, (self.layout, (*strided_parts(tensor), Size(tensor.shape), *flag))


coo, csr, csc = Sparse("sparse_coo"), Sparse("sparse_csr"), Sparse("sparse_csc")
coo.notes_start_a_line = True
_SPARSE = sparse_coo, sparse_csr, sparse_csc = coo.layout, csr.layout, csc.layout
# No tensor has these two, but programs compare layouts with them.
sparse_bsr, sparse_bsc = _core.new_layout("sparse_bsr"), _core.new_layout("sparse_bsc")


def definition(layout: Layout) -> Sparse:
    """The definition of a sparse layout."""
    if layout in (sparse_bsr, sparse_bsc):
        raise NotImplementedError(f"the layouts of blocks are not supported, got {layout}")
    if layout not in _SPARSE:
        raise RuntimeError(f"expected a sparse layout, got {layout}")
    return definitions[layout.name]


def cell(*names: str) -> Callable[[Cell], Cell]:
    """A decorator that makes a function the cell of the named operators in all three layouts."""
    return lambda function: coo.cell(*names)(csr.cell(*names)(csc.cell(*names)(function)))


def is_sparse(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout in _SPARSE


def pattern_of(tensor: Tensor) -> Any:
    if tensor.layout not in _SPARSE:
        raise RuntimeError(f"expected a sparse layout, got {tensor.layout}")
    return parts_of(tensor)[1]


def dense_dims(tensor: Tensor) -> int:
    return tensor.ndim - len(pattern_of(tensor).sizes)


def taken_apart(tensor: Tensor) -> tuple[Pattern, Tensor]:
    """The pattern, and the values of all its places along the first dimension."""
    pattern = pattern_of(tensor)
    return pattern, definitions[pattern.layout_name].values(tensor).flatten(0, pattern.batch_dims)


def _by_batch(pattern: Pattern, values: Tensor) -> Tensor:
    return values.unflatten(0, (*pattern.batch_shape, pattern.nnz)) if pattern.batch_dims else values


def put_together(pattern: Pattern, values: Tensor) -> Tensor:
    """The reverse of `taken_apart`."""
    shape = (*pattern.sizes, *values.shape[1:])
    return definitions[pattern.layout_name].assemble(shape, _by_batch(pattern, values), pattern)


def from_axes(sizes: Sequence[int], axes: Axes, values: Tensor, coalesced: bool = False) -> Tensor:
    """A COO tensor with values at these coordinates."""
    return put_together(Coordinates.of(sizes, axes, len(values), values, coalesced), values)


def added_up(values: Tensor, places: Tensor, count: int) -> Tensor:
    """For each of `count` places, the sum of the values there."""
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, places, values)


def _merge(pattern: Pattern, values: Tensor) -> tuple[Pattern, Tensor]:
    merging = pattern.merging()
    return pattern.merged(), added_up(values, merging.places, merging.pattern.count) if merging else values


def merged(tensor: Tensor) -> tuple[Pattern, Tensor]:
    """As `taken_apart`, with the places in order and one value at each."""
    return _merge(*taken_apart(tensor))


def in_layout(layout: Layout, sizes: Sequence[int], axes: Axes, values: Tensor, like: Pattern | None = None) -> Tensor:
    """A tensor with the sums of the values at these coordinates, whose indices have the dtype of those of `like`."""
    if layout is sparse_coo:
        return put_together(*_merge(Coordinates.of(sizes, axes, len(values), values), values))
    if len(sizes) < 2:
        raise RuntimeError(f"expected at least 2 sparse dimensions for the layout {layout}, got {len(sizes)}")
    dims = list(range(len(sizes)))
    if layout is sparse_csc:
        dims[-2:] = dims[-1], dims[-2]
    loose = Coordinates.of([sizes[dim] for dim in dims], [axes[dim] for dim in dims], len(values), values)
    pattern, values = _merge(loose, values)
    axes, dtype = [pattern.axes()[dim] for dim in dims], (like or pattern).indices.dtype
    return put_together(Compressed.of(definition(layout).layout.name, sizes, axes, len(values), dtype), values)


def find(pattern: Pattern, axes: Axes, count: int) -> tuple[Tensor, Tensor]:
    """Which of `count` places a merged pattern has, and where it has each of those."""
    stored, wanted = pattern.positions(pattern.axes(), pattern.count), pattern.positions(axes, count)
    at = ops.searchsorted(stored, wanted)
    found = (ops.cat([stored, stored.new_full((1,), -1)]).index_select(0, at) == wanted).nonzero().view(-1)
    return found, at.index_select(0, found)


def elements_at(tensor: Tensor, pattern: Pattern) -> Tensor:
    """The elements at a pattern's places. A strided tensor may have dimensions of size 1, which are broadcast."""
    if not is_sparse(tensor):
        if not pattern.sizes:
            return tensor.expand(pattern.count, *tensor.shape).clone()
        pairs = zip(pattern.axes(), tensor.shape, strict=False)
        return tensor[tuple(ops.zeros_like(axis) if size == 1 else axis for axis, size in pairs)]
    own, values = merged(tensor)
    if own.is_same(pattern):
        return values
    if own.sizes != pattern.sizes:
        raise RuntimeError(f"expected the same sparse dimensions, got {list(own.sizes)} and {list(pattern.sizes)}")
    found, at = find(own, pattern.axes(), pattern.count)
    return added_up(values.index_select(0, at), found, pattern.count)


def unshared(result: Tensor, source: Tensor, node: str) -> Tensor:
    """`result`, with a copy of its values if they are those of `source`, and its `grad_fn` named."""
    if parts_of(result)[0].untyped_storage() is parts_of(source)[0].untyped_storage():
        pattern, values = taken_apart(result)
        result = put_together(pattern, values.clone())
    return named(result, node)
