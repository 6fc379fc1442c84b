"""Our own elementary functions, in units in the last place, over the whole range of each dtype."""

import math
import platform

import numpy as np
import pytest

import rushlight
from rushlight.declare.kernel_table import instruction_set

pytestmark = [pytest.mark.core, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

# The float32 that is closest to a multiple of pi / 2, and the neighbourhoods where exp overflows and underflows.
AWKWARD = [0.0, 1.0, math.inf, math.nan, math.pi, math.pi / 2, 16367173 * 2.0**72, 88.72, 88.73, 89.4, 103.9, 709.78]
AWKWARD += [6381956970095103 * 2.0**797]  # the closest float64

FLOAT32_LIMITS = {
    "exp": (np.exp, 1.5),
    "exp2": (np.exp2, 1.5),
    "expm1": (np.expm1, 2),
    "log": (np.log, 1.5),
    "log2": (np.log2, 2),
    "log10": (np.log10, 2),
    "log1p": (np.log1p, 2),
    "sin": (np.sin, 2.5),
    "cos": (np.cos, 2.5),
    "tan": (np.tan, 4),
    "asin": (np.arcsin, 3),
    "acos": (np.arccos, 3),
    "atan": (np.arctan, 3),
    "sinh": (np.sinh, 5),
    "cosh": (np.cosh, 4),
    "tanh": (np.tanh, 3),
    "erf": (np.vectorize(math.erf), 2),
    "erfc": (np.vectorize(math.erfc), 6),
}
OURS_IN_FLOAT64 = ["exp", "exp2", "expm1", "log", "log2", "log1p", "sinh", "cosh", "tanh", "sin", "cos", "erf"]


def arguments(dtype, count=8000):
    """Random bit patterns, which spread over all exponents, and numbers of the usual sizes."""
    generator = np.random.default_rng(0)
    patterns = np.frombuffer(generator.bytes(count * np.dtype(dtype).itemsize), dtype)
    usual = [generator.uniform(-bound, bound, count) for bound in (1, 4, 12, 110, 760)]
    tiny = np.finfo(dtype).smallest_subnormal * np.array([1, 3, 1001])
    return np.concatenate([patterns, *usual, tiny, -tiny, AWKWARD, np.negative(AWKWARD)]).astype(dtype)


def assert_within(actual, exact, limit):
    rounded = exact.astype(actual.dtype)
    special = ~np.isfinite(rounded)
    np.testing.assert_array_equal(actual[special], rounded[special])
    np.testing.assert_array_equal(np.signbit(actual[~special]), np.signbit(rounded[~special]))
    errors = np.abs(actual[~special] - exact[~special]) / np.spacing(np.abs(rounded[~special]))
    assert errors.max() <= limit


@pytest.mark.parametrize("name", FLOAT32_LIMITS)
def test_float32(name):
    reference, limit = FLOAT32_LIMITS[name]
    x = arguments(np.float32)
    assert_within(getattr(rushlight, name)(rushlight.from_numpy(x)).numpy(), reference(x.astype(np.float64)), limit)


@pytest.mark.parametrize("name", OURS_IN_FLOAT64)
def test_float64(name):
    if name in ("sin", "cos") and instruction_set == "baseline" and platform.machine() == "x86_64":
        pytest.skip("ours need a fused multiply-add, so these are the C library's")
    reference, limit = FLOAT32_LIMITS[name]
    x = arguments(np.float64)
    assert_within(getattr(rushlight, name)(rushlight.from_numpy(x)).numpy(), reference(x.astype(np.longdouble)), limit)


@pytest.mark.parametrize(
    ("name", "reference", "limit"),
    [("pow", np.power, 1), ("atan2", np.arctan2, 3), ("hypot", np.hypot, 1), ("fmod", np.fmod, 0)],
)
def test_two_arguments(name, reference, limit):
    x = arguments(np.float32)
    y = np.random.default_rng(1).permutation(x)
    y[::3] = y[::3].round()
    actual = getattr(rushlight, name)(rushlight.from_numpy(x), rushlight.from_numpy(y)).numpy()
    assert_within(actual, reference(x.astype(np.float64), y.astype(np.float64)), limit)


def test_whole_logarithms_are_exact():
    assert rushlight.tensor([10.0**n for n in range(11)]).log10().tolist() == list(range(11))
    assert rushlight.tensor([2.0**n for n in range(-149, 128)]).log2().tolist() == list(range(-149, 128))


def test_erfinv_inverts_erf_into_the_tails():
    x = np.concatenate([np.logspace(-300, -1, 50), np.linspace(0.1, 0.9, 50), 1 - np.logspace(-15, -1, 50)])
    inverse = rushlight.from_numpy(x).erfinv().numpy()
    np.testing.assert_allclose(np.vectorize(math.erf)(inverse), x, rtol=1e-14)
    np.testing.assert_allclose(np.vectorize(math.erfc)(inverse), 1 - x, rtol=1e-11)


@pytest.mark.parametrize("name", ["exp", "log", "sin", "tanh", "erf", "sigmoid"])
def test_a_result_does_not_depend_on_its_place_in_the_loop(name):
    x = rushlight.from_numpy(np.random.default_rng(2).uniform(0, 9, 67).astype(np.float32))
    assert getattr(x, name)().tolist() == [getattr(element, name)().item() for element in x]


def test_gelu():
    x = arguments(np.float32)
    x = x[np.isfinite(x)]
    exact = x * np.vectorize(math.erfc)(x.astype(np.float64) / -math.sqrt(2)) / 2
    np.testing.assert_allclose(rushlight.nn.functional.gelu(rushlight.from_numpy(x)).numpy(), exact, 3e-7, 1e-7)
    assert rushlight.nn.functional.gelu(rushlight.tensor(math.inf)).item() == math.inf


def test_float64_gelu_keeps_its_digits_in_the_tail():
    x = np.linspace(-37, 9, 4001)
    exact = x * np.vectorize(math.erfc)(x * -math.sqrt(0.5)) / 2
    np.testing.assert_allclose(rushlight.nn.functional.gelu(rushlight.from_numpy(x)).numpy(), exact, 2e-15)


def test_complex_division_does_not_overflow_on_the_way():
    parts = np.random.default_rng(3).normal(size=(2, 999, 2)) * np.logspace(-37, 37, 999)[:, None]
    a, b = parts.astype(np.float32).view(np.complex64)[..., 0]
    quotient = rushlight.from_numpy(a) / rushlight.from_numpy(b)
    np.testing.assert_allclose(quotient.numpy(), a.astype(np.complex128) / b, 1e-7)


@pytest.mark.parametrize("scale", [2**8, 2**31, 2**32, 2**54, 2**63 - 1])
def test_integer_division_is_exact(scale):
    generator = np.random.default_rng(4)
    a = generator.integers(-scale, scale, 999)
    b = a // generator.integers(1, 9, 999) + generator.integers(-1, 2, 999)
    b = np.where(b == 0, 3, b) * generator.choice([-1, 1], 999)
    x, y = rushlight.from_numpy(a), rushlight.from_numpy(b)
    np.testing.assert_array_equal([(x // y).numpy(), (x % y).numpy()], np.divmod(a, b))


def test_the_lowest_integer_over_minus_one_wraps():
    lowest, minus_one = rushlight.tensor([-(2**63)]), rushlight.tensor([-1])
    assert [lowest.div(minus_one, rounding_mode=mode).item() for mode in ("floor", "trunc")] == [-(2**63)] * 2
    assert [lowest.fmod(minus_one).item(), lowest.remainder(minus_one).item()] == [0, 0]
