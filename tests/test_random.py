"""Generators, and the place in the stream after each kind of draw. The draws' values are in `samples/`."""

import copy
import pickle
import threading

import numpy as np
import pytest

import rushlight
from tests.support import assert_same, forced_threads, from_torch, pytorch, to_torch

DRAWS = {
    "rand": lambda lib: lib.rand(701),
    "rand double": lambda lib: lib.rand(701, dtype=lib.float64),
    "randn odd": lambda lib: lib.randn(3),
    "randn blocks": lambda lib: lib.randn(5000),
    "randn half": lambda lib: lib.randn(21, dtype=lib.float16),
    "randn strided": lambda lib: lib.empty(5, 7).t().normal_(),
    "randn out": lambda lib: lib.randn(3, out=lib.empty(3, dtype=lib.float64)),
    "randint": lambda lib: lib.randint(-4, 2**33, (301,)),
    "randint rounded": lambda lib: lib.empty(9).random_(-(2**30) - 7, 2**30),
    "randperm": lambda lib: lib.randperm(1300),
    "dropout": lambda lib: lib.nn.functional.dropout(lib.ones(41, 31), 0.1),
    "dropout in place": lambda lib: lib.nn.functional.alpha_dropout(lib.ones(41), 0.1, True, True),
    "multinomial": lambda lib: lib.multinomial(lib.rand(4, 50), 7, replacement=True),
    "meta": lambda lib: lib.randn(40, device="meta").shape,
}


@pytest.mark.filterwarnings("ignore:.*out of bounds")
@pytest.mark.parametrize("seed", [0, 2**40 + 5, -3])
def test_a_sequence_of_draws_follows_pytorch(seed):
    torch = pytorch()
    rushlight.manual_seed(seed), torch.manual_seed(seed)
    for name, draw in [*DRAWS.items()] * 2:
        assert_same(draw(rushlight), draw(torch))
        assert rushlight.get_rng_state()[:5016].tolist() == torch.get_rng_state()[:5016].tolist(), name
    assert rushlight.initial_seed() == torch.initial_seed()


def test_states_pass_between_the_libraries_with_the_spare_normal():
    torch = pytorch()
    ours, theirs = rushlight.Generator(), torch.Generator()
    assert ours.get_state().tolist() == theirs.get_state().tolist()
    torch.randn(3, generator=theirs)
    ours.set_state(from_torch(theirs.get_state()))
    assert_same(rushlight.randn(2, generator=ours), torch.randn(2, generator=theirs))
    rushlight.randn(700, generator=ours)
    theirs.set_state(to_torch(ours.get_state()))
    assert_same(rushlight.randn(3, generator=ours), torch.randn(3, generator=theirs))


@pytest.mark.core
def test_the_engine_is_mt19937_across_refills():
    words = np.random.RandomState(7).randint(0, 2**32, 5000, dtype=np.uint64)
    generator = rushlight.Generator().manual_seed(7)
    units = rushlight.cat([rushlight.rand(count, generator=generator) for count in (1, 622, 1, 1, 624, 0, 3751)])
    assert units.tolist() == (words % 2**24 / 2**24).tolist()


@pytest.mark.core
@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64])
def test_normal_blocks_are_box_muller_at_any_thread_count(dtype):
    rushlight.manual_seed(1)
    radii, turns = rushlight.rand(2000, 2, 8, dtype=dtype).double().numpy().transpose(1, 0, 2)
    expected = np.sqrt(-2 * np.log1p(-radii)) * np.exp(2j * np.pi * turns)
    rushlight.manual_seed(1)
    with forced_threads():
        drawn = rushlight.randn(2000, 2, 8, dtype=dtype)
    np.testing.assert_allclose(drawn.numpy(), np.stack([expected.real, expected.imag], 1), rtol=0, atol=3e-6)


@pytest.mark.core
@pytest.mark.threaded
def test_threads_share_one_stream_without_repeats():
    generator, parts = rushlight.Generator(), []

    def draw():
        parts.extend(rushlight.randint(2**62, (2000,), generator=generator).tolist() for _ in range(20))

    threads = [threading.Thread(target=draw) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    alone = rushlight.randint(2**62, (120_000,), generator=rushlight.Generator())
    assert sorted(value for part in parts for value in part) == sorted(alone.tolist())


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.bfloat16])
def test_rounding_never_reaches_the_upper_bound(dtype):
    rushlight.manual_seed(0)
    assert rushlight.rand(50_000, dtype=dtype).max().item() < 1
    assert rushlight.empty(50_000, dtype=dtype).random_(0, 8192).max().item() < 8192


def test_copies_and_forks_continue_the_same_stream():
    generator = rushlight.Generator().manual_seed(3)
    rushlight.rand(5, generator=generator)
    twins = [copy.deepcopy(generator), pickle.loads(pickle.dumps(generator)), generator.clone_state()]
    expected = rushlight.rand(4, generator=generator).tolist()
    assert [rushlight.rand(4, generator=twin).tolist() for twin in twins] == [expected] * 3
    with rushlight.random.fork_rng():
        inside = rushlight.rand(4).tolist()
    assert rushlight.rand(4).tolist() == inside
    assert rushlight.seed() == rushlight.initial_seed() != rushlight.seed()


@pytest.mark.core
def test_bad_seeds_and_states_leave_the_generator_as_it_was():
    generator = rushlight.Generator()
    before = generator.get_state()
    past_the_end = before.clone()
    past_the_end[17] = 9
    for error, change in [
        (ValueError, lambda: generator.manual_seed(2**64)),
        (RuntimeError, lambda: generator.manual_seed(0.5)),
        (TypeError, lambda: generator.set_state(before.float())),
        (TypeError, lambda: generator.set_state(None)),
        (RuntimeError, lambda: generator.set_state(before[:100])),
        (RuntimeError, lambda: generator.set_state(rushlight.zeros_like(before))),
        (RuntimeError, lambda: generator.set_state(past_the_end)),
        (RuntimeError, lambda: rushlight.Generator("meta")),
    ]:
        with pytest.raises(error):
            change()
    assert generator.get_state().tolist() == before.tolist()


def test_dropout_that_does_nothing_returns_its_input():
    x = rushlight.ones(3, requires_grad=True)
    assert rushlight.nn.functional.dropout(x, 0.5, training=False, inplace=True) is x
    assert x._version == 0
