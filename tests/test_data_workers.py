"""The loader's worker processes: order, seeds, what can be sent, failures, and what is left afterwards."""

import functools
import gc
import multiprocessing
import os
import select
import signal
import threading

import numpy as np
import pytest

import rushlight
from rushlight.utils.data import DataLoader
from rushlight.utils.data._utils import pool
from tests.support import assert_same
from tests.test_data import seeded
from tests.workloads import Items, draws, our_draws, process_id

pytestmark = [pytest.mark.filterwarnings("ignore:.*worker processes"), pytest.mark.filterwarnings("ignore:.*fork")]

FORK = multiprocessing.get_context("fork")
# Only a test that fails ever waits this long.
PATIENCE = 30


@pytest.fixture(autouse=True)
def no_worker_is_left(monkeypatch):
    monkeypatch.setattr(pool, "SECONDS_TO_FINISH", 0.2)
    yield
    if multiprocessing.active_children():
        gc.collect()
    assert not multiprocessing.active_children()


def loader(length, get, **settings):
    defaults = {"batch_size": None, "num_workers": 2, "multiprocessing_context": FORK, "timeout": PATIENCE}
    return DataLoader(Items(length, get), **defaults | settings)


def hang(*_):
    threading.Event().wait(PATIENCE)


@pytest.mark.parametrize("persistent", [False, True])
def test_order_and_seeds_are_pytorchs(persistent):
    def run(lib, data, generator):
        dataset = Items(11, functools.partial(draws, lib))
        batches = data.DataLoader(
            dataset, 2, True, num_workers=2, persistent_workers=persistent, multiprocessing_context=FORK
        )
        return list(batches), list(batches)

    seeded(run)


def test_a_sampler_that_shuffles_when_called_draws_as_in_pytorch():
    def run(lib, data, generator):
        class Eager:
            def __iter__(self):
                return iter(lib.randperm(5).tolist())

        return list(data.DataLoader(range(5), None, sampler=Eager(), num_workers=1, multiprocessing_context=FORK))

    seeded(run)


@pytest.mark.parametrize("drop_last", [False, True])
def test_streams_of_different_lengths_interleave_as_in_pytorch(drop_last):
    def run(lib, data, generator):
        class Shards(data.IterableDataset):
            def __iter__(self):
                number = data.get_worker_info().id
                return iter(range(100 * number, 100 * number + (3, 0, 9)[number]))

        batches = data.DataLoader(
            Shards(), 2, num_workers=3, drop_last=drop_last, persistent_workers=True, multiprocessing_context=FORK
        )
        return next(iter(batches)), list(batches), list(batches)

    seeded(run)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_start_methods_agree(method):
    def run(context):
        rushlight.manual_seed(0)
        dataset = rushlight.utils.data.StackDataset(Items(4, our_draws), rushlight.arange(8.0)[::2])
        return list(DataLoader(dataset, 2, num_workers=1, multiprocessing_context=context, timeout=PATIENCE))

    assert_same(run(method), run("fork"), tolerance=0)


def test_persistent_workers_outlast_an_abandoned_epoch():
    batches = loader(9, lambda i: (i, os.getpid()), persistent_workers=True, prefetch_factor=3)
    first = next(iter(batches))
    second = list(batches)
    assert second[0] == first and [index for index, _ in second] == list(range(9))


def test_tensors_of_every_kind_arrive():
    base = rushlight.arange(24.0).view(1, 2, 3, 4)
    marked = rushlight.ones(2)
    marked.label = "kept"
    sent = [
        base[0, 1, ::2],
        base.contiguous(memory_format=rushlight.channels_last),
        base.bfloat16(),
        base > 3,
        (base * 1j).conj(),
        base[0, 0, 0, :1].expand(5),
        rushlight.empty(0, 3),
        rushlight.tensor(2.0, requires_grad=True),
        rushlight.nn.Parameter(rushlight.ones(3)),
        rushlight.arange(300_000),
        np.arange(5),
        marked,
    ]
    (arrived,) = loader(1, lambda _: sent, collate_fn=lambda sample: sample)
    assert_same(arrived, sent, tolerance=0)
    assert list(map(type, arrived)) == list(map(type, sent))
    assert arrived[1].stride() == sent[1].stride() and arrived[7].requires_grad and arrived[-1].label == "kept"
    assert arrived[0].untyped_storage().nbytes() == 8 * 4


