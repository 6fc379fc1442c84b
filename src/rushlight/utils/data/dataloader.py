"""The loader, which joins a dataset, a sampler and a collation function, with or without worker processes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any, Generic

import rushlight
from rushlight import Generator
from rushlight.declare import journal
from rushlight.utils.data._utils.collate import default_collate, default_convert
from rushlight.utils.data._utils.fetch import EndOfData, Fetcher
from rushlight.utils.data._utils.pin_memory import pin_memory
from rushlight.utils.data._utils.worker import get_worker_info
from rushlight.utils.data.dataset import Dataset, IterableDataset, T_co
from rushlight.utils.data.sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler, batch_count, draw_seed

# With the names that programs import from this module.
__all__ = [
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
]

# These were used to build one another, so a later change to one would have no effect.
_FIXED = frozenset({"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"})
_DEFAULT_PREFETCH = 2


def _refuse_with(subject: str, **given: Any) -> None:
    if clashing := [name for name, is_given in given.items() if is_given]:
        raise ValueError(f"{subject} excludes {', '.join(given)}, got {' and '.join(clashing)}")


class DataLoader(Generic[T_co]):
    """Iterates over `dataset` in batches.

    Keys come from `batch_sampler`, or else from `sampler` (by default all, in order or with `shuffle`) in lists of
    `batch_size`. `collate_fn` makes a batch of their samples. With `batch_size=None`, samples come singly.

    `num_workers` processes, which each first call `worker_init_fn(id)`, work `prefetch_factor` batches ahead. They last
    for an epoch, or with `persistent_workers` as long as the loader. A wait for a batch fails after `timeout` seconds,
    unless that is 0. Without `in_order`, batches come as they are ready. `generator` supplies the order and the seeds.
    """

    # Subclasses in the wild lower this flag, by its mangled name, to swap the sampler.
    __initialized = False

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        if num_workers < 0 or timeout < 0:
            raise ValueError(f"num_workers and timeout must be at least 0, got {num_workers} and {timeout}")
        if prefetch_factor is not None and prefetch_factor < 1:
            raise ValueError(f"prefetch_factor must be at least 1, got {prefetch_factor}")
        if num_workers == 0:
            _refuse_with("num_workers=0", prefetch_factor=prefetch_factor, persistent_workers=persistent_workers)
        if isinstance(dataset, IterableDataset):
            _refuse_with(
                "an IterableDataset",
                shuffle=shuffle,
                sampler=sampler is not None,
                batch_sampler=batch_sampler is not None,
            )
        if batch_sampler is not None:
            _refuse_with(
                "batch_sampler",
                batch_size=batch_size != 1,
                shuffle=shuffle,
                sampler=sampler is not None,
                drop_last=drop_last,
            )
            batch_size = None
        elif batch_size is None:
            _refuse_with("batch_size=None", drop_last=drop_last)

        if sampler is not None:
            _refuse_with("sampler", shuffle=shuffle)
        elif isinstance(dataset, IterableDataset):
            sampler = _Endless()
        else:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset, self.sampler, self.batch_sampler, self.generator = dataset, sampler, batch_sampler, generator
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self.num_workers, self.worker_init_fn, self.persistent_workers = num_workers, worker_init_fn, persistent_workers
        self.prefetch_factor = prefetch_factor or (_DEFAULT_PREFETCH if num_workers else None)
        self.timeout, self.in_order, self.multiprocessing_context = timeout, in_order, multiprocessing_context
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._iterator: _BaseDataLoaderIter | None = None
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self.__initialized and name in _FIXED:
            raise ValueError(f"{name} cannot be changed once a {type(self).__name__} is made; make another")
        if name == "multiprocessing_context" and value is not None:
            value = self._checked_context(value)
        super().__setattr__(name, value)

    def _checked_context(self, context: Any) -> Any:
        import multiprocessing

        _refuse_with("num_workers=0", multiprocessing_context=self.num_workers == 0)
        if isinstance(context, str):
            return multiprocessing.get_context(context)
        if not isinstance(context, multiprocessing.context.BaseContext):
            raise TypeError(f"multiprocessing_context must be a context or a start method's name, got {context!r}")
        return context

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._index_sampler)
        stream: Any = self.dataset
        return batch_count(len(stream), self.batch_size or 1, self.drop_last)

    def __iter__(self) -> _BaseDataLoaderIter:
        if not self.persistent_workers:
            return self._get_iterator()
        if self._iterator is None or not self._iterator._resume():
            self._iterator = self._get_iterator()
        return self._iterator

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return _MultiProcessingDataLoaderIter(self) if self.num_workers else _SingleProcessDataLoaderIter(self)


class _Endless(Sampler[None]):
    """The keys of a stream, which decides for itself when to end."""

    def __iter__(self) -> Iterator[None]:
        return repeat(None)


class _BaseDataLoaderIter:
    """One pass over a loader."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._pins = loader.pin_memory and rushlight.cuda.is_available()
        if loader.pin_memory and not self._pins:
            warnings.warn("pin_memory=True has no effect, because there is no accelerator to copy to", stacklevel=2)
        self._index_sampler = loader._index_sampler
        self._sampler_iter = iter(self._index_sampler)
        # Drawn with or without workers, so that their number does not change what the program draws next.
        self._base_seed = draw_seed(loader.generator)
        self._fetcher = Fetcher(loader.dataset, loader.collate_fn, loader.batch_sampler is not None, loader.drop_last)

    def _next_data(self) -> Any:
        raise NotImplementedError

    def _resume(self) -> bool:
        """Begin another epoch with the same workers, if there still are any."""
        return False

    def __iter__(self) -> _BaseDataLoaderIter:
        return self

    def __next__(self) -> Any:
        if journal.is_open():
            with journal.span(f"enumerate(DataLoader)#{type(self).__name__}.__next__"):
                batch = self._next_data()
        else:
            batch = self._next_data()
        if batch is EndOfData:
            raise StopIteration
        return pin_memory(batch) if self._pins else batch

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __getstate__(self) -> None:
        raise NotImplementedError("a DataLoader's iterator cannot be pickled; pickle the loader")


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        if loader.timeout:
            raise AssertionError(f"a timeout needs workers to wait for, got timeout={loader.timeout} and num_workers=0")
        super().__init__(loader)
        self._fetcher.begin_epoch()

    def _next_data(self) -> Any:
        return self._fetcher.fetch(next(self._sampler_iter))


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        from rushlight.utils.data._utils.pool import WorkerPool

        super().__init__(loader)
        self._persistent = loader.persistent_workers
        self._pool = WorkerPool(loader, self._fetcher, self._base_seed, loader.prefetch_factor or _DEFAULT_PREFETCH)
        self._resume()

    def _resume(self) -> bool:
        if not self._pool.workers:
            return False
        # In the first epoch this is a second call, as in PyTorch, so a sampler that shuffles when called draws alike.
        self._pool.begin_epoch(iter(self._index_sampler))
        return True

    def _next_data(self) -> Any:
        batch = self._pool.next_batch()
        if batch is EndOfData and not self._persistent:
            self._shutdown_workers()
        return batch

    def _shutdown_workers(self) -> None:
        self._pool.close()
