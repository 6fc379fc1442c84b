"""Tensors in shared memory, and groups of processes."""

import functools
import os
import pickle
import signal
from multiprocessing.reduction import ForkingPickler

import pytest

import rushlight
import rushlight.multiprocessing as mp
from tests.workloads import add_index, fail_second

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def test_sharing_keeps_values_and_views():
    base = rushlight.arange(6.0)
    view = base[2:]
    assert not base.is_shared()
    assert view.share_memory_() is view and base.is_shared()
    address = base.data_ptr()
    base.share_memory_().add_(1)
    assert base.data_ptr() == address and view.tolist() == [3, 4, 5, 6]
    assert not base.clone().is_shared() and not pickle.loads(pickle.dumps(base)).is_shared()
    assert rushlight.empty(0).share_memory_().is_shared()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_write_to_shared_tensors(method):
    base = rushlight.zeros(2, 2).share_memory_()
    parameter = rushlight.nn.Parameter(rushlight.zeros(2)).share_memory_()
    mp.start_processes(add_index, (base[0], base.t()[1], parameter), nprocs=2, start_method=method)
    assert (base.tolist(), parameter.tolist()) == ([[1, 3], [0, 2]], [1, 2])


def test_a_tensor_put_in_a_queue_is_shared_from_then_on():
    context = mp.get_context("fork")
    queue, tensor = context.SimpleQueue(), rushlight.zeros(3)
    child = context.Process(target=lambda: queue.get().add_(5))
    child.start()
    queue.put(tensor[1:])
    child.join()
    assert tensor.is_shared() and tensor.tolist() == [0, 5, 5]


def test_a_shared_mapping_of_a_file_stays_on_that_file(tmp_path):
    storage = rushlight.UntypedStorage.from_file(str(tmp_path / "bytes"), shared=True, nbytes=2)
    assert storage.is_shared()
    pickle.loads(ForkingPickler.dumps(storage.share_memory_())).fill_(7)
    assert (tmp_path / "bytes").read_bytes() == bytes([7, 7])


def test_a_tensor_with_a_graph_is_refused():
    with pytest.raises(RuntimeError, match="detach"):
        ForkingPickler.dumps(rushlight.ones(1, requires_grad=True) * 2)


def test_memory_that_arrives_twice_has_one_address():
    tensor = rushlight.ones(3, dtype=rushlight.int16)
    first, second = (pickle.loads(ForkingPickler.dumps(tensor)) for _ in range(2))
    assert first.data_ptr() == second.data_ptr() == tensor.data_ptr() and first.dtype == rushlight.int16


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts descriptors through /proc")
def test_a_shared_storage_holds_one_descriptor_while_it_lives():
    before = len(os.listdir("/proc/self/fd"))
    tensors = [rushlight.ones(3).share_memory_() for _ in range(10)]
    assert len(os.listdir("/proc/self/fd")) == before + len(tensors)
    del tensors
    assert len(os.listdir("/proc/self/fd")) == before


@pytest.mark.parametrize(
    ("how", "kind", "text"),
    [
        (functools.partial(int, "x"), mp.ProcessRaisedException, r"Traceback[\s\S]*ValueError"),
        (functools.partial(os._exit, 4), mp.ProcessExitedException, "code 4"),
        (functools.partial(signal.raise_signal, signal.SIGKILL), mp.ProcessExitedException, "SIGKILL"),
    ],
)
def test_one_failure_ends_the_group(how, kind, text):
    with pytest.raises(kind, match=text) as caught:
        mp.spawn(fail_second, (how,), nprocs=3, start_method="fork")
    assert pickle.loads(pickle.dumps(caught.value)).error_index == 1
    assert not mp.active_children()


def test_joining_later():
    go = mp.get_context("fork").Event()
    group = mp.spawn(lambda _: go.wait(), join=False, start_method="fork")
    assert not group.join(timeout=0.01)
    go.set()
    assert group.join() and len(group.pids()) == 1


def test_an_unknown_sharing_strategy_is_refused():
    with pytest.raises(AssertionError, match="file_descriptor"):
        mp.set_sharing_strategy("post")
