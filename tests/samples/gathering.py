import math

from tests.sampling import CHANNELS_LAST, FLOATS, FULL_FLOATS, INEXACT, NUMBERS, ORDERED, REALS, Call, Samples, T, index


def at(values, dtype="int64"):
    return T(values=values, dtype=dtype)


def scatters(*more, **keywords):
    """Calls in which several elements meet in one slot."""
    return [
        Call(T(3, 4, distinct=True), 0, index(5, 4, below=3), T(5, 4, low=-2.9, distinct=True), *more, **keywords),
        Call(T(2, 3, 4), -1, index(2, 2, 3, below=4), T(2, 2, 3), *more, **keywords),
        Call(T(2, 3, order=(1, 0)), 1, at([[2], [0]]), T(2, 1), *more, **keywords),
        Call(T(4), 0, at([3, 0, 3]), T(3), *more, **keywords),
        Call(T(), 0, at(0), T(), *more, **keywords),
        Call(T(3, 2), 0, index(0, 2, below=3), T(0, 2), *more, **keywords),
    ]


def slices(*more, **keywords):
    return [
        Call(T(4, 3), 0, at([3, 0, 3]), T(3, 3), *more, **keywords),
        Call(T(2, 3, 2), -2, index(5, below=3), T(2, 5, 2), *more, **keywords),
        Call(T(3, 4, order=(1, 0)), 1, at(2), T(3, 1), *more, **keywords),
        Call(T(3, 2), 0, index(0, below=3), T(0, 2), *more, **keywords),
        Call(T(), 0, at([0]), T(), *more, **keywords),
    ]


BAD_SCATTERS = [
    Call(T(3), 0, at([3]), T(1)),
    Call(T(3), 0, at([-1]), T(1)),
    Call(T(3), 1, at([0]), T(1)),
    Call(T(3), 0, at([0, 1]), T(1)),
    Call(T(3), 0, at([[0]]), T(1)),
    Call(T(3), 0, at([0], "int16"), T(1)),
    Call(T(3), 0, at([0]), T(1, dtype="float64")),
    Call(T(3, 2), 0, index(1, 3, below=3), T(1, 3)),
]
BAD_SLICES = [
    Call(T(3), 0, at([3]), T(1)),
    Call(T(3, 2), 0, at([-1]), T(1, 2)),
    Call(T(3), 0, at([0, 1]), T(1)),
    Call(T(3), 0, at([[0]]), T(1)),
    Call(T(3, 2), 0, at([0]), T(2)),
    Call(T(3), 0, at([0]), T(1, dtype="float64")),
]
BOTH = [{"include_self": True}, {"include_self": False}]

