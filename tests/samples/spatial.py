"""Samples of pooling, padding, resizing and the other operators on signals, images and volumes."""

from math import inf, nan

from tests.sampling import ALL, CHANNELS_LAST, FLOATS, FULL_FLOATS, INEXACT, NUMBERS, REALS, Call, Samples, T, index

FEW = ("bfloat16", "float32", "float64")
CHANNELS_LAST_3D = (0, 2, 3, 4, 1)


def functional(name, calls, dtypes=FEW, **options):
    return Samples(f"nn.functional.{name}", calls, dtypes=dtypes, **options)


def images(channels=3):
    return T(2, channels, 5, 6, order=CHANNELS_LAST)


MAX_POOLING = [
    functional(
        "max_pool1d",
        [Call(T(2, 70), 3, step, 1, return_indices=True) for step in (1, 2, 3)] + [Call(T(1, 2, 9), 2, dilation=3)],
        raises=[Call(T(1, 4), 0), Call(T(1, 4), 2, 0), Call(T(1, 4), 2, 1, 2), Call(T(1, 4), 5), Call(T(4), 2)],
        covers=["window_maxima", "window_maxima_alone"],
    ),
    functional(
        "max_pool2d",
        [
            Call(T(2, 2, 7, 6), 3, 2, 1),
            Call(T(2, 7, 6), (2, 3), (2, 1), (1, 0), (1, 2), True, True),
            Call(T(1, 2, 2), 3, 1, 1, return_indices=True),
            Call(images(19), 2, ceil_mode=True, return_indices=True),
            Call(T(0, 2, 4, 4), 2),
            Call(T(values=[[[nan, 1, -inf, -inf, 2, 2], [3, nan, -inf, -inf, 2, 2]]]), 2, return_indices=True)
            .only(FLOATS)
            .rough(),
        ],
        dtypes=REALS,
        raises=[Call(T(1, 0, 4), 1), Call(T(1, 4, 4), (1, 2, 3)), Call(T(1, 4, 4), 2, 2, -1)],
    ),
    functional(
        "max_pool3d",
        [Call(T(2, 4, 5, 4), 2, 1, 1, return_indices=True), Call(T(2, 3, 4, 4, 4, order=CHANNELS_LAST_3D), (2, 1, 3))],
    ),
    functional("adaptive_max_pool1d", [Call(T(2, 7), 3, True), Call(T(1, 2, 3), 5)]),
    functional(
        "adaptive_max_pool2d", [Call(T(2, 5, 7), (None, 3), True), Call(images(), 2)], raises=[Call(T(2, 2), (2, 2))]
    ),
    functional("adaptive_max_pool3d", [Call(T(1, 2, 3, 4, 5), (2, 3, 2), True)]),
    functional(
        "fractional_max_pool2d",
        [Call(T(2, 2, 9, 8), 2, (4, 5), return_indices=True), Call(T(2, 9, 8), (3, 2), output_ratio=(0.5, 0.6))],
        dtypes=FULL_FLOATS,
        random=True,
        derivatives=0,
        raises=[Call(T(1, 4, 4), 2), Call(T(1, 4, 4), 2, 4)],
    ),
    functional(
        "fractional_max_pool3d",
        [Call(T(1, 2, 6, 7, 8), 2, 3, None, True, T(1, 2, 3, low=0, high=1, grad=False))],
        dtypes=FULL_FLOATS,
    ),
    functional(
        "max_unpool1d",
        [Call(T(2, 3), index(2, 3, below=6, distinct=True), 2)],
        raises=[
            Call(T(1, 2), index(1, 2, low=4, below=9), 2),
            Call(T(1, 2), index(1, 2, below=4), 2, output_size=(9,)),
        ],
    ),
    functional(
        "max_unpool2d", [Call(T(1, 2, 2, 2), index(1, 2, 2, 2, below=20, distinct=True), 2, output_size=(5, 4))]
    ),
    functional("max_unpool3d", [Call(T(1, 2, 2, 2), index(1, 2, 2, 2, below=27, distinct=True), 3, 2, 1)]),
]

AVERAGE_POOLING = [
    functional(
        "avg_pool1d",
        [Call(T(2, 9), 2), Call(T(1, 2, 8), 3, 2, 1, True, False)],
        covers=["window_sums"],
    ),
    functional(
        "avg_pool2d",
        [
            Call(T(2, 2, 6, 19), 3, 2, 1, True),
            Call(T(2, 5, 6), (2, 3), 1, 1, count_include_pad=False),
            Call(images(), 2, divisor_override=3),
            Call(T(1, 2, 270), (2, 90)).only(FULL_FLOATS),
            Call(T(0, 2, 4, 4), 2),
        ],
        dtypes=(*FLOATS, "int64"),
        raises=[Call(T(1, 4, 4), 2, divisor_override=0), Call(T(1, 4, 4), 5), Call(T(1, 4, 4, dtype="int32"), 2)],
    ),
    functional("avg_pool3d", [Call(T(2, 4, 5, 4), (2, 3, 2), 2, 1, True, False)], dtypes=FULL_FLOATS),
    functional("adaptive_avg_pool1d", [Call(T(2, 7), 3), Call(T(1, 2, 3), 5)], raises=[Call(T(1, 2), -1)]),
    functional(
        "adaptive_avg_pool2d",
        [Call(T(2, 5, 7), (None, 3)), Call(images(), 4), Call(images(), 1), Call(T(1, 2, 2, grad=False), 0)],
        raises=[Call(T(2, 2), (2, 2)), Call(T(1, 2, 2), ()), Call(T(1, 0, 2), 2)],
    ),
    functional("adaptive_avg_pool3d", [Call(T(1, 2, 3, 4, 5), (2, 3, 2))]),
    functional(
        "lp_pool1d",
        [Call(T(2, 7), 2, 2, ceil_mode=True), Call(T(2, 7), inf, 2), Call(T(values=[[0, 0]]), 2, 2).rough()],
    ),
    functional("lp_pool2d", [Call(T(2, 4, 5, low=1), 1.5, (2, 3), 1)]),
    functional("lp_pool3d", [Call(T(2, 4, 4, 4), 2, 2)], dtypes=FULL_FLOATS),
]

