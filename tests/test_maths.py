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


@pytest.mark.parametrize("name", ["sin", "cos"])
@pytest.mark.parametrize(("dtype", "bound"), [(np.float32, 2**16), (np.float64, 2**28)])
def test_usual_angles_at_the_zeros_and_peaks(name, dtype, bound):
    quarters = np.random.default_rng(5).integers(0, 0.7 * bound, 30_000)
    x = np.sort(quarters * (np.arctan(np.longdouble(1)) * 2)).astype(dtype)
    actual = getattr(rushlight, name)(rushlight.from_numpy(x)).numpy()
    assert_within(actual, getattr(np, name)(x.astype(np.longdouble)), 2.5)
    assert np.abs(actual).max() <= 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_usual_remainders_are_exact(dtype):
    generator = np.random.default_rng(6)
    y = generator.normal(size=9000).astype(dtype)
    multiples = (y * np.round(np.logspace(-1, np.finfo(dtype).nmant + 3, 9000, base=2))).astype(dtype)
    for x in (multiples, np.nextafter(multiples, 0), -np.nextafter(multiples, np.inf)):
        assert_within(rushlight.fmod(rushlight.from_numpy(x), rushlight.from_numpy(y)).numpy(), np.fmod(x, y), 0)


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64])
def test_an_unusual_argument_does_not_change_its_neighbours(dtype):
    usual = rushlight.linspace(-900, 900, 300, dtype=dtype)
    mixed = rushlight.cat([usual, usual.new_tensor([1e30])])
    for function in (rushlight.sin, rushlight.cos, rushlight.tan, lambda x: x % 0.3, lambda x: x // 0.3):
        assert function(mixed)[:-1].equal(function(usual))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_narrow_integers_divide_over_their_whole_range(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = np.array([least, least + 1, -1, 1, 2, 7, most // 2, most // 2 + 1, most]).astype(dtype)
    a, b = (each.ravel() for each in np.meshgrid(ends, ends[ends != 0]))
    np.testing.assert_array_equal(rushlight.from_numpy(a) // rushlight.from_numpy(b), a // b)
    np.testing.assert_array_equal(rushlight.from_numpy(a) % rushlight.from_numpy(b), a % b)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        rushlight.from_numpy(a) // rushlight.from_numpy(b - b[-1])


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


@pytest.mark.parametrize("scale", [2**8, 2**29, 2**30, 2**31, 2**32, 2**54, 2**63 - 1])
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
