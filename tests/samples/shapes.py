from tests.sampling import CHANNELS_LAST, Call, Samples, T

LOW_RANKS = [Call(T()), Call(T(3)), Call(T(2, 3)), Call(T(2, 3, 1, 2)), Call(T(), T(2)), Call([T(2), T(2, 1)]), Call()]
MATRICES = [Call(T(2, 3)), Call(T(0, 2)), Call(T())]

SAMPLES = [
    Samples(
        "Tensor.view_as",
        [Call(T(2, 3), T(3, 2, dtype="bool")), Call(T(1), T(grad=False))],
        raises=[Call(T(2, 3), T(5))],
        layout_dependent=True,
    ),
    Samples(
        "Tensor.reshape_as",
        [Call(T(2, 3), T(6, dtype="bool")), Call(T(2, 3, order=(1, 0)), T(6, grad=False))],
        raises=[Call(T(2, 3), T(5))],
    ),
    Samples(
        "flatten",
        [
            Call(T(2, 3, 4)),
            Call(T(2, 3, 4), 1),
            Call(T(2, 3, 4), start_dim=-3, end_dim=1),
            Call(T(2, 3), 1, 1),
            Call(T(2, 3, 2, 2, order=CHANNELS_LAST), 1),
            Call(T(2, 0, 3), 1),
            Call(T()),
        ],
        raises=[Call(T(2, 3), 1, 0), Call(T(2, 3), 2)],
    ),
    Samples("ravel", [Call(T(2, 3)), Call(T(2, 3, order=(1, 0))), Call(T()), Call(T(0, 2))]),
    Samples(
        "unflatten",
        [Call(T(2, 6), 1, (2, 3)), Call(T(6, 2, order=(1, 0)), -2, [-1, 1, 2]), Call(T(0, 4), 1, (2, -1))],
        raises=[
            Call(T(4), 0, ()),
            Call(T(4), 0, (3, -1)),
            Call(T(4), 0, (-2, -2)),
            Call(T(0, 4), 1, (3, 3)),
            Call(T(), 0, (1,)),
        ],
    ),
    Samples("atleast_1d", LOW_RANKS),
    Samples("atleast_2d", LOW_RANKS),
    Samples("atleast_3d", LOW_RANKS),
    Samples("Tensor.T", [*MATRICES, Call(T(3)), Call(T(2, 3, 4))]),
    Samples("Tensor.H", MATRICES, raises=[Call(T(3)), Call(T(2, 2, 2))]),
    Samples("Tensor.mT", [*MATRICES, Call(T(2, 3, 4))], raises=[Call(T(3))]),
    Samples("Tensor.mH", [*MATRICES, Call(T(2, 3, 4))], raises=[Call(T(3))]),
    Samples("adjoint", [*MATRICES, Call(T(2, 3, 4))], raises=[Call(T(3))]),
    Samples("swapdims", [Call(T(2, 3, 4), 0, -1)]),
    Samples("swapaxes", [Call(T(2, 3, 4), axis0=1, axis1=2)]),
    Samples(
        "movedim",
        [Call(T(2, 3, 4), 0, -1), Call(T(2, 3, 4, 1), (3, 0), (1, 2)), Call(T(2, 3), (), ()), Call(T(), 0, -1)],
        raises=[Call(T(2, 3), (0, 1), (0,)), Call(T(2, 3), (0, -2), (0, 1)), Call(T(2, 3), 0, 2)],
    ),
    Samples("Tensor.expand_as", [Call(T(3, 1), T(2, 3, 4, grad=False))], raises=[Call(T(3), T(2))]),
    Samples("broadcast_to", [Call(T(3, 1), (2, 3, 4)), Call(T(), ())], raises=[Call(T(3), (2,))]),
    Samples("broadcast_tensors", [Call(T(3, 1), T(2), T()), Call()], raises=[Call(T(2), T(3)), Call([T(2), T(2)])]),
    Samples(
        "Tensor.sum_to_size",
        [Call(T(2, 3, 4), 3, 1), Call(T(2, 3), (2, 3)), Call(T(2, 3), ()), Call(T(0, 2), (1, 2))],
        raises=[Call(T(2, 3), 2), Call(T(2), 1, 2)],
    ),
    Samples(
        "meshgrid",
        [
            Call(T(2), T(3), indexing="ij"),
            Call([T(2), T(), T(3)], indexing="xy"),
            Call(T(2), indexing="xy"),
            Call(T(0), T(2)),
        ],
        raises=[Call(), Call(T(2, 2)), Call(T(2), T(2, dtype="int64")), Call(T(2), indexing="yx")],
    ),
    Samples(
        "Tensor.unfold",
        [
            Call(T(7), 0, 3, 1),
            Call(T(2, 7, 2), -2, 2, 3),
            Call(T(3), 0, 0, 1),
            Call(T(3), 0, 2, 2**62),
            Call(T(), 0, 1, 1),
        ],
        raises=[Call(T(3), 0, 4, 1), Call(T(3), 0, -1, 1), Call(T(3), 0, 1, 0), Call(T(3), 1, 1, 1)],
    ),
    Samples(
        "tensor_split",
        [Call(T(7), 3), Call(T(2, 2), 3, -1), Call(T(5, 2), [3, 1, 9]), Call(T(2, 5), (-2,), dim=1), Call(T(3), [])],
        raises=[Call(T(3), 0), Call(T(), 1), Call(T(3), T(values=[1], dtype="int32"))],
    ),
    Samples(
        "tensor_split",
        [Call(T(5), T(values=2, dtype="int64")), Call(T(5), T(values=[2], dtype="int64"))],
        data_dependent=True,
    ),
    Samples("vsplit", [Call(T(4, 2), 2), Call(T(4, 2), [1, 2])], raises=[Call(T(4), 2), Call(T(4, 2), 3)]),
    Samples("hsplit", [Call(T(4), 2), Call(T(2, 4), [3])], raises=[Call(T(), 1), Call(T(4), 0), Call(T(4), "two")]),
    Samples("dsplit", [Call(T(1, 2, 4), 2), Call(T(1, 2, 4), (1,))], raises=[Call(T(2, 2), 2)]),
]
