from tests.sampling import CHANNELS_LAST, FLOATS, INEXACT, Call, Samples, T

DTYPES = ("int64", *INEXACT)
PRIMITIVES = ["convolve", "convolve_transposed", "correlate"]


def small(*shape, **options):
    return T(*shape, low=-1, high=2, **options)


SAMPLES = [
    Samples(
        "nn.functional.conv1d",
        [
            Call(small(2, 2, 6), small(3, 2, 3), small(3)),
            Call(small(4, 7), small(2, 2, 2), None, 2, 3, 2, 2),
            Call(small(1, 2, 5), small(2, 2, 4), padding="same"),
            Call(small(1, 2, 5), small(2, 2, 2), padding="valid", stride=3),
            Call(small(1, 8, 3), small(8, 1, 2), small(8), groups=8),
            Call(small(1, 1, 9), small(2, 1, 4), small(2), stride=4),
            Call(small(0, 2, 5), small(3, 2, 2), small(3)),
        ],
        dtypes=DTYPES,
        raises=[
            Call(T(5), T(1, 1, 2)),
            Call(T(1, 2, 5), T(1, 3, 2)),
            Call(T(1, 2, 5), T(1, 2, 6)),
            Call(T(1, 2, 5), T(1, 2, 2), T(2)),
            Call(T(1, 2, 5), T(3, 1, 2), groups=2),
            Call(T(1, 2, 5), T(1, 2, 2, dtype="float64")),
            *(Call(T(1, 2, 5), T(1, 2, 2), **{name: 0}) for name in ("stride", "dilation", "groups")),
            *(Call(T(1, 2, 5), T(1, 2, 2), stride=2, padding=padding) for padding in (-1, "same", "full", (1, 1))),
        ],
        covers=PRIMITIVES,
    ),
    Samples(
        "nn.functional.conv2d",
        [
            Call(small(2, 2, 4, 3), small(2, 2, 3, 2), small(2), (2, 1), (1, 0)),
            Call(small(1, 2, 3, 4), small(4, 1, 2, 2), groups=2, dilation=(1, 2), padding="same"),
            Call(small(2, 2, 3, 3, order=CHANNELS_LAST), small(2, 2, 2, 2)).only(INEXACT),
            Call(small(1, 3, 2, 2, order=CHANNELS_LAST), small(2, 3, 1, 1), small(2)).only(FLOATS),
            Call(small(1, 2, 3, 3), small(2, 2, 2, 2, order=CHANNELS_LAST)).only(("float32",)),
        ],
        dtypes=DTYPES,
    ),
    Samples(
        "nn.functional.conv3d",
        [Call(small(1, 2, 3, 2, 3), small(2, 2, 2, 1, 2), small(2), (1, 1, 2), (1, 0, 1))],
        dtypes=DTYPES,
    ),
    Samples(
        "nn.functional.conv_transpose1d",
        [
            Call(small(2, 2, 4), small(2, 3, 3), small(3)),
            Call(small(4, 3), small(4, 1, 2), None, 3, 2, 1, 2),
            Call(small(1, 2, 3), small(2, 2, 2), output_padding=1, dilation=2),
            Call(small(1, 8, 2), small(8, 1, 2), small(8), 2, 1, 1, 8),
        ],
        dtypes=DTYPES,
        raises=[Call(T(1, 2, 3), T(2, 2, 2), output_padding=1), Call(T(1, 2, 1), T(2, 2, 2), padding=2)],
    ),
    Samples(
        "nn.functional.conv_transpose2d",
        [
            Call(small(1, 2, 3, 2), small(2, 2, 2, 3), small(2), 2, (1, 0), (0, 1)),
            Call(small(2, 2, 2, 2, order=CHANNELS_LAST), small(2, 2, 2, 2)).only(("float32",)),
        ],
        dtypes=DTYPES,
    ),
    Samples(
        "nn.functional.conv_transpose3d",
        [Call(small(1, 2, 2, 1, 2), small(2, 1, 2, 2, 2), small(2), (1, 2, 2), groups=2)],
        dtypes=INEXACT,
    ),
    Samples(
        "convolution",
        [Call(small(1, 2, 4), small(2, 2, 2), None, [2], [1], [1], flag, [0], 1) for flag in (False, True)],
        dtypes=FLOATS,
        raises=[Call(T(2, 4), T(2, 2, 2), None, [1], [0], [1], False, [0], 1)],
    ),
    Samples(
        "convolution",
        [
            Call(small(1, 2, size), small(1, 2, 4), small(2, 2, 2), [2], [2], [1], [1], flag, [0], 1, [True] * 3)
            for size, flag in ((3, False), (6, True))
        ],
        dtypes=FLOATS,
        covers=["convolution_backward"],
        run=lambda library, *args: library.ops.aten.convolution_backward(*args),
    ),
]
