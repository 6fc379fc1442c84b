from tests.sampling import CHANNELS_LAST, FLOATS, Call, Named, Samples, T

TRANSPOSED = T(3, 4, order=(1, 0))


def write_through_views(library, tensor, factor):
    base = tensor.clone()
    stale = base.t()[1:]
    base[:, ::2].mul_(factor)
    return base, stale


def subscript(library, tensor, key):
    return tensor[key]


def assign(library, tensor, key, value):
    out = tensor.clone()
    out[key] = value
    return out


SAMPLES = [
    Samples(
        "Tensor.view",
        [Call(T(2, 6), 3, 4), Call(T(2, 6), (-1,)), Call(TRANSPOSED, 3, 2, 2), Call(T(0, 2), 2, 0, 5), Call(T(1), ())],
        raises=[Call(T(6), 4), Call(T(6), -1, -1), Call(T(6), -2, 3), Call(T(0), 0, -1), Call(TRANSPOSED, 12)],
        layout_dependent=True,
    ),
    Samples(
        "Tensor.view",
        [Call(T(2, 4), Named(name)) for name in ("int32", "uint8", "int64")],
        dtypes=("int32", "float32"),
        raises=[Call(T(3), Named("int64")), Call(T(), Named("uint8")), Call(TRANSPOSED, Named("uint8"))],
        layout_dependent=True,
    ),
    Samples(
        "reshape",
        [Call(T(2, 6), (3, -1)), Call(TRANSPOSED, (12,)), Call(TRANSPOSED, (3, 2, 2)), Call(T(), (1, 1))],
        raises=[Call(T(6), (4,)), Call(T(6), (-1, 4))],
    ),
    Samples("transpose", [Call(T(2, 3, 4), 0, -1), Call(T(2, 3), 1, 1), Call(T(), 0, -1)], raises=[Call(T(2), 0, 1)]),
    Samples("t", [Call(T(2, 3)), Call(T(3)), Call(T())], raises=[Call(T(2, 2, 2))]),
    Samples(
        "permute",
        [Call(T(2, 3, 4), (2, 0, -2)), Call(T(), ())],
        raises=[Call(T(2, 3), (0,)), Call(T(2, 3), (0, 0)), Call(T(2, 3), (0, 2))],
    ),
    Samples(
        "select",
        [Call(T(3, 4), 0, 2), Call(T(3, 4), -1, -4), Call(T(3), 0, 1)],
        raises=[Call(T(3), 0, 3), Call(T(3), 0, -4), Call(T(), 0, 0)],
    ),
    Samples(
        "narrow",
        [Call(T(3, 4), 1, 1, 2), Call(T(3, 4), -2, -2, 2), Call(T(3), 0, 3, 0)],
        raises=[
            Call(T(3), 0, 2, 2),
            Call(T(3), 0, 4, 0),
            Call(T(3), 0, 0, -1),
            Call(T(), 0, 0, 1),
            Call(T(3), 0, T(), 1),
        ],
    ),
    Samples("unsqueeze", [Call(T(2, 3), 0), Call(TRANSPOSED, -1), Call(T(), 0)], raises=[Call(T(2), 2)]),
    Samples(
        "squeeze",
        [Call(T(1, 3, 1)), Call(T(1, 3, 1), -1), Call(T(1, 3, 1), (0, 1)), Call(T(1, 2), ()), Call(T(), 0)],
        raises=[Call(T(1), 1), Call(T(1, 1), (0, -2))],
    ),
    Samples(
        "Tensor.expand",
        [Call(T(3, 1), 2, -1, 4), Call(T(1), (0,)), Call(T(), (2, 2)), Call(T(2), 2)],
        raises=[Call(T(2), 3), Call(T(2, 2), 2), Call(T(2), -1, 2), Call(T(1), -2)],
    ),
    Samples(
        "as_strided",
        [
            Call(T(3, 4), (2, 3), (1, 2)),
            Call(T(8), (3, 3), (1, 1), 2),
            Call(T(4), (3, 2), (0, 1)),
            Call(TRANSPOSED, (5,), (2,), 1),
            Call(T(3), (0, 9), (9, 9)),
        ],
        raises=[Call(T(4), (5,), (1,)), Call(T(4), (2,), (-1,)), Call(T(4), (2, 2), (1,)), Call(T(4), (1,), (1,), -1)],
        layout_dependent=True,
    ),
    Samples(
        "Tensor.mul_",
        [Call(T(3, 4), T(2)), Call(TRANSPOSED, T())],
        dtypes=("float64", "complex128"),
        run=write_through_views,
        covers=["read_window", "write_window"],
    ),
    Samples("detach", [Call(T(2, 3)), Call(TRANSPOSED)], run=lambda library, tensor: tensor.detach()),
    Samples(
        "split",
        [Call(T(7, 2), 3), Call(T(2, 5), [1, 0, 4], -1), Call(T(2), 9), Call(T(0), 0), Call(T(0, 2), 2)],
        raises=[Call(T(3), 0), Call(T(3), -1), Call(T(3), [1, 1]), Call(T(), 1)],
    ),
    Samples(
        "split_with_sizes",
        [Call(T(5, 2), (2, 3)), Call(T(2, 3), [3, 0], 1)],
        raises=[Call(T(3), [4, -1]), Call(T(3), [1])],
    ),
    Samples(
        "chunk",
        [Call(T(7), 3), Call(T(2, 5), 4, -1), Call(T(2), 5), Call(T(0, 2), 3)],
        raises=[Call(T(3), 0), Call(T(), 1)],
    ),
    Samples("unbind", [Call(T(3, 2)), Call(T(3, 2), -1), Call(T(0, 2))], raises=[Call(T(2), 1), Call(T())]),
    Samples(
        "Tensor.__getitem__",
        [
            Call(T(3, 4), -1),
            Call(T(3, 4), (1, 2)),
            Call(T(5, 4), (slice(1, None, 2), slice(-9, -1))),
            Call(T(2, 3, 2, 2, order=CHANNELS_LAST), (None, ..., 1, None)),
            Call(T(3), slice(2, 1)),
            Call(T(), ...),
            Call(T(2), ()),
        ],
        run=subscript,
        covers=["slice", "alias"],
        raises=[Call(T(3), 3), Call(T(3), -4), Call(T(3), (0, 0)), Call(T(), 0), Call(T(3), slice(None, None, -1))],
    ),
    Samples(
        "Tensor.__setitem__",
        [
            Call(T(3, 4), 1, T(4)),
            Call(T(3, 4), (..., slice(None, None, 2)), T(3, 1)),
            Call(T(3, 4), 0, T(1, 1, 4)),
            Call(T(3, 4), (1, 2), 1),
            Call(T(3), 1, -1e9).only(FLOATS),
            Call(T(3), slice(1, None), T(2, dtype="int64", low=0)),
            Call(T(), ..., T()),
        ],
        run=assign,
        raises=[Call(T(3), 3, 1), Call(T(3), ..., T(2)), Call(T(3), 0, "text")],
    ),
]
