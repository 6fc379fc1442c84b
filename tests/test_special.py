"""The special functions against SciPy, over their whole range."""

import numpy as np
import pytest
from scipy import special as reference

import rushlight
from rushlight import special

POSITIVE = np.concatenate([np.logspace(-30, 30, 121), np.linspace(0.01, 40, 801), np.linspace(40, 700, 67)])
REAL = np.concatenate([-POSITIVE, [0], POSITIVE])
MODERATE = REAL[abs(REAL) < 700]
CHANCES = np.concatenate([np.logspace(-320, -1, 320), np.linspace(0, 1, 201), 0.5 + np.logspace(-15, -1, 15)])
OFF_POLES = np.concatenate([POSITIVE, -np.arange(40) - 0.3, -np.logspace(-9, -1, 9)])

# The name, SciPy's function, where they are compared, and the error allowed in float64, as (relative, absolute).
UNARY = [
    ("i0", reference.i0, MODERATE, (4e-15, 0)),
    ("i1", reference.i1, MODERATE, (4e-15, 0)),
    ("i0e", reference.i0e, REAL, (4e-15, 0)),
    ("i1e", reference.i1e, REAL, (4e-15, 0)),
    ("erfcx", reference.erfcx, REAL, (1e-13, 0)),
    ("ndtr", reference.ndtr, REAL[REAL > -7], (2e-14, 0)),
    ("log_ndtr", reference.log_ndtr, REAL[REAL < 9], (4e-14, 0)),
    ("ndtri", reference.ndtri, CHANCES, (4e-15, 0)),
    ("entr", reference.entr, REAL, (1e-15, 0)),
    ("bessel_j0", lambda x: reference.jv(0, x), REAL[abs(REAL) < 1e9], (1e-14, 1e-14)),
    ("bessel_j1", lambda x: reference.jv(1, x), REAL[abs(REAL) < 1e9], (1e-14, 1e-14)),
    ("bessel_y0", reference.y0, MODERATE, (1e-14, 1e-14)),
    ("bessel_y1", reference.y1, MODERATE, (1e-14, 1e-14)),
    ("modified_bessel_k0", reference.k0, REAL, (4e-14, 0)),
    ("modified_bessel_k1", reference.k1, REAL, (4e-14, 0)),
    ("scaled_modified_bessel_k0", reference.k0e, REAL, (4e-14, 0)),
    ("scaled_modified_bessel_k1", reference.k1e, REAL, (4e-14, 0)),
    ("spherical_bessel_j0", lambda x: reference.spherical_jn(0, abs(x)), MODERATE, (1e-15, 0)),
    ("airy_ai", lambda x: reference.airy(x)[0], POSITIVE[POSITIVE < 100], (3e-13, 0)),
    ("airy_ai", lambda x: reference.airy(x)[0], -POSITIVE[POSITIVE < 100], (0, 1e-13)),
]


def apply(function, *arrays):
    return function(*(rushlight.from_numpy(np.array(array)) for array in arrays)).numpy()


@pytest.mark.parametrize(("name", "expected", "points", "errors"), UNARY, ids=[row[0] for row in UNARY])
def test_one_argument(name, expected, points, errors):
    function = getattr(special, name)
    np.testing.assert_allclose(apply(function, points), expected(points), errors[0], errors[1] + 1e-300)
    single = points.astype("float32")
    with np.errstate(over="ignore"):
        rounded = expected(single.astype("float64")).astype("float32")
    np.testing.assert_allclose(apply(function, single), rounded, 5e-6, errors[1] + 1e-37)


@pytest.mark.parametrize("order", [1, 2, 3, 7])
def test_polygamma(order):
    actual = apply(lambda x: special.polygamma(order, x), OFF_POLES)
    np.testing.assert_allclose(actual, reference.polygamma(order, OFF_POLES), 1e-13)


def test_zeta():
    s, q = np.meshgrid([0.5, 1, 1.0001, 1.5, 2, 3, 6.5, 11, 20, 40, 90], [*OFF_POLES[::7], 0, -2, -0.5001])
    np.testing.assert_allclose(apply(special.zeta, s, q), reference.zeta(s, q), 1e-11, 1e-290)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma(name):
    shapes = np.concatenate([np.logspace(-3, 5, 41), [11.9, 12, 0, np.inf, np.nan, -1]])[:, None]
    with np.errstate(invalid="ignore"):
        beside_the_peak = abs(shapes + np.sqrt(shapes) * np.linspace(-4, 4, 17))
    for points in (np.array([*np.logspace(-20, 6, 105), 0.5, 0, np.inf, np.nan, -1]), beside_the_peak):
        actual, expected = apply(getattr(special, name), shapes, points), getattr(reference, name)(shapes, points)
        np.testing.assert_allclose(actual, expected, 1e-11, 1e-290)


@pytest.mark.parametrize("shape", [1e7, 1e8, 2e8, 1e12, 1e38])
def test_incomplete_gamma_of_a_huge_shape(shape):
    points = shape + np.sqrt(shape) * np.linspace(-4, 4, 17)
    np.testing.assert_allclose(apply(special.gammaincc, shape, points), reference.gammaincc(shape, points), 1e-10)


def third_kind(n, x):
    return reference.eval_chebyu(n, x) - reference.eval_chebyu(n - 1, x)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chebyshev_polynomial_t", reference.eval_chebyt),
        ("chebyshev_polynomial_u", reference.eval_chebyu),
        ("chebyshev_polynomial_v", third_kind),
        ("chebyshev_polynomial_w", lambda n, x: (-1.0) ** n * third_kind(n, -x)),
        ("shifted_chebyshev_polynomial_t", reference.eval_sh_chebyt),
        ("hermite_polynomial_h", reference.eval_hermite),
        ("hermite_polynomial_he", reference.eval_hermitenorm),
        ("laguerre_polynomial_l", reference.eval_laguerre),
        ("legendre_polynomial_p", reference.eval_legendre),
    ],
)
def test_polynomials(name, expected):
    x, n = np.array([[-3, -1.01, -1, -0.73, -0.2, 0.11, 0.6, 1, 1.3]]).T, np.array([0, 1, 2, 9, 32, 33, 34, 101])
    np.testing.assert_allclose(apply(getattr(special, name), x, n), expected(n, x), 1e-11, 1e-13)


def test_a_huge_degree_takes_no_longer():
    assert special.chebyshev_polynomial_u(rushlight.tensor([-1.0, 1.0]), 2**40 - 1).tolist() == [-(2**40), 2**40]
    with pytest.raises(RuntimeError, match="at most 65536"):
        special.legendre_polynomial_p(rushlight.tensor(0.3), 2**40)


def test_more_elements_than_a_block():
    points = np.linspace(0.1, 9, 70_000).reshape(7, -1).T
    np.testing.assert_allclose(apply(special.bessel_j0, points), reference.j0(points), atol=1e-14)


def test_a_missing_derivative_is_refused():
    shape = rushlight.ones(2, requires_grad=True)
    for function in (special.gammainc, special.gammaincc, special.zeta):
        with pytest.raises(NotImplementedError, match="no derivative"):
            function(shape + 1, rushlight.ones(2)).sum().backward()
