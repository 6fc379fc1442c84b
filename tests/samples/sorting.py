from math import inf, nan

from tests.sampling import FLOATS, FULL_FLOATS, ORDERED, REALS, Call, Samples, T

# Where equal values would leave the positions open, every dtype must keep these apart.
ROWS = T(3, 21, low=0, high=40, distinct=True)
BLOCK = T(4, 3, 5, low=0, high=40, distinct=True, order=(1, 2, 0))
SPECIAL = T(values=[1.5, nan, -inf, 0.0, inf, -2.0])

SORTS = [
    Call(ROWS).only(REALS),
    Call(BLOCK, 1, True).only(REALS),
    Call(T()),
    Call(T(2, 0)),
    Call(SPECIAL).only(FLOATS),
    Call(SPECIAL, descending=True).only(FLOATS),
    Call(T(2, 150), stable=True).rough(),
    Call(T(150, 2), stable=True, dim=0, descending=True).rough(),
]
UNSORTABLE = [Call(T(3), 1), Call(T(3, dtype="complex64"))]
MEDIANS = [
    Call(ROWS),
    Call(ROWS, 1),
    Call(BLOCK, 0, True),
    Call(T()),
    Call(T(), 0),
    Call(T(0, 2), 1),
    Call(T(values=[2, 1, 2, 3])).rough(),
    Call(T(0)).only(FLOATS),
    Call(SPECIAL).only(FLOATS),
    Call(SPECIAL, 0).only(FLOATS),
]
QUANTILES = [
    Call(ROWS, 0.3),
    Call(BLOCK, T(values=[0.1, 0.7]), 2, True),
    Call(T(), 0.5, 0),
    Call(T(values=[[1.0, nan, 3.0, 7.0], [4.0, 2.0, 0.0, 9.0]]), 0.4, 1),
    *(Call(BLOCK, 0.4, dim=0, interpolation=kind) for kind in ("lower", "higher", "midpoint", "nearest")),
]
BAD_QUANTILES = [
    Call(T(3), 1.5),
    Call(T(0), 0.5),
    Call(T(3, dtype="int64"), 0.5),
    Call(T(3), T(1, 1)),
    Call(T(3), 0.5, interpolation="cubic"),
]

SAMPLES = [
    Samples("sort", SORTS, dtypes=ORDERED, raises=UNSORTABLE),
    Samples("argsort", SORTS, dtypes=ORDERED, raises=UNSORTABLE),
    Samples("msort", [Call(ROWS), Call(T())], dtypes=REALS),
    Samples(
        "topk",
        [
            Call(ROWS, 2),
            Call(ROWS, 21),
            Call(BLOCK, 2, 0, False),
            Call(ROWS, 0),
            Call(T(), 1),
            Call(SPECIAL, 3).only(FLOATS),
            Call(T(2, 600, distinct=True), 5).only(FULL_FLOATS),
        ],
        dtypes=REALS,
        raises=[Call(T(3), 4), Call(T(3), -1), Call(T(3), 1, 1), Call(T(3, dtype="bool"), 1)],
    ),
    Samples(
        "kthvalue",
        [Call(ROWS, 4), Call(BLOCK, 3, 1, True), Call(T(), 1), Call(SPECIAL, 6).only(FLOATS)],
        dtypes=REALS,
        raises=[Call(T(3), 0), Call(T(3), 4), Call(T(2, 0), 1)],
    ),
    *(
        Samples(name, MEDIANS, dtypes=REALS, raises=[Call(T(2, 0), 1), Call(T(3, dtype="bool"))])
        for name in ("median", "nanmedian")
    ),
    Samples(
        "mode",
        [Call(T(values=[[2, 1, 2, 1, 3], [4, 4, 4, 0, 0]])).rough(), Call(BLOCK, 1, True), Call(T()), Call(T(0, 2))],
        dtypes=REALS,
        raises=[Call(T(2, 0))],
    ),
    *(
        Samples(name, QUANTILES, dtypes=FULL_FLOATS, raises=BAD_QUANTILES, same_strides=False)
        for name in ("quantile", "nanquantile")
    ),
]
