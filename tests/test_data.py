"""Datasets, samplers, collation and the loader without workers, beside PyTorch's."""

import collections
import types

import numpy as np
import pytest

import rushlight
from tests.support import assert_same, pytorch, raises_like_pytorch

Pair = collections.namedtuple("Pair", "left right")


def seeded(run):
    """Assert equal results, and that both libraries leave the global and a private generator at the same point."""

    def outcome(lib):
        lib.manual_seed(3)
        generator = lib.Generator().manual_seed(4)
        return run(lib, lib.utils.data, generator), lib.rand(1), lib.rand(1, generator=generator)

    assert_same(outcome(rushlight), outcome(pytorch()), tolerance=0)


def table(lib, rows=10):
    return lib.utils.data.TensorDataset(lib.arange(rows * 3.0).view(3, rows).t(), lib.arange(rows))


def stream(lib, length):
    class Stream(lib.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(length))

        def __len__(self):
            return length

    return Stream()


@pytest.mark.parametrize(
    "make",
    [
        lambda d, g: d.SequentialSampler(range(4)),
        lambda d, g: d.RandomSampler(range(9)),
        lambda d, g: d.RandomSampler(range(9), generator=g),
        lambda d, g: d.RandomSampler(range(4), num_samples=10),
        lambda d, g: d.RandomSampler(range(9), True, 70, g),
        lambda d, g: d.SubsetRandomSampler([5, 7, 11, 13]),
        lambda d, g: d.WeightedRandomSampler([0.1, 3, 0, 1], 12, generator=g),
        lambda d, g: d.WeightedRandomSampler([0.1, 3, 2, 1], 3, False),
        lambda d, g: d.BatchSampler(d.RandomSampler(range(7)), 3, False),
        lambda d, g: d.BatchSampler(range(7), 3, True),
        lambda d, g: d.BatchSampler(range(6), 3, False),
        lambda d, g: d.DistributedSampler(range(10), 4, 3, seed=5),
        lambda d, g: d.DistributedSampler(range(10), 4, 1, drop_last=True),
        lambda d, g: d.DistributedSampler(range(2), 7, 5, shuffle=False),
    ],
)
def test_samplers(make):
    def run(lib, data, generator):
        sampler = make(data, generator)
        first = list(sampler)
        getattr(sampler, "set_epoch", abs)(1)
        return len(sampler), first, list(sampler)

    seeded(run)


@pytest.mark.parametrize(
    "make",
    [
        lambda lib, d, g: d.DataLoader(table(lib), 4, shuffle=True),
        lambda lib, d, g: d.DataLoader(table(lib), 4, shuffle=True, drop_last=True, generator=g),
        lambda lib, d, g: d.DataLoader(table(lib), None, shuffle=True),
        lambda lib, d, g: d.DataLoader(table(lib), None, sampler=[[0, 1], [5]]),
        lambda lib, d, g: d.DataLoader(table(lib), batch_sampler=[[3, -1], (0,), [np.int64(2)], [lib.tensor(4)]]),
        lambda lib, d, g: d.DataLoader(table(lib), 3, collate_fn=len),
        lambda lib, d, g: d.DataLoader(d.Subset(d.Subset(table(lib), range(9, 0, -1)), [4, 0, 4]), 2),
        lambda lib, d, g: d.DataLoader(d.random_split(table(lib), [0.75, 0.25])[0], 3, shuffle=True),
        lambda lib, d, g: d.DataLoader(d.random_split(table(lib), [3, 7], g)[1], 3),
        lambda lib, d, g: d.DataLoader(table(lib, 2) + d.ConcatDataset([[], table(lib, 3)]), 2, sampler=[-1, 0, 2, 1]),
        lambda lib, d, g: d.DataLoader(d.StackDataset(table(lib, 3), "abc"), 2),
        lambda lib, d, g: d.DataLoader(d.StackDataset(x=range(3), y=d.Subset([1.5, 2.5], [0, 1, 0])), 2),
        lambda lib, d, g: d.DataLoader(stream(lib, 4) + stream(lib, 3), 3),
        lambda lib, d, g: d.DataLoader(stream(lib, 7), 3, drop_last=True),
        lambda lib, d, g: d.DataLoader(stream(lib, 3), None),
        lambda lib, d, g: d.DataLoader([], 3),
    ],
)
def test_two_epochs(make):
    def run(lib, data, generator):
        loader = make(lib, data, generator)
        return len(loader), loader.batch_size, list(loader), list(loader)

    seeded(run)


