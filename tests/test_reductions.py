"""Reductions, scans, sorting and searching against NumPy, at sizes that reach every path of their kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import rushlight
from tests.support import assert_same, forced_threads, from_numpy, to_numpy

pytestmark = pytest.mark.core

ORDERED = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
SHAPES = [(1, 1), (3, 31), (20, 5), (2, 129), (2, 513), (700, 9), (3, 4200), (2, 6, 530)]


def tensor(array):
    return from_numpy(rushlight, array)


def awkward(shape, dtype):
    """Values from the whole range of a dtype, with ties, extremes, both zeros and both NaNs."""
    random = np.random.default_rng(sum(shape))
    if np.dtype(dtype).kind == "f":
        values = random.standard_normal(shape) * 100
        specials = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal]
    else:
        values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype=dtype)
        specials = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    return np.where(random.random(shape) < 0.02, random.choice(np.array(specials, dtype), shape), values).astype(dtype)


def falling_order(array, axis):
    """A stable order from the largest down."""
    return array.shape[axis] - 1 - np.flip(np.argsort(np.flip(array, axis), axis, kind="stable"), axis)


@pytest.mark.parametrize("dtype", ORDERED)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_ordering(shape, dtype):
    array = awkward(shape, dtype)
    x = tensor(array)
    for axis in range(array.ndim):
        rising, falling = np.argsort(array, axis, kind="stable"), falling_order(array, axis)
        assert_same(x.sort(axis), (np.take_along_axis(array, rising, axis), rising), tolerance=0)
        assert_same(x.argsort(axis, True), falling)
        assert_same(x.max(axis), (array.max(axis), array.argmax(axis)), tolerance=0)
        assert_same(x.argmin(axis), array.argmin(axis))
        assert_same(x.cummax(axis)[0], np.maximum.accumulate(array, axis), tolerance=0)
        for k in {1, shape[axis] // 20, shape[axis] // 2}:
            assert_same(x.topk(k, axis)[1], falling.take(range(k), axis))
            assert_same(x.topk(k, axis, False)[1], rising.take(range(k), axis))


@pytest.mark.parametrize(
    "values", [np.arange(5000), -np.arange(5000), np.zeros(5000, "int64")], ids=["up", "down", "flat"]
)
def test_topk_of_ordered_values(values):
    assert_same(tensor(values).topk(40)[1], falling_order(values, 0)[:40])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_scans_and_variance(shape):
    array = np.random.default_rng(0).uniform(0.99, 1.01, shape)
    x = tensor(array)
    with forced_threads():
        for axis in range(array.ndim):
            assert_same(x.cumsum(axis), array.cumsum(axis))
            assert_same(x.cumprod(axis), array.cumprod(axis))
            assert_same(x.logcumsumexp(axis), np.logaddexp.accumulate(array, axis))
            assert_same(x.std(axis, False), array.std(axis))
            assert_same(x.argmax(axis), array.argmax(axis))


@pytest.mark.parametrize("shape", [*SHAPES, (1001, 3), (2, 300, 16), (70_003, 2), (70_003,)], ids=str)
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_folds_of_whole_numbers_are_exact(shape, dtype):
    array = np.random.default_rng(2).integers(-99, 99, shape).astype(dtype)
    x = tensor(array)
    for axis in range(array.ndim):
        assert_same(x.sum(axis), array.sum(axis), tolerance=0)
        assert_same(x.amin(axis), array.min(axis), tolerance=0)
        assert_same(x.cumsum(axis), array.cumsum(axis), tolerance=0)


def test_extrema_see_a_nan_anywhere():
    x = tensor(np.where(np.eye(200), np.nan, 1).astype("float32"))
    for axis in (0, 1):
        assert x.amax(axis).isnan().all() and x.amin(axis).isnan().all()
        assert x.argmax(axis).tolist() == x.argmin(axis).tolist() == list(range(200))


def test_out_chooses_the_dtype_of_a_sum():
    out = rushlight.empty(())
    assert rushlight.sum(rushlight.full((4,), 60000.0, dtype=rushlight.float16), 0, out=out).item() == 240000


def test_positions_are_never_cast_into_out():
    with pytest.raises(RuntimeError, match="int64"):
        rushlight.argmax(rushlight.arange(300), out=rushlight.empty((), dtype=rushlight.uint8))


@pytest.mark.parametrize("axis", [0, 1])
def test_variance_far_from_zero(axis):
    array = (np.random.default_rng(1).standard_normal((200, 300)) + 5000).astype("float32")
    assert_same(tensor(array).var(axis), array.var(axis, ddof=1, dtype="float64").astype("float32"))


def test_long_totals_do_not_stall():
    ones = rushlight.ones(6144, dtype=rushlight.bfloat16)
    assert ones.sum().item() == ones.cumsum(0)[-1].item() == 6144
    assert rushlight.full((1,), 0.3).expand(4_000_000).norm().item() == pytest.approx(600, rel=1e-6)
    assert rushlight.full((4,), 300.0, dtype=rushlight.float16).norm().item() == 600


def test_int64_stays_exact():
    x = rushlight.tensor([2**60 + 1, 2**60 + 2, 2**60])
    assert (x.argmax().item(), x.median().item(), x.cumsum(0)[1].item()) == (1, 2**60 + 1, 2**61 + 3)
    assert rushlight.searchsorted(x.sort()[0], 2**60 + 1).item() == 1
    assert rushlight.isin(x, 2**60 + 1).tolist() == [True, False, False]


FEW_FLOATS = st.sampled_from([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, 2.0, 2.5])


@given(*[arrays.arrays("float32", st.integers(0, 20), elements=FEW_FLOATS)] * 2, st.sampled_from(["left", "right"]))
def test_searching(known, values, side):
    known = np.sort(known)
    assert_same(rushlight.searchsorted(tensor(known), tensor(values), side=side), np.searchsorted(known, values, side))
    assert_same(rushlight.isin(tensor(values), tensor(known)), np.isin(values, known))


@given(arrays.arrays("int64", arrays.array_shapes(max_dims=3, max_side=7), elements=st.integers(-1, 1)))
def test_unique_slices(array):
    values, inverse, counts = np.unique(array, return_inverse=True, return_counts=True, axis=0)
    assert_same(tensor(array).unique(return_inverse=True, return_counts=True, dim=0), (values, inverse.ravel(), counts))


def test_product_over_several_dimensions_has_a_gradient():
    x = tensor(np.array([[[2.0, 0.0], [1.0, 2.0]], [[3.0, 4.0], [3.0, 4.0]]])).requires_grad_()
    x.prod((0, 2)).sum().backward()
    assert to_numpy(x.grad).tolist() == [[[0, 24], [24, 12]], [[0, 0], [8, 6]]]


def test_counting_passes_gradients_to_weights():
    weights = rushlight.ones(3, requires_grad=True)
    (rushlight.bincount(rushlight.tensor([2, 0, 2]), weights) * rushlight.tensor([1.0, 2.0, 3.0])).sum().backward()
    assert weights.grad.tolist() == [3, 1, 3]


def test_variance_without_freedom_warns():
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert rushlight.ones(1).var().isnan()


def test_singular_values_refuse_nan():
    with pytest.raises(RuntimeError, match="NaN"):
        rushlight.linalg.norm(rushlight.full((2, 2), np.nan), 2)


@pytest.mark.parametrize(("dtype", "low", "high"), [("uint8", 3, 256), ("int32", -90, 400), ("int64", -(2**63), 2**62)])
def test_unique_of_many_integers(dtype, low, high):
    values = np.random.default_rng(0).integers(low, high, (30, 20)).astype(dtype)
    ours = rushlight.from_numpy(values).unique(return_inverse=True, return_counts=True)
    for actual, expected in zip(ours, np.unique(values, return_inverse=True, return_counts=True), strict=True):
        np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "uint8"])
@pytest.mark.parametrize("length", [1, 6, 129, 3000])
def test_medians_are_the_middle_of_a_stable_sort(dtype, length):
    array = (np.random.default_rng(0).normal(size=(length, 5)) * [0, 1, 50, 50, 50]).round(1).astype(dtype)
    if array.dtype.kind == "f":
        array[length // 3 :: 2, 3] = array[:, 4] = np.nan
    order, numbers = np.argsort(array, 0, kind="stable"), (array == array).sum(0)
    middle = (length - 1) // 2
    ranks = {
        "median": np.where(numbers < length, numbers, middle),
        "nanmedian": np.where(numbers, (numbers - 1) // 2, middle),
    }
    for name, rank in ranks.items():
        with forced_threads():
            values, indices = getattr(rushlight.from_numpy(array), name)(0)
        np.testing.assert_array_equal(indices, order[rank, range(5)])
        np.testing.assert_array_equal(values, array[order[rank, range(5)], range(5)])


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([2, -3, 4], "float32", [-12, 8, -6]),
        ([2, 0, 4], "float32", [0, 8, 0]),
        ([2.0**-100, 2.0**-100], "float32", [2.0**-100, 2.0**-100]),
        ([2.0**-600, 2.0**-600], "float64", [2.0**-600, 2.0**-600]),
        ([2.0**600, 2.0**600], "float64", [2.0**600, 2.0**600]),
        ([np.inf, 2], "float32", [2, np.inf]),
    ],
)
def test_the_gradient_of_a_product_survives_its_overflow_and_underflow(values, dtype, expected):
    x = rushlight.tensor(values, dtype=getattr(rushlight, dtype), requires_grad=True)
    x.prod().backward()
    assert x.grad.tolist() == expected


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_long_complex_sums(dtype):
    array = np.random.default_rng(0).integers(-9, 9, (3, 2 * 333)).astype(np.float64).view(np.complex128).astype(dtype)
    np.testing.assert_array_equal(rushlight.from_numpy(array).sum(1), array.sum(1))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(32768,), (2, 40_003), (150_001,)])
def test_long_rows_are_folded_whole(shape, dtype):
    array = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)
    array[..., -1], array[..., 30_000] = 99, -99
    for name, reference in ("sum", np.sum), ("amax", np.max), ("amin", np.min):
        np.testing.assert_array_equal(getattr(rushlight.from_numpy(array), name)(-1), reference(array, -1))


@pytest.mark.parametrize("width", [7, 8, 31, 77, 3001])
def test_equal_rows_have_equal_sums_wherever_they_lie(width):
    row = rushlight.randn(width, generator=rushlight.Generator().manual_seed(width))
    assert row.repeat(23, 1).sum(1).tolist() == [row.sum().item()] * 23
    assert row.sum().item() == pytest.approx(sum(row.tolist()), abs=1e-4)
