"""Samples of the functions of square matrices."""

from tests.sampling import FULL_FLOATS, Call, Samples, T

PRECISE = (*FULL_FLOATS, "complex128")
REFUSED = [Call(T(3)), Call(T(2, 3)), Call(T(2, 2, dtype="int64"))]

SAMPLES = [
    Samples(
        "matrix_exp",
        [Call(T(3, 3, low=-1, high=1)), Call(T(4, 2, 2, low=-2, high=2)), Call(T(1, 1)), Call(T(0, 0))],
        dtypes=PRECISE,
        raises=REFUSED,
    ),
]
