"""Samples of reading images at arbitrary points."""

from tests.sampling import FULL_FLOATS, Call, Samples, T

SAMPLES = [
    Samples(
        "nn.functional.affine_grid",
        [
            Call(T(2, 2, 3), (2, 1, 3, 4), False),
            Call(T(1, 2, 3), (1, 1, 1, 2), True),
            Call(T(1, 3, 4), (1, 1, 2, 1, 3), False),
        ],
        dtypes=FULL_FLOATS,
        raises=[Call(T(1, 3, 3), (1, 1, 2, 2), True), Call(T(1, 2, 3), (1, 1, 2), True)],
    ),
    Samples(
        "nn.functional.grid_sample",
        [
            Call(T(2, 2, 3, 4), T(2, 2, 2, 2, low=-1.6, high=1.6, grad=mode != "nearest"), mode, padding, corners)
            for mode in ("bilinear", "nearest", "bicubic")
            for padding, corners in (("zeros", False), ("border", True), ("reflection", False), ("reflection", True))
        ]
        + [Call(T(1, 2, 2, 3, 2), T(1, 1, 2, 2, 3, low=-1, high=1), align_corners=True)],
        dtypes=FULL_FLOATS,
        raises=[
            Call(T(1, 1, 2, 2), T(1, 2, 2, 2), "linear", align_corners=True),
            Call(T(1, 1, 2, 2), T(1, 2, 2, 3), align_corners=True),
            Call(T(1, 1, 2, 2), T(2, 2, 2, 2), align_corners=True),
        ],
        covers=["read_between", "spread_between"],
        same_strides=False,
    ),
]
