"""Batching rules for subscripts, and for the operators that select or write slices by an index."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import Ints, Tensor, Tensors, broadcast_shapes, ops, wrap_dim
from rushlight.transforms.batching import Batch, Call, batches, refuse_read, refuse_shape, restates

_POSITIONS, _MASKS = (_core.int64, _core.int32), (_core.bool, _core.uint8)


class _Selection:
    """An indexing, restated so that positions index the first dimensions of a view, for a whole batch at once."""

    def __init__(self, level: Batch, input: Tensor, indices: Tensors, dims: Ints | None) -> None:
        self.level = level
        self.positions: list[Tensor] = []
        axes: list[int] = []
        added = 0
        for number, index in enumerate(indices):
            dim = dims[number] + added if dims else axes[-1] + 1 if axes else 0
            if index.dtype in _POSITIONS:
                found: Tensors = (index,)
            elif index.dtype not in _MASKS or index.shape != input.shape[dim : dim + index.ndim]:
                raise IndexError(f"an index of dtype {index.dtype} and shape {list(index.shape)} does not fit")
            elif _core.is_batched(index):
                raise refuse_shape("indexing by a mask")
            else:
                if not index.ndim:  # it indexes a new dimension of size 1
                    input, added = input.unsqueeze(dim), added + 1
                found = index.nonzero(as_tuple=True)
            self.positions += found
            axes += range(dim, dim + len(found))
        self.view = input.movedim(axes, list(range(len(axes))))
        self.chosen = broadcast_shapes(*[each.shape for each in self.positions])
        self.rest = self.view.shape[len(axes) :]
        # The indices' shape takes the place of their dimensions if those are adjacent, and otherwise comes first.
        self.place = axes[0] if axes[-1] - axes[0] < len(axes) else 0

    def indices(self, numbered: bool) -> tuple[Tensors, Ints]:
        """The indices and their dimensions, for the batch of views if `numbered` and for a shared view if not."""
        level, rank, count = self.level, len(self.chosen), len(self.positions)
        if not any(each._level is level for each in self.positions):
            return self.positions, range(1, count + 1)
        aligned = [level.aligned(each, rank) for each in self.positions]
        if numbered:
            aligned.insert(0, ops.arange(level.size, device=self.view.device).view(level.size, *[1] * rank))
        return aligned, range(len(aligned))

    def spans(self) -> tuple[Ints, Ints]:
        """Where the indices' shape is in what `indices` select from a batch, and where the caller expects it."""
        rank = len(self.chosen)
        return tuple(range(1, rank + 1)), tuple(range(self.place + 1, self.place + rank + 1))


@batches("index")
def _index(level: Batch, call: Call, input: Tensor, indices: Tensors, dims: Ints | None) -> Any:
    selection = _Selection(level, input, indices, dims)
    views = level.unwrap(selection.view)
    positions, axes = selection.indices(views is not None)
    chosen = call(selection.view if views is None else views, positions, tuple(axes))
    return chosen.movedim(*selection.spans()).contiguous() if selection.place else chosen


@batches("index_put", writes=True)
def _index_put(
    level: Batch, call: Call, input: Tensor, indices: Tensors, values: Tensor, accumulate: bool, dims: Ints | None
) -> Any:
    if not indices or (dims is not None and len(dims) != len(indices)):
        return NotImplemented
    out = input if call.in_place else level.wrap(level.spread(input).clone(memory_format=_core.contiguous_format))
    selection = _Selection(level, out, indices, dims)
    shape = (*selection.rest[: selection.place], *selection.chosen, *selection.rest[selection.place :])
    leading, expected = selection.spans()
    items = level.spread(values.expand(shape)).movedim(expected, leading)
    positions, axes = selection.indices(True)
    selection.view._inner.index_put_(positions, items, accumulate, dims=tuple(axes))
    return out._inner


@restates("take")
def _take(level: Batch, call: Call, input: Tensor, index: Tensor) -> Any:
    return ops.index(input.reshape(-1), (index,)) if index.dtype is _core.int64 else NotImplemented


@restates("masked_select")
def _masked_select(level: Batch, call: Call, input: Tensor, mask: Tensor) -> Any:
    if mask.dtype is not _core.bool:
        return NotImplemented
    input, mask = ops.broadcast_tensors(input, mask)
    return ops.index(input, (mask,))


@restates("masked_scatter")
def _masked_scatter(level: Batch, call: Call, input: Tensor, mask: Tensor, source: Tensor) -> Any:
    if mask.dtype is not _core.bool or source.dtype is not input.dtype:
        return NotImplemented
    input, mask = ops.broadcast_tensors(input, mask)
    flags = mask.reshape(-1)
    # The nth true element takes the nth of the source, after a spare one for all the others.
    items = ops.cat([source.new_zeros(1), source.reshape(-1)]).gather(0, flags.cumsum(0) * flags)
    return ops.where(mask, items.view(mask.shape), input)


