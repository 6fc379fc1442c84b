"""Recurrent layers and cells as functions of their weights, which hand-written recurrent modules call."""

from __future__ import annotations

from rushlight.declare import Any, Tensor, Tensors, composite, ops
from rushlight.operators._gates import GATES

_Results = tuple[Tensor, ...]


def _check_state(mode: str, state: Tensors, w_hh: Tensor, *leading: int) -> None:
    if w_hh.ndim != 2 or len(w_hh) % GATES[mode]:
        raise RuntimeError(f"expected a recurrent matrix for {GATES[mode]} gates, got shape {list(w_hh.shape)}")
    shapes = [(*leading, w_hh.shape[1]), (*leading, len(w_hh) // GATES[mode])][: 1 + (mode == "LSTM")]
    if (found := [tuple(part.shape) for part in state]) != shapes:
        raise RuntimeError(f"expected a state of shapes {shapes}, got {found}")


def _packed(mode: str, rows: Tensor, sizes: list[int], state: Tensors, params: Tensors, *settings: Any) -> _Results:
    has_biases, num_layers, dropout, train, bidirectional = settings
    count, each = num_layers * (1 + bidirectional), 2 + 2 * has_biases
    if count < 1 or len(params) not in (count * each, count * (each + (mode == "LSTM"))):
        raise RuntimeError(f"expected {each} parameters for each of {count} layers and directions, got {len(params)}")
    if rows.ndim != 2 or not sizes or sum(sizes) != len(rows) or sizes[-1] < 0 or sizes != sorted(sizes, reverse=True):
        raise RuntimeError(f"expected a matrix, and falling batch sizes that sum to its rows, got {list(rows.shape)}")
    _check_state(mode, state, params[1], count, sizes[0])
    return ops.recurrent_stack(rows, state, params, sizes, mode, has_biases, 1 + bidirectional, dropout * train)


def _padded(mode: str, input: Tensor, batch_first: bool, *arguments: Any) -> _Results:
    if input.ndim != 3:
        raise RuntimeError(f"expected an input of 3 dimensions, got shape {list(input.shape)}")
    steps = input.transpose(0, 1) if batch_first else input
    rows, *state = _packed(mode, steps.flatten(0, 1), [steps.shape[1]] * len(steps), *arguments)
    output = rows.unflatten(0, steps.shape[:2])
    return output.transpose(0, 1) if batch_first else output, *state


def _cell(mode: str, input: Tensor, state: Tensors, w_ih: Tensor, w_hh: Tensor, b_ih: Any, b_hh: Any) -> _Results:
    _check_state(mode, state, w_hh, *input.shape[:-1])
    if w_ih.shape[:-1] != w_hh.shape[:-1]:
        raise RuntimeError(f"expected an input matrix of {len(w_hh)} rows, got shape {list(w_ih.shape)}")
    return ops.recurrent_step(ops.linear(input, w_ih, b_ih), ops.linear(state[0], w_hh, b_hh), state, mode)


@composite(forms="function", aten=".input")
def lstm(
    input: Tensor,
    hx: Tensors,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> _Results:
    """The output and last state of `nn.LSTM`."""
    return _padded("LSTM", input, batch_first, hx, params, has_biases, num_layers, dropout, train, bidirectional)


@composite(name="lstm.packed", forms="function", aten=".data")
def lstm_packed(
    data: Tensor,
    batch_sizes: Tensor,
    hx: Tensors,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> _Results:
    """The same, for a packed sequence."""
    return _packed(
        "LSTM", data, [*map(int, batch_sizes)], hx, params, has_biases, num_layers, dropout, train, bidirectional
    )


@composite(forms="function")
def lstm_cell(
    input: Tensor, hx: Tensors, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> _Results:
    """One step of `nn.LSTM`."""
    return _cell("LSTM", input, hx, w_ih, w_hh, b_ih, b_hh)


@composite(forms="function", aten=".input")
def gru(
    input: Tensor,
    hx: Tensor,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> _Results:
    """The output and last state of `nn.GRU`."""
    return _padded("GRU", input, batch_first, (hx,), params, has_biases, num_layers, dropout, train, bidirectional)


@composite(name="gru.packed", forms="function", aten=".data")
def gru_packed(
    data: Tensor,
    batch_sizes: Tensor,
    hx: Tensor,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> _Results:
    """The same, for a packed sequence."""
    return _packed(
        "GRU", data, [*map(int, batch_sizes)], (hx,), params, has_biases, num_layers, dropout, train, bidirectional
    )


@composite(forms="function")
def gru_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """One step of `nn.GRU`."""
    return _cell("GRU", input, (hx,), w_ih, w_hh, b_ih, b_hh)[0]


@composite(forms="function", aten=".input")
def rnn_tanh(
    input: Tensor,
    hx: Tensor,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> _Results:
    """The output and last state of `nn.RNN`."""
    return _padded("RNN_TANH", input, batch_first, (hx,), params, has_biases, num_layers, dropout, train, bidirectional)


@composite(name="rnn_tanh.packed", forms="function", aten=".data")
def rnn_tanh_packed(
    data: Tensor,
    batch_sizes: Tensor,
    hx: Tensor,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> _Results:
    """The same, for a packed sequence."""
    return _packed(
        "RNN_TANH", data, [*map(int, batch_sizes)], (hx,), params, has_biases, num_layers, dropout, train, bidirectional
    )


@composite(forms="function")
def rnn_tanh_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """One step of `nn.RNN`."""
    return _cell("RNN_TANH", input, (hx,), w_ih, w_hh, b_ih, b_hh)[0]


@composite(forms="function", aten=".input")
def rnn_relu(
    input: Tensor,
    hx: Tensor,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> _Results:
    """The output and last state of `nn.RNN` with ReLU."""
    return _padded("RNN_RELU", input, batch_first, (hx,), params, has_biases, num_layers, dropout, train, bidirectional)


@composite(name="rnn_relu.packed", forms="function", aten=".data")
def rnn_relu_packed(
    data: Tensor,
    batch_sizes: Tensor,
    hx: Tensor,
    params: Tensors,
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> _Results:
    """The same, for a packed sequence."""
    return _packed(
        "RNN_RELU", data, [*map(int, batch_sizes)], (hx,), params, has_biases, num_layers, dropout, train, bidirectional
    )


@composite(forms="function")
def rnn_relu_cell(
    input: Tensor, hx: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None, b_hh: Tensor | None = None
) -> Tensor:
    """One step of `nn.RNN` with ReLU."""
    return _cell("RNN_RELU", input, (hx,), w_ih, w_hh, b_ih, b_hh)[0]
