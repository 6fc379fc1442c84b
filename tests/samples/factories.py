from tests.sampling import CHANNELS_LAST, DEVICE, DTYPE, Call, Named, Samples, T

OPTIONS = {"dtype": DTYPE, "device": DEVICE}
SIZES = [Call(2, 3, **OPTIONS), Call([0, 2], **OPTIONS), Call((), **OPTIONS), Call(size=(2,))]
BAD_SIZES = [Call(2, -1), Call(2**40, 2**40), Call(2.0)]
IMAGES_LAST = T(2, 3, 2, 2, order=CHANNELS_LAST)


def like(*more):
    return [
        Call(T(2, 3), *more),
        Call(T(), *more, dtype=Named("float64")),
        Call(IMAGES_LAST, *more),
        Call(IMAGES_LAST, *more, memory_format=Named("contiguous_format")),
    ]


def new(*more):
    return [Call(T(4), (2, 3), *more), Call(T(), [0, 2], *more, dtype=Named("int16"), device=DEVICE)]


SAMPLES = [
    Samples(
        "empty",
        [*SIZES, Call(2, 3, 2, 2, memory_format=Named("channels_last"), **OPTIONS)],
        raises=BAD_SIZES,
        unspecified=True,
    ),
    Samples(
        "empty_strided",
        [Call((2, 3), (1, 4), **OPTIONS), Call((), ())],
        raises=[Call((2,), (1, 1)), Call((2,), (-1,))],
        unspecified=True,
    ),
    Samples("zeros", SIZES, raises=BAD_SIZES),
    Samples("ones", SIZES, raises=BAD_SIZES),
    Samples(
        "full",
        [Call((2, 3), 2.5, **OPTIONS), *(Call((2,), value) for value in (True, 2**60 + 1, 0.5, 1j))],
        raises=[Call((-1,), 1), Call((2,), 300, dtype=Named("uint8")), Call((2,), 1j, dtype=Named("float32"))],
    ),
    Samples(
        "tensor",
        [
            Call([[1, 2.5], (True, 0)], **OPTIONS),
            *(Call(data) for data in (3, [True], [1, 2.0], [1j, 2], [], [[], []], range(3))),
        ],
        raises=[Call([[1], [2, 3]]), Call([None]), Call("text")],
    ),
    Samples("empty_like", like(), unspecified=True),
    Samples("zeros_like", like()),
    Samples("ones_like", like()),
    Samples("full_like", like(2.5)),
    Samples("Tensor.new_empty", new(), unspecified=True),
    Samples("Tensor.new_empty_strided", new((1, 2)), unspecified=True),
    Samples("Tensor.new_zeros", new()),
    Samples("Tensor.new_ones", new()),
    Samples("Tensor.new_full", new(2.5)),
    Samples("Tensor.new_tensor", new()),
    Samples(
        "cat",
        [
            Call([T(2, 3), T(1, 3), T(0, 3)]),
            Call((T(2, 1), T(2, 3, order=(1, 0))), -1),
            Call([T(2, 2), T(0), T(2, 2, dtype="int64")], dim=1),
            Call([IMAGES_LAST, IMAGES_LAST], 1),
            Call([T(0), T(0)]),
            Call([T(3)]),
        ],
        raises=[Call([]), Call([T(), T()]), Call([T(2, 3), T(2, 2)]), Call([T(2), T(2, 1)]), Call([T(2)], 1)],
    ),
    Samples("scalar_tensor", [Call(1, dtype=DTYPE, device=DEVICE), Call(2, device=DEVICE)]),
]
