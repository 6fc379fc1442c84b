"""The arithmetic of recurrent layers: one step of each kind of cell, and a whole sequence at once.

A sequence is always packed here: a matrix with the rows of each step in turn, and the number of rows in each step. It
arrives `projected` by the input weights, in one product for all steps. `recurrent` is the hidden state's projection.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from rushlight.declare import Ints, Tensor, Tensors, composite, float32, int64, kernels, ops, output, primitive

State = Sequence[Tensor]  # the hidden state, followed in an LSTM by the cell state

_MODES = ("RNN_TANH", "RNN_RELU", "GRU", "LSTM")  # as the kernels number them

# Packing the matrix for the kernel costs about as much as this many steps with a small batch.
_FEWEST_FUSED_STEPS = 3


def _gru_gates(projected: Tensor, recurrent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x, r = projected.chunk(3, -1), recurrent.chunk(3, -1)
    reset = (x[0] + r[0]).sigmoid()
    return reset, (x[1] + r[1]).sigmoid(), (x[2] + reset * r[2]).tanh()


def _lstm_gates(projected: Tensor, recurrent: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    admit, keep, news, emit = (projected + recurrent).chunk(4, -1)
    return admit.sigmoid(), keep.sigmoid(), news.tanh(), emit.sigmoid()


@composite(forms="")
def recurrent_step(projected: Tensor, recurrent: Tensor, state: Tensors, mode: str) -> tuple[Tensor, ...]:
    """The next state of a cell."""
    if mode == "LSTM":
        admit, keep, news, emit = _lstm_gates(projected, recurrent)
        cell = keep * state[1] + admit * news
        return emit * cell.tanh(), cell
    if mode == "GRU":
        _, keep, news = _gru_gates(projected, recurrent)
        return (news + keep * (state[0] - news),)
    total = projected + recurrent
    return (total.tanh() if mode == "RNN_TANH" else total.relu(),)


def _step_backward(
    grads: State, projected: Tensor, recurrent: Tensor, old: State, mode: str
) -> tuple[Tensor, Tensor, State]:
    """The gradients of a step's three tensor arguments."""
    grad, nothing = grads[0], ops.zeros_like(grads[0])
    if mode == "GRU":
        reset, keep, news = _gru_gates(projected, recurrent)
        by_news = ops.tanh_backward(grad * (1 - keep).conj(), news)
        by_reset = ops.sigmoid_backward(by_news * recurrent.chunk(3, 1)[2].conj(), reset)
        by_keep = ops.sigmoid_backward(grad * (old[0] - news).conj(), keep)
        by_input, by_hidden = (ops.cat([by_reset, by_keep, last], 1) for last in (by_news, by_news * reset.conj()))
        return by_input, by_hidden, [grad * keep.conj()]
    if mode == "LSTM":
        admit, keep, news, emit = _lstm_gates(projected, recurrent)
        shown = (keep * old[1] + admit * news).tanh()
        by_cell = grads[1] + ops.tanh_backward(grad * emit.conj(), shown)
        by_gate = [
            ops.sigmoid_backward(by_cell * news.conj(), admit),
            ops.sigmoid_backward(by_cell * old[1].conj(), keep),
            ops.tanh_backward(by_cell * admit.conj(), news),
            ops.sigmoid_backward(grad * shown.conj(), emit),
        ]
        by_sum = ops.cat(by_gate, 1)
        return by_sum, by_sum, [nothing, by_cell * keep.conj()]
    total = projected + recurrent
    by_sum = ops.tanh_backward(grad, total.tanh()) if mode == "RNN_TANH" else ops.where(total <= 0, 0, grad)
    return by_sum, by_sum, [nothing]


def _active(state: State, rows: int) -> State:
    """The state of the sequences that take part in a step. They come first."""
    return state if rows == len(state[0]) else [part[:rows] for part in state]


def _merged(active: State, state: State) -> State:
    rows = len(active[0])
    return (
        active
        if rows == len(state[0])
        else [ops.cat([new, old[rows:]]) for new, old in zip(active, state, strict=True)]
    )


