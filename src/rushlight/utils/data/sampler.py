"""The orders in which a dataset is read. For a given seed, each draws the numbers that PyTorch draws."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, Generic, TypeVar

import rushlight
from rushlight import Generator, Tensor

T_co = TypeVar("T_co", covariant=True)

# Indices with replacement are drawn this many at a time, which shows if the generator is also used between them.
_DRAWS_AT_ONCE = 32


def draw_seed(generator: Generator | None) -> int:
    """A seed for another generator."""
    return int(rushlight.empty((), dtype=rushlight.int64, device="cpu").random_(generator=generator))


def permutation(length: int, generator: Generator | None) -> list[int]:
    """The numbers below `length` in a random order."""
    return rushlight.randperm(length, generator=generator, device="cpu").tolist()


def _check_count(name: str, value: Any) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise ValueError(f"{name} must be a positive integer, got {name}={value!r}")


def _check_flag(name: str, value: Any, error: type[Exception] = ValueError) -> None:
    if not isinstance(value, bool):
        raise error(f"{name} must be True or False, got {value!r}")


class Sampler(Generic[T_co]):
    """Yields the keys of one epoch from `__iter__`. With `__len__` too, a loader knows its length."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} does not define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices at random. Without `replacement`, none comes again until all have come."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        _check_flag("replacement", replacement, TypeError)
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _check_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """The length of an epoch: by default, that of the dataset as it is now."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        length, generator = len(self.data_source), self.generator
        if generator is None:
            generator = Generator().manual_seed(draw_seed(None))
        rounds, rest = divmod(self.num_samples, _DRAWS_AT_ONCE if self.replacement else length)
        for number in range(rounds + 1):
            if self.replacement:
                size = _DRAWS_AT_ONCE if number < rounds else rest
                yield from rushlight.randint(length, (size,), generator=generator, device="cpu").tolist()
            elif number < rounds:
                yield from permutation(length, generator)
            elif rest or generator is self.generator:
                # Even if none of it is used, this last draw moves a caller's generator on.
                yield from permutation(length, generator)[:rest]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given `indices`, in a random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        yield from map(self.indices.__getitem__, permutation(len(self.indices), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its entry in `weights`."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count("num_samples", num_samples)
        _check_flag("replacement", replacement)
        self.weights = rushlight.as_tensor(weights, dtype=rushlight.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"weights must have one dimension, got shape {list(self.weights.shape)}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from self.weights.multinomial(self.num_samples, self.replacement, generator=self.generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


def in_batches(items: Iterable[T_co], size: int, drop_last: bool) -> Iterator[list[T_co]]:
    """Lists of `size` items. The last may be shorter, unless it is dropped."""
    source = iter(items)
    while len(batch := list(islice(source, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def batch_count(length: int, size: int, drop_last: bool) -> int:
    """How many lists `in_batches` makes of `length` items."""
    return length // size if drop_last else -(-length // size)


class BatchSampler(Sampler[list[int]]):
    """The keys of `sampler` in lists of `batch_size`. `drop_last` leaves out a last list that is shorter."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        _check_count("batch_size", batch_size)
        _check_flag("drop_last", drop_last)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)
