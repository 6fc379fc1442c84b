"""Who keeps what alive: cycles, deep graphs, leaks, shared memory, the allocator, and threads."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rushlight
from rushlight import _core
from tests.limits import needs_reuse

pytestmark = pytest.mark.core
DEEP = 100_000


class Identity(rushlight.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad


@pytest.fixture
def without_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def live_bytes():
    return _core.allocator_statistics()[0]


@pytest.mark.parametrize(
    "operation", [rushlight.exp, lambda x: x.softmax(0), lambda x: x.clone()[1:].tanh_(), Identity.apply]
)
def test_a_graph_is_freed_without_the_collector(operation, without_collector):
    x = rushlight.ones(300, requires_grad=True)
    before, result = live_bytes(), operation(x * 2)
    node = weakref.ref(result.grad_fn)
    del result
    assert node() is None
    assert live_bytes() == before


def _saved_then_overwritten(x):
    y = x * 1
    return y.add_(y * y)


def _hook_holding_its_tensor(x):
    y = x * 1
    y.register_hook(lambda grad: y)
    return y


def _gradient_with_a_graph(x):
    y = x.detach().requires_grad_()
    (y * y).sum().backward(create_graph=True)
    return y


def _own_attribute(x):
    y = x * 1
    y.itself = y[0]
    return y


@pytest.mark.parametrize(
    "make", [_saved_then_overwritten, _hook_holding_its_tensor, _gradient_with_a_graph, _own_attribute]
)
def test_cycles_are_collected(make, without_collector):
    seen = weakref.ref(make(rushlight.ones(3, requires_grad=True)))
    assert seen() is not None
    gc.collect()
    assert seen() is None


@pytest.mark.parametrize(
    ("step", "length"), [(lambda y: y * 1, DEEP), (lambda y: y.view(1), DEEP), (Identity.apply, DEEP // 4)]
)
def test_deep_graphs_need_no_deep_stack(step, length):
    def run():
        y = x = rushlight.ones(1, requires_grad=True)
        for _ in range(length):
            y = step(y)
        y.backward(retain_graph=True)
        return x.grad.item()

    before = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(run).result() == 1
    finally:
        threading.stack_size(before)


def test_long_chains_of_gradients_and_of_loans_are_freed():
    first = last = rushlight.ones(1)
    for _ in range(DEEP):
        last.grad = rushlight.ones(1)
        last = last.grad
    borrowed = rushlight.ones(1)
    for _ in range(DEEP // 4):
        borrowed = rushlight.from_numpy(borrowed.numpy())
    seen = weakref.ref(last)
    del last, first, borrowed
    assert seen() is None


def test_a_leaf_holds_its_accumulator_weakly(without_collector):
    x = rushlight.ones(1, requires_grad=True)
    y = x * 2
    accumulator = weakref.ref(y.grad_fn.next_functions[0][0])
    assert (x * 3).grad_fn.next_functions[0][0] is accumulator()
    del y
    assert accumulator() is None


def test_backward_frees_saved_tensors_as_it_goes():
    x, seen = rushlight.ones(1000, requires_grad=True), []
    middle = x.exp()
    storage = weakref.ref(middle.untyped_storage())
    x.register_hook(lambda grad: seen.append(storage()))
    loss = middle.sin().sum()
    del middle
    loss.backward()
    assert seen == [None]


def test_calls_and_errors_leak_nothing():
    x, shape, number = rushlight.ones(2, 3, requires_grad=True), [3, 2], float("2.5")
    failures = [lambda: x + x.t(), lambda: x.view("text"), lambda: x[5], lambda: rushlight.tensor([[1], [2, 3]])]

    def counts_after(rounds):
        for _ in range(rounds):
            (rushlight.cat([x, x]).reshape(-1)[1:] * number).clone().mul_(2).max(0).values.backward()
            x.reshape(shape).tolist(), x.shape[1:], np.from_dlpack(x.detach()), Identity.apply(x)
            for fail in failures:
                with pytest.raises((RuntimeError, TypeError, IndexError, ValueError)):
                    fail()
        gc.collect()
        return (
            [sys.getrefcount(value) for value in (x, shape, number, x.dtype, type(x))],
            live_bytes(),
            len(gc.get_objects()),
        )

    counts_after(50)
    (references, memory, objects), later = counts_after(1), counts_after(300)
    assert later[:2] == (references, memory)
    assert later[2] < objects + 100


def test_exported_memory_is_pinned_and_then_released():
    x = rushlight.full((1000,), 4.0)
    for export in (rushlight.Tensor.numpy, np.from_dlpack):
        shared = export(x)
        with pytest.raises(RuntimeError, match="lent"):
            x.resize_(100_000)
        shared[0] = 5
        assert x[0] == 5
        del shared
    assert x.resize_(100_000)[999] == 4


def test_borrowed_memory_is_kept_and_respected():
    array = np.arange(12.0).reshape(3, 4)[:, ::2].T
    lender, x = weakref.ref(array), rushlight.from_numpy(array)
    array.flags.writeable = False
    with pytest.raises(RuntimeError, match="read-only"):
        rushlight.from_numpy(array).add_(1)
    del array
    assert x.tolist() == [[0, 4, 8], [2, 6, 10]]
    del x
    assert lender() is None


def test_a_tensor_whose_storage_shrank_is_refused():
    x = rushlight.ones(5000)
    x.untyped_storage().resize_(4)
    for use in (x.sum, x.tolist, x.numpy, x.zero_, lambda: x @ x, lambda: x.softmax(0), x[-1].item):
        with pytest.raises(RuntimeError, match="storage has 4"):
            use()


@pytest.mark.parametrize("shape", [(-1,), (2**32, 2**32), (2**62,), (2**46,), (0, 2**62, 2**62), (1,) * 65])
def test_impossible_sizes_are_refused(shape):
    with pytest.raises(RuntimeError):
        rushlight.zeros(shape)


def test_objects_cannot_be_made_without_their_constructor():
    for kind in (rushlight.Tensor, rushlight.UntypedStorage, rushlight.device, rushlight.dtype, _core.Node):
        with pytest.raises(TypeError):
            object.__new__(kind)


@needs_reuse
def test_the_allocator_reuses_blocks_within_its_bound():
    rushlight.empty(1 << 20)
    fresh = _core.allocator_statistics()[3]
    rushlight.empty(1 << 20)
    assert _core.allocator_statistics()[3] == fresh
    for step in range(200):
        rushlight.empty(int(1e5 * 1.03**step))
        live, peak, cached, _ = _core.allocator_statistics()
        assert live + cached <= 1.5 * peak + (32 << 20)
    _core.empty_cache()
    assert _core.allocator_statistics()[2] == 0


@pytest.mark.threaded
def test_threads_share_a_leaf_but_not_their_modes():
    weight = rushlight.ones(100_000, requires_grad=True)

    def train(factor):
        for _ in range(25):
            (weight * factor).sum().backward()

    with rushlight.no_grad(), ThreadPoolExecutor(4) as pool:
        list(pool.map(train, [1, 2, 3, 4]))
    assert (weight.grad == 250).all()


@pytest.mark.threaded
def test_another_thread_cannot_pull_memory_from_under_a_kernel():
    x, done = rushlight.ones(400_000), threading.Event()

    def meddle():
        while not done.is_set():
            x.data = rushlight.ones(400_000)

    with ThreadPoolExecutor(1) as pool:
        meddling = pool.submit(meddle)
        try:
            assert {(x + x).sum().item() for _ in range(40)} == {800_000}
        finally:
            done.set()
        meddling.result()
