from tests.sampling import ORDERED, Call, Samples, T

# PyTorch has no complex gradients for the records that are limited to ORDERED.
SAMPLES = [
    Samples(
        "narrow_copy",
        [Call(T(3, 4), 1, 1, 2), Call(T(3, 4, order=(1, 0)), -2, 1, 2)],
        raises=[Call(T(3), 1, 0, 1), Call(T(3), 0, 2, 2), Call(T(3), 0, 4, 0), Call(T(), 0, 0, 1)],
    ),
    Samples("alias_copy", [Call(T(2, 3))]),
    Samples("as_strided_copy", [Call(T(6), (2, 2), (1, 2), 1)], layout_dependent=True),
    Samples("diagonal_copy", [Call(T(3, 4), 1)]),
    Samples("expand_copy", [Call(T(3, 1), (2, -1, 2))]),
    Samples("permute_copy", [Call(T(2, 3, 4), (2, 0, 1))]),
    Samples("select_copy", [Call(T(2, 3), 1, -1)], dtypes=ORDERED),
    Samples("squeeze_copy", [Call(T(1, 3, 1)), Call(T(1, 3, 1), 0)]),
    Samples("t_copy", [Call(T(2, 3))]),
    Samples("transpose_copy", [Call(T(2, 3, 4), 0, 2)]),
    Samples("unfold_copy", [Call(T(5), 0, 3, 1)]),
    Samples("unsqueeze_copy", [Call(T(2, 3), 1)]),
    Samples("unbind_copy", [Call(T(2, 3), 1)]),
    Samples("split_with_sizes_copy", [Call(T(2, 3), (1, 2), 1)]),
    Samples(
        "as_strided_scatter",
        [Call(T(3, 3, grad=False), T(2, 2), (2, 2), (1, 2), 1)],  # PyTorch's gradient of the input is wrong
        dtypes=ORDERED,
        raises=[Call(T(3), T(2), (2,), (3,))],
        layout_dependent=True,
    ),
    Samples("view_copy", [Call(T(2, 3), (3, -1))]),
    Samples(
        "select_scatter",
        [Call(T(3, 4), T(3), 1, -1), Call(T(3), T(), 0, 1)],
        dtypes=ORDERED,
        raises=[Call(T(3, 4), T(1), 1, 0)],
    ),
    Samples(
        "slice_scatter",
        [Call(T(3, 6), T(3, 2), 1, 1, 5, 2), Call(T(3), T(3)), Call(T(3), T(1), start=-1)],
        dtypes=ORDERED,
        raises=[Call(T(3), T(1), 0, 0, 2)],
    ),
    Samples(
        "diagonal_scatter",
        [Call(T(3, 4), T(3), 1), Call(T(2, 3, 2), T(3, 1), -1, 2, 0)],
        raises=[Call(T(3, 3), T(2))],
    ),
]
