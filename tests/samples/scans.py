from math import inf, nan

from tests.sampling import FLOATS, INEXACT, NUMBERS, ORDERED, Call, Named, Samples, T

ALONG = [
    Call(T(3, 5), 1),
    Call(T(4, 19), dim=0),
    Call(T(2, 3, 4, order=(2, 0, 1)), -2),
    Call(T(1, 4), 0),
    Call(T(), 0).only(NUMBERS),
    Call(T(2, 0), 1).only(NUMBERS),
]
IN_DOUBLE = Call(T(3, 4), 1, dtype=Named("float64")).only(ORDERED)
REFUSED = [Call(T(3), 1), Call(T(3), 0, dtype=Named("bool"))]

SAMPLES = [
    Samples(
        "cumsum",
        [*ALONG, IN_DOUBLE, Call(T(values=[1.0, inf, -inf, 2.0]), 0).only(FLOATS)],
        raises=REFUSED,
        covers=["cumsum_from_end"],
    ),
    Samples(
        "cumprod",
        [*ALONG, IN_DOUBLE, Call(T(values=[[2, 0, 3, 4], [0, 5, 0, 1]]), 1)],
        raises=REFUSED,
        covers=["linked_sum"],
    ),
    Samples(
        "logcumsumexp",
        [*ALONG, Call(T(6, low=-900, high=900), 0).only(("float64",))],
        dtypes=INEXACT,
        raises=[Call(T(3), 1), Call(T(3, dtype="int64"), 0)],
    ),
    Samples(
        "logcumsumexp",
        [Call(T(values=[[-inf, -inf, 1.0, inf, inf], [0.0, inf, nan, 1.0, inf]]), 1)],
        dtypes=FLOATS,
        derivatives=0,
    ),
    Samples(
        "diff",
        [
            Call(T(3, 5)),
            Call(T(4, 3), 2, 0),
            Call(T(3), 7),
            Call(T(3), 0),
            Call(T(2, 3), 1, 1, T(2, 1), T(2, 2)),
        ],
        raises=[Call(T()), Call(T(3), -1), Call(T(2, 3), prepend=T(3)), Call(T(2, 3), append=T(3, 3))],
    ),
]
