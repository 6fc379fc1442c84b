"""`autograd.functional` and `utils.checkpoint`."""

import weakref

import pytest
import torch.utils.checkpoint  # noqa: F401

import rushlight
from rushlight.utils.checkpoint import CheckpointError, checkpoint
from tests.scenarios import same_error
from tests.support import assert_same, pytorch


def both(run):
    assert_same(run(rushlight), run(pytorch()))


def point(lib):
    return tuple(lib.linspace(0.2, 1, n, dtype=lib.float64).requires_grad_() for n in (3, 2))


def pair(x, y):
    return x.sin() * y.sum(), x[:2] ** 3


def energy(x, y):
    return (x.exp().sum() * y**3).sum()


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "vhp", "hvp"])
def test_functional(name, create_graph):
    def run(lib):
        function, inputs = (energy if "h" in name else pair), point(lib)
        vector = () if name in ("jacobian", "hessian") else (tuple(x.detach().cos() for x in inputs),)
        results = getattr(lib.autograd.functional, name)(function, inputs, *vector, create_graph=create_graph)
        total = sum((block**2).sum() for row in results for block in (row if isinstance(row, tuple) else [row]))
        return results, total.requires_grad, create_graph and lib.autograd.grad(total, inputs)

    both(run)


def test_functional_with_single_tensors():
    both(lambda lib: lib.autograd.functional.hessian(lambda x: (x**3).sum(), point(lib)[0]))
    both(lambda lib: lib.autograd.functional.hessian(lambda x: x.sum(), point(lib)[0]))
    same_error(lambda lib: lib.autograd.functional.jacobian(pair, point(lib), strict=True))
    same_error(lambda lib: lib.autograd.functional.hessian(pair, point(lib)))
    same_error(lambda lib: lib.autograd.functional.vjp(pair, point(lib)))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint_replays_random_numbers_and_nests(reentrant):
    def run(lib):
        wrap = lib.utils.checkpoint.checkpoint
        x, weight = point(lib)

        def inner(x, scale):
            return lib.nn.functional.dropout(x.repeat(4) * weight[0], 0.5).sin() * scale, "text"

        lib.manual_seed(0)
        y = wrap(lambda x: wrap(inner, x.exp(), 2, use_reentrant=reentrant)[0].tanh(), x, use_reentrant=reentrant)
        between = lib.rand(2)
        y.sum().backward()
        return y, x.grad, weight.grad, between, lib.rand(2)

    both(run)


def test_checkpoint_gives_second_derivatives_and_takes_keywords():
    def run(lib):
        x = point(lib)[0]
        y = lib.utils.checkpoint.checkpoint(lambda x, power: x.sin() ** power, x, power=3, use_reentrant=False)
        (first,) = lib.autograd.grad(y.sum(), x, create_graph=True)
        steps = [lib.sin, lib.exp, lib.tanh]
        chained = lib.utils.checkpoint.checkpoint_sequential(steps, 2, x, use_reentrant=False)
        return first, lib.autograd.grad(first.sum() + chained.sum(), x)

    both(run)
    same_error(
        lambda lib: lib.autograd.grad(
            lib.utils.checkpoint.checkpoint(lib.sin, (x := point(lib)[0]), use_reentrant=True).sum(), x
        )
    )


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoint_keeps_no_intermediate(reentrant):
    storages = []

    def block(x):
        middle = x.exp()
        storages.append(weakref.ref(middle.untyped_storage()))
        return middle.sin()

    y = checkpoint(block, point(rushlight)[0], use_reentrant=reentrant)
    assert [storage() for storage in storages] == [None]
    y.sum().backward()
    assert [storage() for storage in storages] == [None, None]


def test_checkpoint_notices_a_different_second_run():
    lengths = iter([3, 2])
    y = checkpoint(lambda x: x[: next(lengths)].sin(), point(rushlight)[0], use_reentrant=False)
    with pytest.raises(CheckpointError, match="recomputed"):
        y.sum().backward()


def test_checkpoint_refuses_a_shorter_second_run_even_for_a_tensor_that_it_saved():
    runs = iter([lambda x: (x.sin(), x.exp()), lambda x: (x.exp(), x)])
    first, _ = checkpoint(lambda x: next(runs)(x), point(rushlight)[0], use_reentrant=False)
    with pytest.raises(CheckpointError, match="fewer"):
        first.sum().backward()


def test_tangents_pass_through_a_checkpoint():
    x = rushlight.tensor([1.0, 2.0])
    jacobian = rushlight.func.jacfwd(lambda x: checkpoint(rushlight.square, x, use_reentrant=False))(x)
    assert jacobian.tolist() == [[2, 0], [0, 4]]


def test_a_queued_callback_runs_after_the_outermost_pass():
    queue, events = rushlight.autograd.Variable._execution_engine.queue_callback, []
    inner, outer = rushlight.ones(1, requires_grad=True), rushlight.ones(1, requires_grad=True)
    nested = inner * 2
    inner.register_hook(lambda grad: queue(lambda: events.append(outer.grad.item())))
    result = outer * 3
    result.register_hook(lambda grad: nested.backward())
    result.backward()
    assert events == [3]
    with pytest.raises(RuntimeError, match="no backward pass"):
        queue(print)
