"""Samples of the draws by rejection. `test_distributions.py` has their statistics and their derivatives."""

from tests.sampling import FULL_FLOATS, Call, Samples, T

SHAPES = [Call(T(5, 4, low=0.1, high=4)), Call(T(0, 2))]
OPTIONS = {"random": True, "derivatives": 0, "same_strides": False}

SAMPLES = [
    Samples(
        "poisson",
        [Call(T(40, low=0, high=12)), Call(T(9, 9, low=10, high=500)), Call(T(values=[0, 2]))],
        dtypes=FULL_FLOATS,
        raises=[Call(T(values=[1, -1])), Call(T(2, dtype="int64", low=0))],
        **OPTIONS,
    ),
    Samples(
        "binomial",
        [Call(T(values=[0, 1, 7, 30, 400]), T(20, 1, low=0, high=1)), Call(T(values=3), T(values=[0, 1]))],
        dtypes=FULL_FLOATS,
        raises=[Call(T(2, dtype="int64"), T(2)), Call(T(2), T(3))],
        **OPTIONS,
    ),
    Samples(
        "standard_gamma",
        SHAPES,
        dtypes=FULL_FLOATS,
        run=lambda library, x: library.distributions.Gamma(x, 1, False).sample(),
        covers=["quantile_slopes"],
        **OPTIONS,
    ),
    Samples(
        "sample_dirichlet",
        SHAPES,
        dtypes=FULL_FLOATS,
        run=lambda library, x: library.distributions.Dirichlet(x, False).sample(),
        **OPTIONS,
    ),
]
