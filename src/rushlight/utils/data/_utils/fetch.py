"""Making one batch, in the loader's own process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.utils.data._utils.collate import collate_tensor_fn, default_collate, default_collate_fn_map
from rushlight.utils.data.dataset import IterableDataset, Subset, TensorDataset, samples_at


class EndOfData:
    """Stands for a batch or a key when there are no more. The class itself is the mark, as it survives pickling."""


def _gathered_rows(dataset: Any, keys: Any) -> list[Tensor] | None:
    """The default batch of a plain `TensorDataset`, by one gather from each tensor. None for anything else."""
    source = dataset
    while type(source) is Subset:
        source = source.dataset
    if type(source) is not TensorDataset or default_collate_fn_map.get(Tensor) is not collate_tensor_fn:
        return None
    if type(keys) is not list or any(type(tensor) is not Tensor for tensor in source.tensors):
        return None
    while dataset is not source:
        dataset, keys = dataset.dataset, [dataset.indices[key] for key in keys]
    if set(map(type, keys)) != {int}:
        return None
    rows = rushlight.tensor(keys, device="cpu")
    return [tensor[rows].contiguous() for tensor in source.tensors]


class Fetcher:
    """Gives the batch for a list of keys if `batched`, and otherwise the sample for one key.

    A stream has no keys, so there only their number counts.
    """

    def __init__(self, dataset: Any, collate_fn: Callable[[Any], Any], batched: bool, drop_last: bool) -> None:
        self.dataset, self.collate_fn, self.batched, self.drop_last = dataset, collate_fn, batched, drop_last
        self.stream: Iterator[Any] | None = None

    def begin_epoch(self) -> None:
        """Go back to the start of a stream."""
        if isinstance(self.dataset, IterableDataset):
            self.stream = iter(())  # what is left if the next line raises
            self.stream = iter(self.dataset)

    def fetch(self, keys: Any) -> Any:
        """The next batch, or `EndOfData`."""
        if self.stream is not None:
            return self._from_stream(self.stream, len(keys) if self.batched else 1)
        if not self.batched:
            return self.collate_fn(self.dataset[keys])
        if self.collate_fn is default_collate and (rows := _gathered_rows(self.dataset, keys)):
            return rows
        return self.collate_fn(samples_at(self.dataset, keys))

    def _from_stream(self, stream: Iterator[Any], count: int) -> Any:
        samples: list[Any] = []
        # Not a `for` over the stream, which would call `__iter__` on an iterator that may restart there or lack it.
        while len(samples) < count and (sample := next(stream, EndOfData)) is not EndOfData:
            samples.append(sample)
        if len(samples) < count:
            self.stream = iter(())
            if self.drop_last or not samples:
                return EndOfData
        return self.collate_fn(samples if self.batched else samples[0])