SAMPLES = [
    Samples(
        "gather",
        [
            Call(T(3, 4), 0, index(5, 4, below=3)),
            Call(T(3, 4, 2), -2, index(2, 6, 1, below=4)),
            Call(T(4), 0, at([3, 3, 0], "int32")),
            Call(T(4), 0, at(2)),
            Call(T(), 0, at([0, 0])),
            Call(T(), 0, at(0)),
            Call(T(3, 2), 1, index(3, 0, below=2)),
        ],
        raises=[
            Call(T(3), 0, at([3])),
            Call(T(3), 0, at([-1])),
            Call(T(0), 0, at([0])),
            Call(T(3), 1, at([0])),
            Call(T(3), 0, at([[0]])),
            Call(T(3), 0, T(1)),
            Call(T(2, 2), 0, index(1, 3, below=2)),
        ],
    ),
    Samples(
        "take_along_dim",
        [
            Call(T(3, 4), index(3, 2, below=4, low=-4), 1),
            Call(T(1, 4), index(3, 2, below=4), -1),
            Call(T(3, 4), index(2, 1, below=3), 0),
            Call(T(3, 4), index(2, 2, below=12)),
        ],
        raises=[Call(T(3), at([[0]]), 0), Call(T(3), at([0], "int32"), 0), Call(T(3), at([3]))],
    ),
    Samples(
        "scatter",
        [
            Call(T(3, 2), 0, at([[2, 0], [1, 2]]), T(2, 2)),
            Call(T(3, 4), -1, at([[3], [0]]), src=T(2, 1)),
            Call(T(), 0, at(0), T()),
            Call(T(3), 0, at([1]), T()).only(("int64",)),
            Call(T(3, 2), 0, at([[2, 0]]), T(2, 3)).only(("int64",)),
            Call(T(3, 4), 1, index(3, 3, below=4), 1),
            Call(T(3), 0, at([0, 0]), value=2.5).only(NUMBERS),
            Call(T(3), 0, index(0, below=3), 1),
        ],
        raises=[*BAD_SCATTERS, Call(T(3), 0, at([0]), 1j), Call(T(3), 0, at([0]), 1, reduce="sum")],
    ),
    Samples(
        "scatter",
        [
            *scatters(reduce="add"),
            *scatters(reduce="multiply"),
            Call(T(3), 0, at([0, 0, 2]), 2, reduce="add"),
            Call(T(3), 0, at([0, 0, 2]), 2, reduce="multiply"),
        ],
        dtypes=("int64", "float32", "complex64"),
        derivatives=0,  # PyTorch has none
    ),
    Samples("scatter_add", scatters(), raises=BAD_SCATTERS),
    Samples(
        "scatter_reduce",
        [
            *(call for how in ("sum", "prod", "amax", "amin") for both in BOTH for call in scatters(how, **both)),
            *(call.only(REALS) for both in BOTH for call in scatters("mean", **both)),
            Call(T(values=[0, 2, 3, 0]), 0, at([0, 1, 1, 2, 2, 3]), T(values=[2, 0, 3, 0, 0, 0]), "prod"),
            Call(T(values=[2, 0]), 0, at([0, 0, 1, 1]), T(values=[2, 2, 1, 1]), "amax").rough(),
        ],
        dtypes=ORDERED,
        raises=[Call(T(3), 0, at([0]), T(1), "median"), Call(T(3), 0, at([3]), T(1), "mean")],
    ),
    Samples(
        "scatter_reduce",
        [
            Call(T(values=[1, math.nan, 1]), 0, at([0, 0, 1, 2]), T(values=[math.nan, 2, 2, -math.inf]), how, **both)
            for how in ("amax", "amin")
            for both in BOTH
        ],
        dtypes=FLOATS,
        derivatives=0,
    ),
    Samples(
        "index_select",
        [
            Call(T(4, 3), 0, at([3, 0, 3])),
            Call(T(2, 3, 4), 1, at([2, 2], "int32")),
            Call(T(2, 3), -1, at(1)),
            Call(T(2, 3, 2, 2, order=CHANNELS_LAST), 0, at([1])),
            Call(T(3, 2), 0, index(0, below=3)),
            Call(T(), 0, at([0])),
        ],
        raises=[
            Call(T(3), 0, at([3])),
            Call(T(3), 0, at([-1])),
            Call(T(3, 2), 1, at([2])),
            Call(T(3), 0, at([[0]])),
            Call(T(3), 0, T(1)),
            Call(T(), 0, at([0, 0])),
        ],
    ),
    Samples(
        "index_add",
        [
            *slices(),
            Call(T(3), 0, at([1, 1], "int32"), T(2), alpha=2),
            Call(T(3, 2), 0, at([1]), T(1, 2), alpha=-0.5).only(INEXACT),
        ],
        raises=BAD_SLICES,
    ),
    Samples(
        "index_copy",
        [Call(T(4, 3), 0, at([3, 0]), T(2, 3)), Call(T(3), 0, at(1), T()), *slices()[2:]],
        raises=BAD_SLICES,
    ),
    Samples(
        "index_reduce",
        [call for how in ("prod", "mean", "amax", "amin") for both in BOTH for call in slices(how, **both)],
        dtypes=("int32", *FULL_FLOATS),
        raises=[Call(T(3), 0, at([0]), T(1), "sum"), Call(T(3), 0, at([0, 1]), T(1), "prod")],
    ),
    Samples(
        "index_fill",
        [
            Call(T(4, 3), 0, at([3, -4, 3]), 1),
            Call(T(2, 3), 1, at([2, 2]), T()),
            Call(T(2, 3, 2, 2, order=CHANNELS_LAST), 1, at(1), 0),
            Call(T(), 0, at([0]), T()),
            Call(T(3), 0, index(0, below=3), 1),
        ],
        raises=[Call(T(3), 0, at([3]), 1), Call(T(3), 0, at([[0]]), 1), Call(T(3), 0, at([0]), T(1))],
    ),
]