PADDING = [
    functional(
        "pad",
        [
            Call(T(2, 3, 4), (1, 2, -1, 1), value=2),
            Call(T(0, 2), (0, 0, 1, 1)),
            Call(images(), (1, 1)),
            Call(T(2, 5), (-1, 2), "circular"),
            Call(T(1, 2, 3, 2, 3), (3, 1, 0, 2, 1, 1), "circular"),
            *(
                Call(input, widths, mode).only(NUMBERS)
                for mode in ("reflect", "replicate")
                for input, widths in [(T(2, 4), (-2, 3)), (images(), (1, 2, 3, 0))]
            ),
        ],
        dtypes=ALL,
        raises=[
            Call(T(2), (1,)),
            Call(T(2), (1, 1, 1, 1)),
            Call(T(2), (-3, 2)),
            Call(T(2), (1, 1), "reflect"),
            Call(T(1, 2), (2, 1), "reflect"),
            Call(T(1, 2), (3, 0), "circular"),
            Call(T(1, 2), (1, 1), "replicate", 1.0),
            Call(T(1, 2), (1, 1), "mirror"),
        ],
        covers=["constant_pad_nd", "repeating_pad"],
    ),
]

RESIZING = [
    functional(
        "interpolate",
        [
            Call(T(1, 2, 5), 8),
            Call(images(), scale_factor=(1.7, 0.6), mode="nearest-exact"),
            Call(T(1, 2, 5), scale_factor=1.7, mode="linear", recompute_scale_factor=True),
            Call(T(1, 2, 3, 2, 4), (4, 1, 3), mode="trilinear", align_corners=True),
            Call(T(1, 2, 5, 7), (3, 4), mode="area"),
            Call(T(0, 2, 3), 4),
            Call(T(1, 2, 3), 3),
            Call(images(), (8, 4), mode="bilinear"),
            Call(T(1, 2, 5, 4), scale_factor=1.7, mode="bicubic").only(FULL_FLOATS),
            *(
                Call(T(1, 2, 11, 4), (4, 6), mode=mode, antialias=True).only(FULL_FLOATS)
                for mode in ("bilinear", "bicubic", "lanczos")
            ),
        ],
        raises=[
            Call(T(1, 1, 2)),
            Call(T(1, 1, 2), 2, 2.0),
            Call(T(1, 1, 2), (2, 2)),
            Call(T(1, 1, 2), 2.0),
            Call(T(1, 1, 2), 0),
            Call(T(1, 1, 2), 3, mode="bilinear"),
            Call(T(1, 1, 2), 3, align_corners=True),
            Call(T(1, 1, 2), 3, antialias=True),
            Call(T(1, 1, 2, dtype="int64"), 3),
        ],
    ),
    functional(
        "interpolate",
        [Call(T(1, 3, 9, 7, high=256), (4, 11))]
        + [
            Call(T(1, 3, 9, 7, high=256), (4, 11), mode=mode, antialias=antialias)
            for mode in ("bilinear", "bicubic")
            for antialias in (False, True)
        ],
        dtypes=["uint8"],
    ),
    *(functional(name, [Call(T(1, 2, 3, 2), 4)]) for name in ("upsample", "upsample_nearest", "upsample_bilinear")),
]

PATCHES = [
    functional(
        "unfold",
        [Call(T(2, 2, 4, 5), 2), Call(T(2, 6, 5), (2, 3), (2, 1), (1, 2), (1, 2))],
        dtypes=INEXACT,
        raises=[Call(T(1, 2, 2), 3), Call(T(1, 2, 2), 1, stride=0)],
        covers=["functional_unfold"],
    ),
    functional(
        "fold",
        [Call(T(2, 8, 12), (4, 5), 2), Call(T(9, 4), 4, 3), Call(T(4, 6), (3, 4), 2, (2, 1), (1, 0), (1, 2))],
        dtypes=INEXACT,
        raises=[Call(T(4, 4), 2, 2), Call(T(3, 1), 2, 2)],
    ),
    Samples(
        "pixel_shuffle", [Call(T(8, 2, 3), 2), Call(images(8), 2), Call(T(1, 2, 2), 1)], raises=[Call(T(3, 2, 2), 2)]
    ),
    Samples("pixel_unshuffle", [Call(T(2, 2, 4, 6), 2)], raises=[Call(T(1, 3, 2), 2), Call(T(1, 2, 2), 0)]),
    Samples("channel_shuffle", [Call(T(2, 6, 3), 2), Call(images(6), 3)], raises=[Call(T(1, 3, 2), 2)]),
]

SAMPLES = [*MAX_POOLING, *AVERAGE_POOLING, *PADDING, *RESIZING, *PATCHES]
