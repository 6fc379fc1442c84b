from tests.samples.gathering import at
from tests.sampling import CHANNELS_LAST, Call, Samples, T

PILES = [
    Call([T(), T()]),
    Call([T(3), T(3)]),
    Call((T(2, 3), T(2, 3, dtype="int64"))),
    Call([T(2, 1, 2), T(2, 1, 2)]),
]
BAD_PILES = [Call([]), Call([T(2), T(2, 2, 2, 2)])]

SAMPLES = [
    Samples(
        "stack",
        [
            *PILES,
            Call([T(2, 3), T(2, 3), T(2, 3)], -1),
            Call([T(2, 0)], dim=1),
            Call([T(0), T(0)]),
            Call([T(3, 2, 2, order=(1, 2, 0))] * 2),
            Call([T(2, 3, 2, 2, order=CHANNELS_LAST)] * 2),
        ],
        raises=[*BAD_PILES, Call([T(2)], 2), Call([T(0), T(2)])],
    ),
    Samples("hstack", [*PILES, Call([T(2), T()])], raises=BAD_PILES),
    Samples("vstack", [*PILES, Call([T(2), T(3, 2)])], raises=BAD_PILES),
    Samples("dstack", PILES, raises=BAD_PILES),
    Samples("column_stack", [*PILES, Call([T(2), T(2, 3)])], raises=BAD_PILES),
    Samples("cartesian_prod", [Call(T(2), T(3), T(1)), Call(T(2)), Call(T(0), T(2))], raises=[Call(T(), T(2))]),
    Samples(
        "combinations",
        [Call(T(4)), Call(T(5), 3), Call(T(3), 4, True), Call(T(2), 1), Call(T(2), 3), Call(T(2), 0)],
        raises=[Call(T(2, 2)), Call(T(2), -1)],
    ),
    Samples(
        "Tensor.repeat",
        [Call(T(2, 3), 2, 1), Call(T(2, 1), (2, 3, 2)), Call(T(2), 1), Call(T(2), 0, 2), Call(T(), ()), Call(T(0), 3)],
        raises=[Call(T(2, 2), 2), Call(T(2), -1), Call(T(4), 2**62)],
    ),
    Samples("tile", [Call(T(2, 3), (2,)), Call(T(2), (2, 2)), Call(T(2), ())], raises=[Call(T(2), (-1,))]),
    Samples(
        "repeat_interleave",
        [
            Call(T(2, 3), 2),
            Call(T(2, 3), 3, 0),
            Call(T(2, 3), 0, dim=-1),
            Call(T(), 2, output_size=2),
            Call(T(2, 3), at([2, 0, 1]), 1, output_size=3),
        ],
        raises=[Call(T(2), -1), Call(T(2), 2, output_size=3), Call(T(), 2, 0)],
    ),
    Samples(
        "repeat_interleave",
        [
            Call(T(4), at([0, 2, 0, 0])),
            Call(T(2, 2), at(2), 0),
            Call(T(2, 2), at([3], "int32")),
            Call(T(0), at([])),
            Call(at([1, 0, 2], "int32")),
        ],
        data_dependent=True,
        raises=[
            Call(T(2), at([1, -1])),
            Call(T(2), at([1, 2, 3])),
            Call(T(2), at([[1, 2]])),
            Call(T(2), at([1, 2]), output_size=4),
            Call(T(2), T(2)),
        ],
    ),
    Samples(
        "flip",
        [
            Call(T(3, 4), (0,)),
            Call(T(2, 3, 4), [-1, 0]),
            Call(T(2, 3, 2, 2, order=CHANNELS_LAST), (3,)),
            Call(T(2, 1), (1,)),
            Call(T(2), ()),
            Call(T(0, 2), (0, 1)),
            Call(T(), (0,)),
        ],
        raises=[Call(T(2, 2), (0, -2)), Call(T(2), (1,))],
    ),
    Samples("flipud", [Call(T(3)), Call(T(3, 2))], raises=[Call(T())]),
    Samples("fliplr", [Call(T(2, 3, 2))], raises=[Call(T(3))]),
    Samples(
        "rot90",
        [*(Call(T(2, 3), turns) for turns in range(-1, 4)), Call(T(2, 3, 4), 1, (2, 0))],
        raises=[Call(T(3)), Call(T(2, 2), 1, (0,)), Call(T(2, 2), 1, (1, -1))],
    ),
    Samples(
        "roll",
        [
            Call(T(3, 4), 5),
            Call(T(3, 4), -1, 1),
            Call(T(3, 4), (7, 4), (0, -1)),
            Call(T(4), (1, 1), (0, 0)),
            Call(T(2, 3, 2, 2, order=CHANNELS_LAST), 1, 2),
            Call(T(0, 2), 1, 0),
            Call(T(), 1),
        ],
        raises=[Call(T(3), ()), Call(T(3), (1, 1), 0), Call(T(3), 1, 1), Call(T(), 0, 0)],
    ),
]
