"""Samples of the operators that spell others differently. Those others have the thorough samples."""

from tests.sampling import Call, Samples, T, index

ROWS, SIGNS = T(3, 2), T(values=[1, -1, 1], grad=False)
STATISTICS = T(2, grad=False), T(2, low=1, grad=False)
IMAGE_POINTS = T(1, 2, 3, 3), T(1, 2, 2, 2, low=-1, high=1)


def spelling(name, *calls, dtypes=("float32",), **options):
    return Samples(name, calls, dtypes=dtypes, **options)


def ends(*values):
    return T(values=values, dtype="int32")


def recurrent(name, gates):
    """A cell, one layer with both directions, and two layers of a packed sequence."""
    weights, biases = [T(2 * gates, 2, low=-1, high=1)] * 2, [T(2 * gates)] * 2

    def state(*shape):
        return [T(*shape), T(*shape)] if name == "lstm" else T(*shape)

    padded = Call(T(1, 3, 2), state(2, 1, 2), (weights + biases) * 2, True, 1, 0.0, False, True, True)
    packed = Call(T(3, 2), T(values=[2, 1], dtype="int64"), state(2, 2, 2), weights * 2, False, 2, 0.0, False, False)
    return [
        spelling(
            f"{name}_cell", Call(ROWS, state(3, 2), *weights, *biases), raises=[Call(ROWS, state(2, 2), *weights)]
        ),
        # Not float32, since what autocast makes of PyTorch's LSTM depends on the processor.
        spelling(name, padded, dtypes=["float64"], covers=["recurrent_stack"], same_strides=False),
        spelling(name, packed, dtypes=["float64"], data_dependent=True),
    ]


SAMPLES = [
    spelling("kl_div", Call(ROWS, T(3, 2, low=0.1), 1), Call(ROWS, ROWS, 0, log_target=True)),
    spelling("ctc_loss", Call(T(3, 1, 3), index(1, 2, low=1, below=3), [3], [2], 0, 2)),
    spelling("poisson_nll_loss", Call(ROWS, T(3, 2, low=0.1), True, False, 1e-8, 2)),
    spelling("binary_cross_entropy_with_logits", Call(ROWS, ROWS, None, T(2, grad=False), 0)),
    spelling("hinge_embedding_loss", Call(T(3), SIGNS, 0.5, 2)),
    spelling("cosine_embedding_loss", Call(ROWS, ROWS, SIGNS, 0.1, 0)),
    spelling("margin_ranking_loss", Call(T(3), T(3), SIGNS, 0.1, 0)),
    spelling("triplet_margin_loss", Call(ROWS, ROWS, ROWS, reduction=2)),
    spelling("grid_sampler", Call(*IMAGE_POINTS, 2, 1, True)),
    spelling("grid_sampler_2d", Call(*IMAGE_POINTS, 0, 2, False), raises=[Call(T(1, 1, 2), T(1, 1, 1), 0, 0, False)]),
    spelling("grid_sampler_3d", Call(T(1, 1, 2, 2, 2), T(1, 1, 1, 2, 3, low=-1, high=1), 0, 0, False)),
    spelling("affine_grid_generator", Call(T(1, 2, 3), (1, 1, 2, 3), False)),
    spelling("native_layer_norm", Call(T(2, 3), (3,), T(3), None, 0.1)),
    spelling("native_group_norm", Call(T(2, 4, 3), T(4), T(4), 2, 4, 3, 2, 0.1)),
    spelling(
        "native_batch_norm", *(Call(ROWS, T(2), None, *STATISTICS, trains, 0.25, 0.1) for trains in (False, True))
    ),
    spelling(
        "native_dropout", *(Call(T(9), p, train) for p, train in ((0.4, True), (1, None), (0.4, False))), random=True
    ),
    spelling("adaptive_max_pool1d", Call(T(2, 5), 2)),
    spelling("max_pool1d_with_indices", Call(T(2, 5), 2), Call(T(2, 5), 2, 1, 1)),
    spelling("conv_tbc", Call(T(4, 1, 2), T(2, 2, 3), T(3), 1)),
    *(
        record
        for name, gates in {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}.items()
        for record in recurrent(name, gates)
    ),
    spelling("unsafe_chunk", Call(T(5, 2), 2)),
    spelling("unsafe_split", Call(T(2, 5), 2, -1)),
    spelling("unsafe_split_with_sizes", Call(T(5), [2, 0, 3])),
    spelling("split_copy", Call(T(2, 5), 2, 1)),
    spelling("slice_copy", Call(T(2, 5), 1, 1, None, 2)),
    spelling("detach_copy", Call(T(2, 3)), derivatives=0),
    spelling("view_as_real_copy", Call(T(3)), dtypes=["complex64"]),
    spelling("view_as_complex_copy", Call(ROWS), layout_dependent=True, derivatives=0),
    spelling(
        "nn.functional.grouped_mm",
        Call(T(2, 4, 4), T(2, 4, 4)),
        Call(T(8, 4), T(2, 4, 4), offs=ends(3, 8)),
        Call(T(2, 4, 4), T(4, 8), offs=ends(4, 8)),
        Call(T(4, 8), T(8, 4), offs=ends(4, 8)),
        data_dependent=True,
    ),
]
