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
