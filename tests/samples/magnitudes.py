from math import inf

from tests.sampling import COMPLEX, FLOATS, FULL_FLOATS, INEXACT, Call, Named, Samples, T

LAPACK = FULL_FLOATS + COMPLEX
AWAY_FROM_ZERO = T(3, 5, low=0.5, high=3, distinct=True)
WITH_ZEROS = T(values=[[0.0, 0.0, 0.0], [2.0, 0.0, -2.0]])

SAMPLES = [
    Samples(
        "linalg.vector_norm",
        [
            Call(T(3, 37)),
            Call(T()),
            Call(T(0, 3), 2, 0),
            Call(T(2, 3, 4), 2, (0, 2), True),
            Call(T(3, 4), dim=0, dtype=Named("float64")).only(FLOATS),
            *(Call(AWAY_FROM_ZERO, order, 1) for order in (0, 1, 3, 0.5, -1.5, inf, -inf)),
            *(Call(WITH_ZEROS, order, 1).rough() for order in (0, 1, 2, 3, 0.5, inf)),
        ],
        dtypes=INEXACT,
        raises=[
            Call(T(3, dtype="int64")),
            Call(T(0), inf),
            Call(T(2, 0), -1, 1),
            Call(T(3), 1j),
            Call(T(3), dim=1),
            Call(T(3), dtype=Named("float16")),
            Call(T(3), dtype=Named("complex64")),
        ],
        covers=["euclidean_length"],
    ),
    Samples(
        "linalg.matrix_norm",
        [
            Call(T(2, 3, 4)),
            Call(T(0, 3), inf),
            *(Call(T(3, 2, 4), order, (2, 0), True) for order in (1, -1, inf, -inf)),
            *(Call(T(*shape), order).only(LAPACK) for order in ("nuc", 2, -2) for shape in ((2, 3, 3), (4, 2), (2, 4))),
        ],
        dtypes=INEXACT,
        raises=[
            Call(T(3)),
            Call(T(2, 2), 3),
            Call(T(2, 2), "max"),
            Call(T(2, 2), 1, (0, -2)),
            Call(T(0, 2), -2),
            Call(T(2, 2, dtype="float16"), 2),
        ],
        covers=["singular_values", "thin_svd"],
    ),
    Samples(
        "linalg.norm",
        [
            Call(T(2, 3, 4)),
            Call(T(5), 3),
            Call(T(3, 4), 1),
            Call(T(3, 4), 1, 0, True),
            Call(T(3, 4), "nuc").only(LAPACK),
        ],
        dtypes=INEXACT,
        raises=[Call(T(2, 2, 2), 2), Call(T(2, 2, 2), dim=(0, 1, 2)), Call(T(3), "fro")],
    ),
    Samples(
        "norm",
        [
            Call(T(2, 3, 4)),
            Call(T(3, 4), 1),
            Call(T(3, 4), dim=1, keepdim=True),
            Call(T(3, 4), "fro", (0, 1)),
            Call(T(2, 3, 3), "nuc", (1, 2)).only(LAPACK),
        ],
        dtypes=INEXACT,
        raises=[Call(T(3, dtype="int64")), Call(T(2, 2, 2), "nuc"), Call(T(2, 2), "max")],
    ),
    Samples("dist", [Call(T(3, 4), T(4)), Call(T(3), T(), 3)], dtypes=INEXACT),
]