@restates("argwhere")
def _argwhere(level: Batch, call: Call, input: Tensor) -> Any:
    raise refuse_shape("nonzero")


@restates("only_element")
def _only_element(level: Batch, call: Call, input: Tensor) -> Any:
    raise refuse_read(input)


# Slice by slice. With an index for each sample, these become their element-wise kin.


def _as_slices(input: Tensor, dim: int, index: Tensor) -> tuple[Tensor, int, list[int]]:
    """`input` with a dimension at least, `dim` from the front, and the shape of the slices that `index` names."""
    if index.ndim > 1:
        raise IndexError(f"expected an index of at most one dimension, got shape {list(index.shape)}")
    input = input if input.ndim else input.unsqueeze(0)
    dim = wrap_dim(dim, input.ndim)
    return input, dim, [*input.shape[:dim], index.numel(), *input.shape[dim + 1 :]]


def _for_each_element(index: Tensor, dim: int, shape: Ints) -> Tensor:
    return index.reshape(index.numel(), *[1] * (len(shape) - dim - 1)).expand(shape)


@restates("index_select")
def _index_select(level: Batch, call: Call, input: Tensor, dim: int, index: Tensor) -> Any:
    table, dim, shape = _as_slices(input, dim, index)
    if index._level is not level:
        chosen = level.wrap(call(table._inner, dim + 1, index))
    elif table._level is not level:
        slices = call(table, dim, index._inner.reshape(-1)).unflatten(dim, (level.size, index.numel()))
        chosen = level.wrap(slices.movedim(dim, 0).contiguous())
    else:
        chosen = table.gather(dim, _for_each_element(index, dim, shape))
    return chosen if input.ndim else chosen.view(())


def _writing_slices(element_wise: str) -> Any:
    def body(level: Batch, call: Call, input: Tensor, dim: int, index: Tensor, source: Tensor, *alpha: Any) -> Any:
        table, dim, shape = _as_slices(input, dim, index)
        if (list(source.shape) or [1]) != shape:
            return NotImplemented
        if index._level is not level:
            out = call(level.spread(table), dim + 1, index, level.spread(source.view(shape)), *alpha)
        else:
            items = source * source.new_full((), alpha[0]) if alpha and alpha[0] != 1 else source
            write = getattr(ops, f"{element_wise}_" if call.in_place else element_wise)
            out = write(table, dim, _for_each_element(index, dim, shape), items.view(shape))._inner
        return out if input.ndim else out.squeeze(1)

    return body


batches("index_add", writes=True)(_writing_slices("scatter_add"))
batches("index_copy", writes=True)(_writing_slices("scatter"))


@restates("index_fill")
def _index_fill(level: Batch, call: Call, input: Tensor, dim: int, index: Tensor, value: Any) -> Any:
    table, dim, _ = _as_slices(input, dim, index)
    named = index.new_zeros(table.shape[dim], dtype=_core.bool)
    named.index_put_((index.reshape(-1),), named.new_ones(()))
    return table.masked_fill(named.view(-1, *[1] * (table.ndim - dim - 1)), value).view(input.shape)


# Rows of an embedding. The samples' tables are stacked into one.


def _in_stacked_tables(level: Batch, indices: Tensor, rows: int) -> Tensor:
    starts = level.wrap(ops.arange(level.size, device=indices.device) * rows)
    # An index that is out of range must stay so.
    return ops.where((indices >= 0) & (indices < rows), indices.long() + starts, -1)._inner


@restates("look_up_rows")
def _look_up_rows(level: Batch, call: Call, weight: Tensor, indices: Tensor, padding_idx: int, *options: bool) -> Any:
    by_frequency = options[0]
    if weight._level is not level and not by_frequency:
        return level.wrap(call(weight, indices._inner, padding_idx, *options))
    positions = _in_stacked_tables(level, indices, weight.shape[0])
    found = level.wrap(call(level.spread(weight).flatten(0, 1), positions, -1, by_frequency, False))
    if padding_idx < 0 or not _core.is_differentiated(weight):
        return found
    # Side by side, the samples' padding rows are one: unlike a detached row, it has a tangent but no gradient.
    rows = level.spread(weight)[:, padding_idx]
    padding = call(
        rows.reshape(1, rows.numel()), ops.zeros((), dtype=_core.int64, device=indices.device), 0, False, False
    )
    return ops.where((indices == padding_idx).unsqueeze(-1), level.wrap(padding.view(rows.shape)), found)


@batches("add_rows")
def _add_rows(level: Batch, call: Call, vectors: Tensor, indices: Tensor, rows: int) -> Any:
    stacked = call(level.spread(vectors), _in_stacked_tables(level, indices, rows), level.size * rows)
    return stacked.view(level.size, rows, vectors.shape[-1])
