"""Samples of the functions of square matrices."""

from tests.sampling import FULL_FLOATS, Call, Samples, T

PRECISE = (*FULL_FLOATS, "complex128")
REFUSED = [Call(T(3)), Call(T(2, 3)), Call(T(2, 2, dtype="int64"))]
INVERTIBLE = [
    Call(T(2, 2, values=[[2, 1], [-1, 3]])),
    Call(T(2, 2, 2, values=[[[0, 1], [2, 1]], [[3, -1], [1, 1]]])),
    Call(T(0, 2, 2)),
]
SINGULAR = Call(T(2, 2, values=[[1, 2], [2, 4]]))

SAMPLES = [
    Samples("linalg.inv", INVERTIBLE, dtypes=PRECISE, raises=[*REFUSED, SINGULAR]),
    Samples("inverse", INVERTIBLE, dtypes=PRECISE),
    Samples(
        "matrix_exp",
        [Call(T(3, 3, low=-1, high=1)), Call(T(4, 2, 2, low=-2, high=2)), Call(T(1, 1)), Call(T(0, 0))],
        dtypes=PRECISE,
        raises=REFUSED,
    ),
]
