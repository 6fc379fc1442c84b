from tests.sampling import BOOL, CHANNELS_LAST, FLOATS, INEXACT, INTEGERS, ORDERED, REALS, Call, Samples, T

SHAPES = [T(), T(0, 2), T(5), T(4, 8), T(3, 7), T(2, 3, 2, 2, order=CHANNELS_LAST)]


def fill(name, calls, **options):
    """Draws go to elements in memory order, so the layout shows in the result."""
    return Samples(f"Tensor.{name}", calls, random=True, layout_dependent=True, derivatives=1, **options)


SAMPLES = [
    fill(
        "uniform_",
        [*map(Call, SHAPES), Call(T(700), -0.3, 2.1), Call(T(3), **{"from": 2, "to": 2})],
        dtypes=INEXACT,
        raises=[Call(T(3), 2, 1), Call(T(3), -3e38, 3e38), Call(T(3), 0, float("inf")), Call(T(3, dtype="int64"))],
    ),
    fill(
        "normal_",
        [*map(Call, SHAPES), Call(T(700), 1, 0.5), Call(T(3), std=0)],
        dtypes=INEXACT,
        raises=[Call(T(3), 0, -1), Call(T(3), 0, float("nan")), Call(T(3, dtype="int64"))],
    ),
    fill("log_normal_", [Call(shape, 0, 0.5) for shape in SHAPES], dtypes=FLOATS, raises=[Call(T(3), 0, 0)]),
    fill(
        "exponential_",
        [*map(Call, SHAPES), Call(T(9), 2.5)],
        dtypes=FLOATS,
        raises=[Call(T(3), 0), Call(T(3, dtype="int64"))],
    ),
    fill("cauchy_", [*map(Call, SHAPES), Call(T(9), 1, 0.5)], dtypes=FLOATS, raises=[Call(T(3), 0, 0)]),
    fill("geometric_", [Call(shape, 0.3) for shape in SHAPES], dtypes=REALS, raises=[Call(T(3), 0), Call(T(3), 1)]),
    fill(
        "bernoulli_",
        [
            *map(Call, SHAPES),
            *(Call(T(700), p) for p in (0, 0.1, 1)),
            *(Call(T(6, 5), T(5, low=0, high=1, dtype=dtype, grad=False)) for dtype in FLOATS),
        ],
        dtypes=ORDERED,
        raises=[Call(T(3), 1.5), Call(T(3), T(3, low=1.5, high=2)), Call(T(3), T(2, 3, low=0, high=1))],
    ),
    fill(
        "random_",
        [
            *map(Call, SHAPES),
            Call(T(9), 2),
            Call(T(9), 0, None),
            Call(T(700), 3, 100).only(REALS),
            Call(T(9), -5, None).only(INTEGERS[1:] + FLOATS),
            *(Call(T(9), 0, end).only(["int32", "int64", "float64"]) for end in (2**28 - 1, 2**28)),
            Call(T(9), -(2**63), None).only(["int64"]),
            Call(T(9), -(2**63), 2**63 - 1).only(["int64"]),
        ],
        dtypes=ORDERED,
        raises=[Call(T(3), 3, 3), Call(T(3), 257).only(["uint8"]), Call(T(3), 3).only(BOOL)],
    ),
]
