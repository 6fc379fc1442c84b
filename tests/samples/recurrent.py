"""Recurrent layers, reached through their modules with the weights swapped for arguments."""

from tests.sampling import FULL_FLOATS, Call, Samples, T


def layer(library, mode, input, state, *weights, batch_sizes=None):
    """A bidirectional layer that uses the same weights both ways."""
    kind, _, nonlinearity = mode.partition("_")
    options = {"nonlinearity": nonlinearity} if nonlinearity else {}
    sizes = input.shape[-1], weights[1].shape[1]
    module = getattr(library.nn, kind)(*sizes, bias=len(weights) == 4, bidirectional=True, device="meta", **options)
    module._parameters.update(zip(list(module._parameters), weights * 2, strict=True))
    if batch_sizes is None:
        return module(input, state)
    packed, last = module(library.nn.utils.rnn.PackedSequence(input, library.tensor(batch_sizes)), state)
    return packed.data, last


def small(*shape):
    return T(*shape, low=-0.5, high=0.5)


def call(mode, gates, width, steps, batch, bias=True, packed=None):
    state = small(2, batch, width)
    weights = [small(gates * width, 2), small(gates * width, width)] + [small(gates * width)] * (2 * bias)
    input = small(sum(packed), 2) if packed else small(steps, batch, 2)
    return Call(mode, input, (state, state) if mode == "LSTM" else state, *weights, batch_sizes=packed)


KINDS = {"RNN_tanh": 1, "RNN_relu": 1, "GRU": 3, "LSTM": 4}
COVERS = ["recurrence", "recurrence_backward", "recurrent_step"]

SAMPLES = [
    Samples(
        "recurrent_layer",
        [
            *(call(mode, gates, 2, 4, 3, bias=gates < 4, packed=[3, 2, 2, 1]) for mode, gates in KINDS.items()),
            call("LSTM", 4, 2, 3, 1),
            call("GRU", 3, 2, 2, 2, bias=False),
            call("GRU", 3, 2, 3, 0),
        ],
        dtypes=FULL_FLOATS,
        covers=COVERS,
        run=layer,
        same_strides=False,
    ),
]
