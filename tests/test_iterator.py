"""The iterator and the reduction driver against NumPy: any strides, alignment, dtypes and threading."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
from tests.support import forced_threads

pytestmark = pytest.mark.core
DTYPES = ["uint8", "int16", "int64", "float16", "float32", "float64", "complex64"]
SIZES = st.sampled_from([0, 1, 1, 2, 3, 7, 17, 33, 70, 1100])
SHAPES = st.lists(SIZES, max_size=4).filter(lambda shape: np.prod([max(size, 1) for size in shape]) < 200_000)


@st.composite
def arrays(draw, shape, broadcast=True):
    """Small whole numbers, in any order of dimensions, with gaps and at any address."""
    shape = [1 if broadcast and draw(st.integers(0, 4)) == 0 else size for size in shape]
    dtype, order = np.dtype(draw(st.sampled_from(DTYPES))), draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2])) for _ in shape]
    frame_shape = [shape[dim] * steps[dim] for dim in order]
    memory = bytearray(int(np.prod(frame_shape)) * dtype.itemsize + 1)
    frame = np.ndarray(frame_shape, dtype, memory, draw(st.integers(0, 1)))
    frame[...] = np.random.default_rng(len(memory)).integers(0, 3, frame_shape)
    return frame.transpose(np.argsort(order))[(..., *(slice(None, None, step) for step in steps))]


@settings(max_examples=150)
@given(st.data(), SHAPES)
def test_pointwise(data, shape):
    a, b = data.draw(arrays(shape)), data.draw(arrays(shape[data.draw(st.integers(0, len(shape))) :]))
    x, y = rushlight.from_numpy(a), rushlight.from_numpy(b)
    with forced_threads():
        np.testing.assert_array_equal((x * y + 2).numpy(), a * b + 2)
        np.testing.assert_array_equal(rushlight.where(x == y, x, 7).numpy(), np.where(a == b, a, 7))


@settings(max_examples=150)
@given(st.data(), SHAPES)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_writes(data, shape):
    target, source = data.draw(arrays(shape, broadcast=False)), data.draw(arrays(shape))
    with forced_threads():
        rushlight.from_numpy(target).copy_(rushlight.from_numpy(source)).mul_(3)
    np.testing.assert_array_equal(target, np.broadcast_to(source * 3, shape))


@settings(max_examples=200)
@given(st.data(), SHAPES.filter(bool))
def test_reductions(data, shape):
    a = np.broadcast_to(data.draw(arrays(shape)), shape)
    dims = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    x = rushlight.from_numpy(a)
    with forced_threads():
        np.testing.assert_array_equal(x.sum(dims, dtype=rushlight.complex128).numpy(), a.sum(dims, np.complex128))
        np.testing.assert_array_equal(x.any(dims, keepdim=True).numpy(), a.any(dims, keepdims=True))


@pytest.mark.parametrize(
    ("shape", "dims"), [((700_001,), (0,)), ((90_001, 5), (0,)), ((3, 300_001), (1,)), ((40, 3, 9001), (0, 2))]
)
def test_long_sums_are_accurate_and_do_not_depend_on_the_thread_count(shape, dims):
    a = np.random.default_rng(0).random(shape)
    results = []
    for count in (1, 2, 5):
        with forced_threads(count):
            results.append(rushlight.from_numpy(a).sum(dims).tolist())
    assert results[0] == results[1] == results[2]
    singles = a.astype(np.float32)
    np.testing.assert_allclose(
        rushlight.from_numpy(singles).sum(dims).numpy(), singles.sum(dims, np.float64), rtol=1e-7
    )


def test_overlapping_writes_see_the_old_values():
    a = np.arange(3600.0).reshape(60, 60)
    for write in (lambda x: x[:, 1:].__iadd__(x[:, :-1]), lambda x: x.__iadd__(x.T), lambda x: x.__imul__(x[3])):
        expected, actual = a.copy(), rushlight.tensor(a)
        write(expected), write(actual)
        np.testing.assert_array_equal(actual.numpy(), expected)


def test_an_error_comes_out_of_a_threaded_loop():
    divisors = rushlight.ones(50_000, dtype=rushlight.int64)
    divisors[-3] = 0
    with forced_threads(), pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divisors // divisors
