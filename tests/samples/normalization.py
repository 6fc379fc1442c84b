from tests.sampling import CHANNELS_LAST, COMPLEX, FLOATS, FULL_FLOATS, HALVES, Call, Samples, T

MEAN, VARIANCE = T(3, grad=False), T(3, low=0.5, grad=False)
IMAGES = T(2, 3, 2, 3, order=CHANNELS_LAST)


def with_statistics(name):
    """Run the function on copies of the running statistics, and return those too."""

    def run(library, input, mean, variance, *args, **kwargs):
        running = [None if tensor is None else tensor.clone() for tensor in (mean, variance)]
        return getattr(library.nn.functional, name)(input, *running, *args, **kwargs), running

    return run


SAMPLES = [
    Samples(
        "nn.functional.layer_norm",
        [
            Call(T(3, 5), (5,)),
            Call(T(2, 19), (19,), T(19), T(19)),
            Call(T(2, 2, 3), (2, 3), T(2, 3), None, 0.1),
            Call(T(4), [4], bias=T(4)),
            Call(T(0, 3), (3,), T(3), T(3)),
            Call(T(3, 0), (0,), T(0), T(0)),
            Call(T(2, 4), (4,), T(4, dtype="float32"), T(4, dtype="float32")).only(HALVES),
        ],
        dtypes=FLOATS,
        raises=[
            Call(T(2, 3), (2,)),
            Call(T(2, 3), ()),
            Call(T(3), (2, 3)),
            Call(T(2, 3), (3,), T(1, 3)),
            Call(T(2, 3), (3,), None, T(2)),
            Call(T(2, 3), (3,), T(3, dtype="float64")),
            Call(T(2, 3, dtype="int64"), (3,)),
        ],
        covers=["row_norm_backward"],
    ),
    Samples("layer_norm", [Call(T(3, 5), (5,), T(5), T(5), 1e-3, False)], dtypes=FULL_FLOATS),
    Samples(
        "nn.functional.rms_norm",
        [Call(T(3, 5), (5,)), Call(T(2, 2, 9), (2, 9), T(2, 9), 0.1), Call(T(0, 3), (3,), T(3))],
        dtypes=FLOATS + COMPLEX,
        raises=[Call(T(2, 3), (2,)), Call(T(3), (2, 3)), Call(T(2, 3), (3,), T(2)), Call(T(3, dtype="int64"), (3,))],
        covers=["fused_rms_norm"],
    ),
    Samples(
        "nn.functional.batch_norm",
        [
            Call(T(4, 3), MEAN, VARIANCE, T(3), T(3), True),
            Call(T(4, 3), MEAN, VARIANCE, T(3), T(3)),
            Call(T(2, 3, 5), MEAN, VARIANCE, None, T(3), True, 0.3, 0.1),
            Call(T(2, 3, 5), MEAN, VARIANCE, T(3)),
            Call(T(3, 18), None, None, training=True),
            Call(IMAGES, MEAN, VARIANCE, T(3), T(3), True),
            Call(IMAGES, MEAN, VARIANCE),
            Call(T(0), None, None, training=True),
            Call(T(0, 3, 2), MEAN, VARIANCE, T(3), T(3), True),
        ],
        dtypes=FLOATS,
        raises=[
            Call(T(1, 3), MEAN, VARIANCE, training=True),
            Call(T(2, 3), None, None),
            Call(T(2, 3), MEAN, None, training=True),
            Call(T(2, 4), MEAN, VARIANCE),
            Call(T(3), MEAN, VARIANCE),
            Call(T(2, 3), MEAN, VARIANCE, eps=-1.0),
        ],
        covers=["channel_norm", "channel_norm_backward", "recentred"],
        run=with_statistics("batch_norm"),
    ),
    Samples("batch_norm", [Call(T(4, 3), T(3), T(3), MEAN, VARIANCE, False, 0.1, 1e-3, False)], dtypes=FULL_FLOATS),
    Samples(
        "nn.functional.instance_norm",
        [
            Call(T(2, 3, 5), None, None),
            Call(T(2, 3, 2, 3), MEAN, VARIANCE, T(3), T(3), momentum=0.4),
            Call(IMAGES, MEAN, VARIANCE, T(3), T(3), False),
        ],
        dtypes=FLOATS,
        raises=[Call(T(2, 3, 1), None, None), Call(T(2, 3, 4), None, None, use_input_stats=False)],
        run=with_statistics("instance_norm"),
    ),
    Samples("instance_norm", [Call(T(2, 3, 4), T(3), T(3), None, None, True, 0.1, 1e-3, False)], dtypes=FULL_FLOATS),
    Samples(
        "nn.functional.group_norm",
        [
            Call(T(2, 6, 3), 2, T(6), T(6)),
            Call(T(2, 8), 2, T(8), T(8), 0.1),
            Call(T(1, 2, 17), 1),
            Call(IMAGES, 3, T(3), T(3)),
            Call(T(0, 4, 2), 2),
        ],
        dtypes=FLOATS,
        raises=[Call(T(4), 2), Call(T(2, 5, 2), 2), Call(T(2, 4, 2), 2, T(2)), Call(T(1, 4), 4)],
    ),
    Samples("group_norm", [Call(T(2, 4, 3), 2, T(4), T(4))], dtypes=FULL_FLOATS),
    Samples(
        "nn.functional.local_response_norm",
        [
            Call(T(2, 5, 2), 2, 0.5),
            Call(T(1, 4, 2, 2), 3, 0.3, 0.5, 2.0).only(FULL_FLOATS),
            Call(T(1, 2, 2), 9, 1.0),
            Call(T(0, 2, 2), 2),
        ],
        dtypes=FLOATS,
        raises=[Call(T(2, 3), 2), Call(T(1, 2, 3), 0)],
    ),
]
