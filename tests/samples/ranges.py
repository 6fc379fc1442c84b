import math

from tests.sampling import COMPLEX, DEVICE, DTYPE, FLOATS, INEXACT, NUMBERS, REALS, Call, Named, Samples, T


def made(*args):
    return Call(*args, dtype=DTYPE, device=DEVICE)


SAMPLES = [
    Samples(
        "arange",
        [
            made(5),
            made(0),
            made(2, 40, 3),
            made(9, 2, -2),
            made(0.5, 4.5, 1.5),
            made(-1, 1, 0.3).only(FLOATS),
            made(2**60 + 1, 2**60 + 4).only(("int64",)),
            Call(3.0),
            Call(True),
            Call(1, end=4, step=2),
        ],
        dtypes=REALS,
        raises=[
            Call(0, 3, 0),
            Call(0, -3),
            Call(0, 3, -1),
            Call(math.inf),
            Call(math.nan),
            Call(0, 1, 1e-30),
            Call(2**70, 2**70 + 2),
            Call(3j),
            Call(3, dtype=Named("bool")),
            Call(0, 4, 0.5, dtype=Named("int64")),
        ],
    ),
    Samples(
        "linspace",
        [
            made(0, 12, 5),
            made(9.5, 1.5, 3),
            made(2, 3, 1),
            made(2, 3, 0),
            made(-1, 0.7, 40).only(INEXACT),
            made(1j, 2, 4).only(COMPLEX),
            Call(0, 1, steps=3),
            Call(0, 1j, 3),
        ],
        dtypes=NUMBERS,
        raises=[Call(0, 1, -1), Call(0, 1, 2.0), Call(T(2), 1, 2), Call(0, 1j, 2, dtype=Named("float32"))],
    ),
    Samples("linspace", [Call(T(), T(), 4), Call(1, T(), 3)], dtypes=("int64", "float64")),
    Samples("logspace", [made(-1, 2, 5), made(0, 3, 4, 2), made(2, 3, 1)], dtypes=INEXACT, raises=[Call(0, 1, -1)]),
]