def test_gathered_batches_are_contiguous_copies():
    dataset = table(rushlight)
    batch = next(iter(rushlight.utils.data.DataLoader(dataset, 4)))
    assert type(batch) is list and batch[0].is_contiguous()
    batch[1].zero_()
    assert dataset.tensors[1].tolist() == list(range(10))


def test_subclasses_that_transform_samples_are_not_bypassed():
    data = rushlight.utils.data

    class Labels(data.TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[1]

    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    loader = data.DataLoader(Doubled(Labels(*table(rushlight).tensors), [3, 4]), 2)
    assert next(iter(loader)).tolist() == [6, 8]


def structure(value):
    if isinstance(value, collections.abc.Mapping):
        return [type(value).__name__, [[key, structure(item)] for key, item in value.items()]]
    if isinstance(value, list | tuple | collections.deque):
        return [type(value).__name__, [structure(item) for item in value]]
    return value.tolist() if isinstance(value, np.ndarray | np.str_) else value


SAMPLES = [
    1,
    True,
    0.1,
    "text",
    b"bytes",
    np.float32(2),
    np.bool_(True),
    np.str_("text"),
    np.arange(6, dtype=np.int16).reshape(2, 3),
    (1, "a", [2.0, np.ones(2)]),
    Pair(1, {"x": np.float64(1)}),
    collections.OrderedDict(b=1, a=np.int32(2)),
    collections.defaultdict(int, a=1),
    collections.UserDict(a=np.ones(1)),
    types.MappingProxyType({"a": 1}),
    collections.deque([1, np.ones(1)]),
    range(2),
]


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_collation_and_conversion(sample):
    seeded(lambda lib, d, g: structure([d.default_collate([sample, sample]), d.default_convert(sample)]))


def test_a_registered_collation_is_used(monkeypatch):
    from rushlight.utils.data._utils.collate import default_collate_fn_map

    monkeypatch.setitem(default_collate_fn_map, rushlight.Tensor, lambda batch, collate_fn_map: len(batch))
    assert list(rushlight.utils.data.DataLoader(table(rushlight), 6)) == [[6, 6], [4, 4]]


@pytest.mark.parametrize(
    "attempt",
    [
        lambda lib, d: d.default_collate([[1], [1, 2]]),
        lambda lib, d: d.default_collate([lib.ones(1), lib.ones(2)]),
        lambda lib, d: d.default_collate([None]),
        lambda lib, d: d.default_collate([np.array(["a"])]),
        lambda lib, d: d.TensorDataset(lib.ones(1), lib.ones(2)),
        lambda lib, d: d.StackDataset([1], [1, 2]),
        lambda lib, d: d.ConcatDataset([]),
        lambda lib, d: d.ConcatDataset([[1]])[1],
        lambda lib, d: d.ConcatDataset([[1]])[-2],
        lambda lib, d: list(d.ChainDataset([[1]])),
        lambda lib, d: d.random_split(range(5), [2, 2]),
        lambda lib, d: d.random_split(range(5), [1.5, -0.5]),
        lambda lib, d: d.RandomSampler([]),
        lambda lib, d: d.RandomSampler([1], replacement=1),
        lambda lib, d: d.WeightedRandomSampler([[1.0]], 1),
        lambda lib, d: d.DistributedSampler([1], 2, 2),
        lambda lib, d: d.DistributedSampler([1]),
        lambda lib, d: d.DataLoader([1], 0),
        lambda lib, d: d.DataLoader([1], None, drop_last=True),
        lambda lib, d: d.DataLoader([1], shuffle=True, sampler=[0]),
        lambda lib, d: d.DataLoader([1], 2, batch_sampler=[[0]]),
        lambda lib, d: d.DataLoader(stream(lib, 1), shuffle=True),
        lambda lib, d: d.DataLoader([1], num_workers=-1),
        lambda lib, d: d.DataLoader([1], prefetch_factor=2),
        lambda lib, d: d.DataLoader([1], persistent_workers=True),
        lambda lib, d: d.DataLoader([1], multiprocessing_context="fork"),
        lambda lib, d: d.DataLoader([1], num_workers=1, multiprocessing_context="clone"),
        lambda lib, d: d.DataLoader([1], num_workers=1, multiprocessing_context=3),
        lambda lib, d: iter(d.DataLoader([1], timeout=1)),
        lambda lib, d: setattr(d.DataLoader([1]), "batch_size", 2),
        lambda lib, d: list(d.DataLoader(table(lib), batch_sampler=[[10]])),
    ],
)
def test_refusals(attempt):
    raises_like_pytorch(lambda lib: attempt(lib, lib.utils.data))
