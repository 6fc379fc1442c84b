"""What the samples of pointwise operators cannot express."""

import numpy as np
import pytest

import rushlight
from tests.support import forced_threads

pytestmark = pytest.mark.core


@pytest.mark.parametrize("step", [1, 2])
def test_overlapping_windows_are_updated_once_each(step):
    line = rushlight.zeros(200)[::step]
    windows = line.unfold(0, 40, 1)
    with forced_threads():
        windows.add_(1)
    np.testing.assert_array_equal(line.numpy(), np.convolve(np.ones(len(windows)), np.ones(40)))


def test_a_comparison_writes_into_any_dtype():
    x = rushlight.tensor([1.0, 2.0, 3.0], dtype=rushlight.bfloat16)
    assert x.ge_(2).tolist() == [0, 1, 1]
    assert rushlight.lt(x, 1, out=rushlight.empty(3, dtype=rushlight.complex64)).tolist() == [1, 0, 0]


def test_a_zero_divisor_is_found_on_any_thread():
    divisors = rushlight.ones(99, dtype=rushlight.int32)
    divisors[-2] = 0
    for name in ("floor_divide", "remainder", "fmod"):
        with forced_threads(), pytest.raises(RuntimeError, match="by zero"):
            getattr(divisors, name)(divisors)


NARROW = ["a + b", "a.sub(b, alpha=3)", "a * 7", "a * 300", "a + -1", "-a", "~a", "a.abs()", "a.clamp(9, 99)", "a ^ b"]
NARROW += ["a < b", "a < 300", "a > -1", "a == 2**32 + 1", "a < wide", "a.maximum(b)", "a.amax(1)", "a.amin(0)"]


@pytest.mark.parametrize("dtype", [rushlight.uint8, rushlight.int32])
@pytest.mark.parametrize("statement", NARROW)
def test_narrow_integers_compute_as_int64_does(statement, dtype):
    a, b = rushlight.randint(-(2**31), 2**31, (2, 3, 211), generator=rushlight.Generator().manual_seed(0)).to(dtype)
    a[0, 0] = 1
    wide = rushlight.tensor(2**32 + 5)
    narrow = eval(statement, {"a": a, "b": b, "wide": wide})
    assert narrow.tolist() == eval(statement, {"a": a.long(), "b": b.long(), "wide": wide}).to(narrow.dtype).tolist()


@pytest.mark.parametrize("width", [9, 100, 128])
def test_a_repeated_short_row(width):
    x, row = rushlight.rand(3, 1001, width), rushlight.rand(3, 1, width)
    assert (x - row).equal(x - row.expand_as(x).contiguous())


def test_equal_looks_beyond_the_first_element():
    x = rushlight.zeros(200, 200)
    assert [x.equal(x.index_fill(0, rushlight.tensor(row), 1)) for row in (0, 199)] == [False, False]
    assert x.equal(x.clone())


@pytest.mark.parametrize("width", [256, 300, 8192 + 100, 8192 + 300])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_a_number_for_each_long_row(width, dtype):
    x = np.random.default_rng(0).integers(-99, 99, (2, 3, width)).astype(dtype)
    low, high = -np.arange(3, dtype="int8").reshape(3, 1), np.arange(6, dtype=dtype).reshape(2, 3, 1)
    with forced_threads():
        held = rushlight.from_numpy(x).clamp(rushlight.from_numpy(low), rushlight.from_numpy(high))
    np.testing.assert_array_equal(held.numpy(), x.clip(low, high))
