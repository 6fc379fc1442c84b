"""Batches of sequences that differ in length: as a list, padded into one tensor, or packed."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Sequence
from typing import Any, Self

import rushlight
from rushlight import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo `permutation`."""
    return None if permutation is None else permutation.argsort()


class PackedSequence(namedtuple("PackedSequence", ["data", "batch_sizes", "sorted_indices", "unsorted_indices"])):
    """Sequences without padding: `data` has the first item of each, then the second of each that has one, and so on.

    Within a step the longest sequence comes first. `batch_sizes` counts each step's items, and stays on the CPU. The
    two lists of indices lead to that order and back, unless the sequences came in it.
    """

    __slots__ = ()

    def __new__(
        cls, data: Any, batch_sizes: Any = None, sorted_indices: Any = None, unsorted_indices: Any = None
    ) -> Self:
        if batch_sizes is None:
            data, batch_sizes = data
        if isinstance(batch_sizes, Tensor) and batch_sizes.device.type != "cpu":
            raise ValueError(f"batch_sizes must be on the CPU, got {batch_sizes.device}")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data as `Tensor.to` does. The indices follow it to another device."""
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        orders = (None if order is None else order.to(data.device) for order in self[2:])
        return type(self)(data, self.batch_sizes, *orders)

    def cpu(self) -> Self:
        """The same on the CPU."""
        return self.to("cpu")

    def cuda(self, device: Any = "cuda") -> Self:
        """The same on a GPU."""
        return self.to(device)

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a GPU."""
        return self.data.device.type == "cuda"


def _cast_method(name: str) -> Any:
    def cast(self: PackedSequence) -> PackedSequence:
        """The same with data of the dtype that this method is named after."""
        return self._replace(data=getattr(self.data, name)())

    return cast


for _name in ("double", "float", "half", "long", "int", "short", "char", "byte"):
    setattr(PackedSequence, _name, _cast_method(_name))


def _places(present: Tensor, order: Tensor | None, device: Any) -> tuple[Tensor, Tensor]:
    """The step and the sequence of each packed row, from a `(steps, sorted sequences)` mask."""
    step, rank = present.nonzero().to(device).unbind(1)
    return step, rank if order is None else order[rank]


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack `(steps, batch, ...)`. Unless `enforce_sorted` is off, the `lengths` must not increase."""
    counts = rushlight.as_tensor(lengths, dtype=rushlight.int64, device="cpu")
    padded = input.transpose(0, 1) if batch_first else input
    if padded.ndim < 2 or padded.numel() == 0 or counts.shape != padded.shape[1:2]:
        raise RuntimeError(f"expected a length for each sequence, got {list(counts.shape)} for {list(input.shape)}")
    listed = counts.tolist()
    if min(listed) < 1 or max(listed) > len(padded):
        raise RuntimeError(f"lengths must be from 1 to {len(padded)}, got {min(listed)} to {max(listed)}")
    order = None
    if not enforce_sorted:
        counts, order = counts.sort(descending=True, stable=True)
        order = order.to(input.device)
    elif listed != sorted(listed, reverse=True):
        raise RuntimeError("lengths must not increase, unless enforce_sorted=False")
    present = rushlight.arange(max(listed), device="cpu").unsqueeze(1) < counts
    return PackedSequence(padded[_places(present, order, input.device)], present.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch, in its original order, and the lengths: the reverse of `pack_padded_sequence`."""
    data, batch_sizes, order, inverse = sequence
    steps, batch = len(batch_sizes), int(batch_sizes[0])
    if total_length is not None and total_length < steps:
        raise ValueError(f"total_length must be at least the longest length, {steps}; got {total_length}")
    present = rushlight.arange(batch, device="cpu") < batch_sizes.unsqueeze(1)
    places, sizes = _places(present, order, data.device), (total_length or steps, batch)
    # Reordering a batch leaves it contiguous in PyTorch, and programs go on to `view` it.
    batch_major = batch_first and order is not None
    padded = data.new_full((*(sizes[::-1] if batch_major else sizes), *data.shape[1:]), padding_value)
    padded[places[::-1] if batch_major else places] = data
    lengths = present.sum(0) if inverse is None else present.sum(0)[inverse.cpu()]
    return padded.transpose(0, 1) if batch_first and not batch_major else padded, lengths


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack tensors of different lengths as `(steps, batch, ...)`, filling the gaps with `padding_value`."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', got {padding_side!r}")
    items = list(sequences)
    if not items:
        raise RuntimeError("expected at least one sequence")
    lengths = [item.size(0) for item in items]
    steps, first = max(lengths), items[0]
    # One concatenation, and not a write for each sequence, keeps the backward pass linear in the batch size.
    filler = first.new_full((steps, *first.shape[1:]), padding_value)
    pieces: list[Tensor] = []
    for item, length in zip(items, lengths, strict=True):
        pair = item.to(first.dtype), filler[length:]
        pieces += pair if padding_side == "right" else pair[::-1]
    padded = rushlight.cat(pieces).unflatten(0, (len(items), steps))
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """The sequences of a padded batch, each cut to its length."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    counts = rushlight.as_tensor(lengths).tolist()
    return [row[:count].clone() for row, count in zip(rows, counts, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of tensors of different lengths."""
    padded = pad_sequence(sequences, batch_first=True)
    return pack_padded_sequence(padded, [len(item) for item in sequences], True, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The reverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