def test_long_lists_of_keys_and_deep_prefetching():
    keys = [list(range(start, start + 50_000)) for start in range(9)]
    batches = DataLoader(
        range(10**6), batch_sampler=keys, collate_fn=list, num_workers=1, prefetch_factor=8, timeout=PATIENCE
    )
    assert list(batches) == keys


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts descriptors through /proc")
def test_batches_and_finished_epochs_hold_no_descriptors():
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    batches = iter(loader(60, lambda i: rushlight.full((5000,), i)))
    kept = list(batches)
    assert len(os.listdir("/proc/self/fd")) == before
    assert [batch.sum().item() for batch in kept] == [5000 * i for i in range(60)]


def test_out_of_order_batches_do_not_wait_for_a_slow_one():
    go = FORK.Event()
    batches = iter(loader(8, lambda i: go.wait(PATIENCE) and i if i == 0 else i, in_order=False))
    early = [next(batches) for _ in range(6)]
    go.set()
    assert (early, list(batches)) == ([1, 3, 4, 5, 6, 7], [0, 2])


def test_an_exception_comes_with_its_traceback_and_the_epoch_goes_on():
    batches = iter(loader(3, lambda i: {0: "a", 2: "c"}[i]))
    assert next(batches) == "a"
    with pytest.raises(KeyError, match=r"worker process 1:\nTraceback[\s\S]*test_data_workers.py"):
        next(batches)
    assert list(batches) == ["c"]


def raising(error):
    def fail(_):
        raise error

    return fail


def local_error():
    class Local(ZeroDivisionError):
        pass

    return Local("cause")


@pytest.mark.parametrize(
    ("settings", "kind", "text"),
    [
        ({"get": raising(UnicodeDecodeError("utf-8", b"a", 0, 1, "cause"))}, RuntimeError, "cause"),
        ({"get": raising(local_error())}, ZeroDivisionError, "cause"),
        ({"get": abs, "worker_init_fn": raising(OSError("cause"))}, OSError, "cause"),
        ({"get": lambda _: threading.Lock()}, TypeError, "pickle"),
        ({"get": lambda _: rushlight.ones(1, requires_grad=True) * 2}, RuntimeError, "detach"),
        ({"get": lambda _: os._exit(3)}, RuntimeError, "exited with code 3"),
        ({"get": lambda i: os.kill(os.getpid(), signal.SIGKILL) if i else hang()}, RuntimeError, "worker 1 .*SIGKILL"),
        ({"get": hang, "timeout": 0.05}, RuntimeError, "timed out"),
    ],
)
def test_failures_are_reported(settings, kind, text):
    with pytest.raises(kind, match=text):
        list(loader(4, **settings))


def test_a_dead_worker_fails_the_epoch_but_not_the_next():
    batches = loader(50, process_id, persistent_workers=True)
    epoch = iter(batches)
    os.kill(next(epoch), signal.SIGKILL)
    for text in ("SIGKILL", "cannot go on"):
        with pytest.raises(RuntimeError, match=text):
            list(epoch)
    assert len(list(batches)) == 50


def test_ctrl_c_interrupts_the_wait_and_loses_nothing():
    go = FORK.Event()
    batches = iter(loader(4, lambda i: (i, os.getpid()) if i < 2 or go.wait(PATIENCE) else None))
    for _ in range(2):
        os.kill(next(batches)[1], signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        next(batches)
    go.set()
    assert [index for index, _ in batches] == [2, 3]


def test_dropping_an_iterator_stops_even_a_worker_that_ignores_sigterm(monkeypatch):
    monkeypatch.setattr(pool, "SECONDS_TO_TERMINATE", 0.05)
    batches = iter(
        loader(9, lambda i: i and hang(), worker_init_fn=lambda _: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    )
    next(batches)
    del batches
    assert not multiprocessing.active_children()


def test_a_busy_worker_ends_with_its_parent():
    # Every descendant inherits the writing end, so the pipe closes only when all have ended.
    reading, writing = os.pipe()

    def train():
        batches = iter(loader(9, lambda i: i < 2 or threading.Event().wait(2 * PATIENCE)))
        next(batches), next(batches)
        os.kill(os.getpid(), signal.SIGKILL)

    trainer = FORK.Process(target=train)
    trainer.start()
    os.close(writing)
    assert select.select([reading], [], [], PATIENCE)[0]
    trainer.join()
    os.close(reading)
    assert trainer.exitcode == -signal.SIGKILL


def test_a_second_loaders_workers_leave_the_first_alone():
    outer = iter(loader(6, abs))
    assert [(index, list(loader(2, abs))) for index in outer] == [(index, [0, 1]) for index in range(6)]
