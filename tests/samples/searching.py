from math import inf, nan

import numpy as np

from tests.sampling import FLOATS, ORDERED, REALS, Call, Samples, T

RISING = T(9, prepare=np.sort)
REPEATS = T(4, 5, prepare=np.round)
ROWS = T(values=[[1, 2, 0], [0, 5, 5], [1, 2, 0], [1, 2, 0], [1, 1, 7], [0, 5, 4]])
DISTINCT = [
    Call(REPEATS),
    Call(REPEATS, return_inverse=True, return_counts=True),
    Call(T(), return_inverse=True),
    Call(T(2, 0), return_inverse=True, return_counts=True),
    Call(T(values=[1.0, nan, 1.0, nan]), return_counts=True).only(FLOATS),
    Call(ROWS, dim=0, return_inverse=True, return_counts=True),
    Call(T(2, 9, 2, low=0, high=2, prepare=np.floor), dim=-2, return_counts=True),
    Call(T(3, 0), dim=1, return_inverse=True),
]

SAMPLES = [
    Samples(
        "searchsorted",
        [
            Call(RISING, T(3, 4)),
            Call(RISING, T(7), right=True, out_int32=True),
            Call(T(2, 3, 6, prepare=np.sort), T(2, 3, 2), side="right"),
            Call(RISING, 1.5),
            Call(RISING, 300),
            Call(RISING, T(4, dtype="float64")),
            Call(T(0), T(2)),
            Call(RISING, T(values=[nan, inf, -inf])).only(FLOATS),
            Call(T(values=[3, 0, 2]), T(5), sorter=T(values=[1, 2, 0], dtype="int64")),
        ],
        dtypes=REALS,
        raises=[
            Call(T(2, 3), 1),
            Call(T(2, 3), T(3, 3)),
            Call(T(), T()),
            Call(RISING, 1, side="up"),
            Call(RISING, 1, side="left", right=True),
            Call(T(2), T(1), sorter=T(values=[0, 2], dtype="int64")),
            Call(T(2), T(1), sorter=T(values=[0, 1], dtype="int32")),
        ],
    ),
    Samples(
        "bucketize",
        [Call(T(3, 4), RISING), Call(T(5), RISING, right=True, out_int32=True), Call(1, RISING)],
        dtypes=REALS,
        raises=[Call(T(3), T(2, 2))],
    ),
    Samples(
        "isin",
        [
            Call(REPEATS, T(2, 2, prepare=np.round)),
            Call(REPEATS, T(30, prepare=np.round, dtype="float64"), invert=True),
            Call(REPEATS, 1),
            Call(2, REPEATS),
            Call(REPEATS, T(0)),
            Call(T(values=[nan, 0.0, inf]), T(values=[inf, nan, -0.0])).only(FLOATS),
        ],
        dtypes=REALS,
        raises=[Call(1, 1), Call(T(2, dtype="bool"), T(2))],
        derivatives=0,
    ),
    # PyTorch has no derivative for these two.
    *(
        Samples(
            name,
            DISTINCT,
            dtypes=ORDERED,
            raises=[Call(T(2), dim=1), Call(T(), dim=0), Call(T(3, 0), dim=0)],
            data_dependent=True,
            derivatives=0,
        )
        for name in ("unique", "unique_consecutive")
    ),
    Samples(
        "unravel_index",
        [Call(T(2, 3, low=0, high=24), (2, 3, 4)), Call(T(low=0), 5)],
        dtypes=("int32", "int64"),
        raises=[Call(T(2, dtype="float32"), (2, 2)), Call(T(2), (-1, 2))],
        same_strides=False,
    ),
]
