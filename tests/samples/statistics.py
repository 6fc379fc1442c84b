from math import nan

from tests.sampling import COMPLEX, FULL_FLOATS, INEXACT, INTEGERS, Call, Samples, T, index

SPREADS = [
    Call(T(3, 4)),
    Call(T(3, 4), False),
    Call(T(3, 70), 1),
    Call(T(5, 19), 0, False, True),
    Call(T(2, 3, 4), (1, 2), correction=0.5, keepdim=True),
    Call(T(2, 3, 4, order=(2, 0, 1)), dim=(0, -1), correction=2),
    Call(T(3, 4), dim=None, correction=None),
    Call(T(), correction=0).rough(),
    Call(T(1)),
    Call(T(0, 3), 0),
    Call(T(values=[2.0, 2.0, 2.0])).rough(),
]
BAD_SPREADS = [
    Call(T(3, dtype="int64")),
    Call(T(3), 1),
    Call(T(3, 3), (0, 0)),
    Call(T(3), 0, unbiased=True, correction=1),
]
FREQUENCIES = index(6, low=1, below=4)
TRUST = T(6, low=0.5, high=2)

SAMPLES = [
    *(
        Samples(name, SPREADS, dtypes=INEXACT, raises=BAD_SPREADS, covers=["sum_of_squares"])
        for name in ("var", "std", "var_mean", "std_mean")
    ),
    Samples(
        "cov",
        [
            Call(T(3, 6)),
            Call(T(6), correction=0),
            Call(T(2, 6), fweights=FREQUENCIES),
            Call(T(2, 6), aweights=TRUST).only(FULL_FLOATS),
            Call(T(2, 6), fweights=FREQUENCIES, aweights=TRUST, correction=2).only(FULL_FLOATS),
        ],
        dtypes=("int64", *FULL_FLOATS, *COMPLEX),
        raises=[
            Call(T(2, 2, 2)),
            Call(T(6), fweights=TRUST),
            Call(T(6), aweights=FREQUENCIES),
            Call(T(5), fweights=FREQUENCIES),
            Call(T(6), aweights=T(6, low=-2, high=-1)),
            Call(T(6), fweights=index(6, below=1)),
        ],
    ),
    # The diagonal lies on the edge of the clamp.
    Samples("corrcoef", [Call(T(3, 7)), Call(T(5))], dtypes=("int64", *FULL_FLOATS, *COMPLEX), derivatives=1),
    Samples(
        "bincount",
        [
            Call(T(30, low=0, high=9)),
            Call(T(5, low=0, high=4), minlength=7),
            Call(T(0), minlength=2),
            *(Call(T(9, low=0, high=4), T(9, dtype=name)) for name in ("float32", "float64", "int32")),
        ],
        dtypes=INTEGERS,
        raises=[
            Call(T(2, 2)),
            Call(T(3, dtype="float32")),
            Call(T(values=[1, -1], dtype="int64")),
            Call(T(values=[2**63 - 1], dtype="int64")),
            Call(T(3), T(2)),
            Call(T(3), minlength=-1),
        ],
        data_dependent=True,
        derivatives=0,
    ),
    Samples(
        "histc",
        [
            Call(T(5, 8), 6),
            Call(T(40), 4, -1, 2),
            Call(T(values=[1.0, 1.0]), 3),
            Call(T(0), 2),
            Call(T(values=[nan, 2.0]), 2, 0, 2),
        ],
        dtypes=FULL_FLOATS,
        raises=[Call(T(3), 0), Call(T(3), 2, 2, 1), Call(T(values=[nan, 1.0])), Call(T(3, dtype="int64"))],
        derivatives=0,
    ),
]
