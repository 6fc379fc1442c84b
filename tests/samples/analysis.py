"""Samples of the operators that take numbers apart, bin them, rescale them or integrate them."""

from math import inf, nan

import numpy as np

from tests.sampling import DEVICE, DTYPE, FLOATS, FULL_FLOATS, INTEGERS, Call, Samples, T, index

USUAL = ("int64", "float32", "float64", "complex128")
AWKWARD = [0.0, -0.0, 1.0, -2.0, 0.3, 6e-8, 1e-40, 65504.0, inf, -inf, nan]
FACTORY = {"dtype": DTYPE, "device": DEVICE}
PLACES = T(values=[0, 1, 3, 7])


def rising(count):
    return T(count, prepare=np.sort, distinct=True, grad=False)


def counts(values):
    return T(values=values, dtype="int64")


def neighbours(library, start, goal):
    """The steps taken, as well as their ends, which no tolerance would tell from the starts."""
    ends = library.nextafter(start, goal)
    return ends, (ends.detach().double() / start.detach().double() - 1).mul(2**20).nan_to_num(9, 9, -9)


SAMPLES = [
    Samples("frexp", [Call(T(2, 3)), Call(T(values=AWKWARD, grad=False))], dtypes=FLOATS, raises=[Call(counts([1]))]),
    Samples(
        "ldexp",
        [
            Call(T(2, 1), T(3)),
            Call(T(3), index(3, below=5)),
            Call(T(values=[2.0**-100, 0.0, 2.0**100], grad=False), counts([101, 5000, -200])).only(FULL_FLOATS),
        ],
        dtypes=("int64", *FULL_FLOATS),
    ),
    Samples("nextafter", [Call(T(2, 1), T(3))], dtypes=FULL_FLOATS, raises=[Call(counts([1]), counts([2]))]),
    Samples(
        "nextafter",
        [Call(T(values=AWKWARD), T(values=[[inf], [-inf], [0.0], [nan]]))],
        dtypes=FLOATS,
        run=neighbours,
        derivatives=0,
    ),
    *(
        Samples(
            name,
            [Call(T(4, 1, low=-99, high=99), T(values=[0, 1, 12, 55, 89]))],
            dtypes=INTEGERS,
            raises=[Call(T(2, dtype="float32"), T(2))],
        )
        for name in ("gcd", "lcm")
    ),
    Samples(
        "hash_tensor",
        [Call(T(3, 5)), Call(T(3, 5), 1, keepdim=True)],
        dtypes=("int32", "float32"),
        raises=[Call(T(0)), Call(T(0, 2), 0), Call(T(2), mode=1)],
        derivatives=0,
    ),
    Samples(
        "gradient",
        [
            Call(T(2, 3)),
            Call(T(4, 3), spacing=0.5, dim=0, edge_order=2),
            Call(T(4, 3), spacing=[PLACES], dim=[0], edge_order=2),
        ],
        dtypes=USUAL,
        raises=[Call(T(1)), Call(T(3), edge_order=3), Call(T(3), spacing=[1, 2])],
    ),
    *(
        Samples(
            name,
            [Call(T(4, 2), PLACES, dim=0), Call(T(2, 3), T(1, 3)), Call(T(2, 3), dx=3)],
            dtypes=USUAL,
            raises=[Call(T()), Call(T(3), PLACES)],
        )
        for name in ("trapezoid", "cumulative_trapezoid")
    ),
    Samples(
        "histogram",
        [
            Call(T(2, 9), 3),
            Call(T(9), rising(4), weight=T(9)),
            Call(T(9), 2, range=(-1, 2), density=True),
            Call(T(0), 2),
        ],
        dtypes=FULL_FLOATS,
        raises=[Call(T(3), 0), Call(T(values=[nan]), 2), Call(counts([1]), 2), Call(T(3), 2, weight=T(2))],
        derivatives=0,
    ),
    Samples(
        "histogramdd",
        [Call(T(9, 2), [2, 3], density=True), Call(T(9, 2), [rising(3), rising(4)], weight=T(9))],
        dtypes=FULL_FLOATS,
        raises=[Call(T(3, 2), [2]), Call(T(3, 2), 2, range=[0, 1])],
        derivatives=0,
    ),
    Samples(
        "segment_reduce",
        [
            *(Call(T(4, 2), how, lengths=counts([1, 0, 3])) for how in ("mean", "max", "prod")),
            Call(T(2, 4), "sum", offsets=counts([[0, 1, 4], [0, 3, 4]]), axis=1, initial=2),
        ],
        dtypes=FULL_FLOATS,
        raises=[Call(T(3), "sum", lengths=counts([1, 1])), Call(T(3), "sum")],
    ),
    Samples(
        "renorm",
        [Call(T(3, 2, 2), 2, 0, 3.0), Call(T(3, 4), 1, -1, 0.5)],
        dtypes=FULL_FLOATS,
        raises=[Call(T(3), 2, 0, 1), Call(T(3, 2), 0, 0, 1), Call(T(3, 2), 2, 0, -1)],
    ),
    Samples("norm_except_dim", [Call(T(3, 2, 2), 2, 1), Call(T(3, 2), 1, -1)], dtypes=FULL_FLOATS),
    Samples(
        "fake_quantize_per_tensor_affine",
        [Call(T(9), 0.5, 1, -2, 4).rough()],
        dtypes=["float32"],
        raises=[Call(T(9), 0.5, 7, -2, 4)],
    ),
    Samples(
        "fake_quantize_per_channel_affine",
        [
            Call(
                T(2, 9), T(values=[0.5, 0.25], dtype="float32", grad=False), T(values=[0, 1], dtype="int32"), 0, -2, 4
            ).rough()
        ],
        dtypes=["float32"],
    ),
    Samples(
        "range",
        [Call(1, 4, **FACTORY), Call(2, -1, -0.75, **FACTORY).only(FULL_FLOATS)],
        dtypes=("int32", "float32"),
        raises=[Call(4, 1), Call(0, 1, 0)],
    ),
    Samples(
        "empty_permuted",
        [Call((2, 3, 4), (2, 0, 1), **FACTORY)],
        dtypes=["float32"],
        raises=[Call((2, 3), (0, 0))],
        unspecified=True,
    ),
]