def _step_by_step(
    projected: Tensor,
    state: State,
    weight: Tensor,
    bias: Tensor | None,
    narrowing: Tensor | None,
    batch_sizes: Ints,
    mode: str,
    reverse: bool,
) -> tuple[State, list[tuple[Tensor, State, Tensor]]]:
    """The last state and, for each step, its output, the state before it, and that state's projection."""
    trace = []
    for rows in projected.split(batch_sizes)[:: -1 if reverse else 1]:
        old = _active(state, len(rows))
        recurrent = ops.linear(old[0], weight, bias)
        hidden, *rest = ops.recurrent_step(rows, recurrent, old, mode)
        if narrowing is not None:
            hidden = ops.linear(hidden, narrowing)
        state = _merged([hidden, *rest], state)
        trace.append((hidden, old, recurrent))
    return state, trace[::-1] if reverse else trace


def _parts(state: Tensor, mode: str) -> State:
    return state.chunk(2, 1) if mode == "LSTM" else (state,)


def _plain_recurrence(
    projected: Tensor, first: Tensor, weight: Tensor, bias: Tensor | None, batch_sizes: Ints, mode: str, reverse: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    last, trace = _step_by_step(projected, _parts(first, mode), weight, bias, None, batch_sizes, mode, reverse)
    hidden, history, recurrent = zip(*trace, strict=True)
    return ops.cat(hidden), ops.cat(last, 1), ops.cat([ops.cat(old, 1) for old in history]), ops.cat(recurrent)


def _plain_recurrence_backward(
    grad: Tensor,
    grad_last: Tensor,
    history: Tensor,
    recurrent: Tensor,
    projected: Tensor,
    first: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    batch_sizes: Ints,
    mode: str,
    reverse: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    # What the kernel saved has no derivatives, so the steps are taken again.
    _, trace = _step_by_step(projected, _parts(first, mode), weight, bias, None, batch_sizes, mode, reverse)
    steps = list(zip(grad.split(batch_sizes), projected.split(batch_sizes), trace, strict=True))
    carried, found = _parts(grad_last, mode), []
    for by_output, rows, (_, old, product) in steps if reverse else steps[::-1]:
        by_hidden, *rest = _active(carried, len(rows))
        by_rows, by_product, (direct, *rest) = _step_backward([by_hidden + by_output, *rest], rows, product, old, mode)
        carried = _merged([direct + by_product @ weight.conj(), *rest], carried)
        found.append((by_rows, by_product, old[0]))
    by_projected, by_recurrent, hidden = map(ops.cat, zip(*(found if reverse else found[::-1]), strict=True))
    return by_projected, ops.cat(carried, 1), by_recurrent.t() @ hidden.conj(), by_recurrent.sum(0)


def _as_tensor(batch_sizes: Ints, like: Tensor) -> Tensor:
    return like.new_tensor(batch_sizes, dtype=int64)


@primitive(forms="", decomposition=_plain_recurrence_backward)
def recurrence_backward(
    grad: Tensor,
    grad_last: Tensor,
    history: Tensor,
    recurrent: Tensor,
    projected: Tensor,
    first: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    batch_sizes: Ints,
    mode: str,
    reverse: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The gradients of the four tensors that `recurrence` takes. The weight's is one product for all steps."""
    by_projected, by_first = output(projected.shape, projected.dtype, grad), grad_last.clone()
    separate = output(projected.shape, projected.dtype, grad) if mode == "GRU" else None
    steps = _as_tensor(batch_sizes, grad), _MODES.index(mode), reverse
    kernels.recur_backward(by_projected, separate, by_first, grad, history, recurrent, projected, weight, *steps)
    by_recurrent = by_projected if separate is None else separate
    return by_projected, by_first, by_recurrent.t() @ history[:, : weight.shape[1]], by_recurrent.sum(0)


def _recurrence_grads(
    grad: Tensor,
    grad_last: Tensor,
    history: Tensor,
    recurrent: Tensor,
    projected: Tensor,
    first: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    batch_sizes: Ints,
    mode: str,
    reverse: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    arguments = projected, first, weight, bias, batch_sizes, mode, reverse
    return ops.recurrence_backward(grad, grad_last, history, recurrent, *arguments)


@primitive(
    forms="",
    returns=("hidden", "last", "history", "recurrent"),
    grads={("projected", "first", "weight", "bias"): _recurrence_grads},
    decomposition=_plain_recurrence,
)
def recurrence(
    projected: Tensor, first: Tensor, weight: Tensor, bias: Tensor | None, batch_sizes: Ints, mode: str, reverse: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Every row's hidden state and the last state, and two things for the derivative. A state's parts lie abreast."""
    widths = weight.shape[1], first.shape[1], weight.shape[0]
    hidden, history, recurrent = (output((len(projected), width), projected.dtype, projected) for width in widths)
    last, steps = first.clone(), (_as_tensor(batch_sizes, projected), _MODES.index(mode), reverse)
    kernels.recur(hidden, last, history, recurrent, projected, weight, bias, *steps)
    return hidden, last, history, recurrent


def _autocast_policy(state: Tensors, batch_sizes: Ints, mode: str) -> str:
    """A state that gates carry forward keeps its precision, except in an LSTM whose sequences have one length."""
    is_carried = mode == "GRU" or (mode == "LSTM" and len(set(batch_sizes)) > 1)
    return "float32" if is_carried and state[-1].dtype is float32 else "lower"


@composite(forms="", autocast=_autocast_policy)
def recurrent_layer(
    projected: Tensor,
    state: Tensors,
    weight: Tensor,
    bias: Tensor | None,
    narrowing: Tensor | None,
    batch_sizes: Ints,
    mode: Literal["RNN_TANH", "RNN_RELU", "GRU", "LSTM"],
    reverse: bool,
) -> tuple[Tensor, ...]:
    """Every row's hidden state, then the parts of the last state. `narrowing` projects each new hidden state."""
    if len(dtypes := {tensor.dtype for tensor in (projected, weight, *state)}) > 1:
        raise RuntimeError(f"the input, the state and the weights must have one dtype, got {dtypes}")
    if narrowing is None and len(batch_sizes) >= _FEWEST_FUSED_STEPS:
        hidden, last, _, _ = ops.recurrence(projected, ops.cat(state, 1), weight, bias, batch_sizes, mode, reverse)
        return hidden, *_parts(last, mode)
    final, trace = _step_by_step(projected, state, weight, bias, narrowing, batch_sizes, mode, reverse)
    return ops.cat([hidden for hidden, _, _ in trace]), *final


@composite(forms="")
def recurrent_stack(
    rows: Tensor,
    initial: Tensors,
    parameters: Tensors,
    batch_sizes: Ints,
    mode: str,
    has_biases: bool,
    directions: int,
    dropout: float,
) -> tuple[Tensor, ...]:
    """The top layer's rows, then the parts of the last state. Each layer and direction has its parameters in turn."""
    each, last = len(parameters) // len(initial[0]), []
    for first in range(0, len(initial[0]), directions):
        if first and dropout:
            rows = ops.dropout(rows, dropout, True)
        outputs = []
        for index in range(first, first + directions):
            by_input, by_hidden, *rest = parameters[index * each : (index + 1) * each]
            biases = (rest.pop(0), rest.pop(0)) if has_biases else (None, None)
            projected, start = ops.linear(rows, by_input, biases[0]), [part[index] for part in initial]
            hidden, *state = ops.recurrent_layer(
                projected, start, by_hidden, biases[1], rest[0] if rest else None, batch_sizes, mode, index > first
            )
            outputs.append(hidden)
            last.append(state)
        rows = ops.cat(outputs, 1) if directions > 1 else outputs[0]
    return rows, *(ops.stack(parts) for parts in zip(*last, strict=True))
