from math import inf, nan

from tests.sampling import BOOL, COMPLEX, FLOATS, FULL_FLOATS, INEXACT, INTEGERS, ORDERED, Call, Named, Samples, T

EXACT_ENOUGH = BOOL + INTEGERS + FULL_FLOATS + COMPLEX


def over_dimensions(**values):
    return [
        Call(T(3, 4, **values)),
        Call(T(**values)),
        Call(T(**values), -1, True),
        Call(T(3, 37, **values), 1),
        Call(T(5, 19, **values), dim=0, keepdim=True),
        Call(T(2, 3, 4, order=(2, 0, 1), **values), -2),
        Call(T(2, 3, 4, **values), (0, -1)),
        Call(T(0, 3), 0),
        Call(T(0, 3), 1),
    ]


BAD_DIMENSIONS = [Call(T(3, 4), 2), Call(T(), -2), Call(T(3, 4), (1, -1))]
WITH_NAN = T(values=[[1.0, nan, 2.5], [nan, nan, nan], [0.5, -1.0, 4.0]])
IN_DOUBLE = Call(T(3, 4), 1, dtype=Named("float64")).only(ORDERED)
TRUTHS = [
    *over_dimensions(low=0, high=2),
    Call(T(2, 3), ()),
    Call(T(values=[[0, 0], [0, 1], [2, 1]]), 1),
    Call(WITH_NAN, 1).only(FLOATS),
]

SAMPLES = [
    Samples("sum", [*over_dimensions(), IN_DOUBLE, Call(T(2, 3), ())], raises=BAD_DIMENSIONS),
    Samples(
        "mean", [*over_dimensions(), IN_DOUBLE], dtypes=INEXACT, raises=[*BAD_DIMENSIONS, Call(T(3, dtype="int64"))]
    ),
    Samples("nansum", [*over_dimensions(), IN_DOUBLE, Call(WITH_NAN, 1).only(FLOATS)], dtypes=ORDERED),
    Samples(
        "nanmean",
        [*over_dimensions()[:7], IN_DOUBLE, Call(WITH_NAN, 0)],
        dtypes=FLOATS,
        raises=[Call(T(3, dtype="int64"))],
    ),
    Samples(
        "prod",
        [
            Call(T(2, 3, low=0.5, high=2)),
            Call(T()),
            Call(T(), 0),
            Call(T(0, 3), 0),
            Call(T(2, 3, 4), 1, True),
            Call(T(3, 35, low=0.8, high=1.2), 1).only(EXACT_ENOUGH),
            Call(T(values=[[2, 0, 3], [0, 0, 5], [1, 2, 3]]), 1),
            IN_DOUBLE,
        ],
        raises=BAD_DIMENSIONS[:2],
        covers=["products_of_others"],
    ),
    Samples("any", TRUTHS, raises=BAD_DIMENSIONS, covers=["any_true"]),
    Samples("all", TRUTHS, raises=BAD_DIMENSIONS, covers=["all_true"]),
    Samples("count_nonzero", [Call(T(3, 4)), Call(T(), 0), Call(T(2, 3, 4), (0, 2)), Call(T(0, 2), 0)]),
    Samples(
        "logsumexp",
        [
            *over_dimensions()[2:],
            Call(T(2, 5, low=900, high=904), 1).only(("float64",)),
            Call(T(values=[[-inf, -inf], [inf, 1.0], [-inf, 2.0], [nan, 0.0]]), 1).only(FLOATS),
        ],
        raises=BAD_DIMENSIONS,
    ),
]
