"""The arithmetic of recurrent layers: one step of each kind of cell, and the loop over time.

A sequence is always packed here: a matrix of the rows of each time step in turn, and the number of rows in each step.
The input does not depend on the state, so it is projected for all steps in one product, before the loop.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F

State = Sequence[Tensor]  # the hidden state, followed in an LSTM by the cell state


class Weights(NamedTuple):
    """The parameters of one layer in one direction."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None


def _tanh_step(projected: Tensor, recurrent: Tensor, state: State) -> State:
    return ((projected + recurrent).tanh(),)


def _relu_step(projected: Tensor, recurrent: Tensor, state: State) -> State:
    return ((projected + recurrent).relu(),)


def _gru_step(projected: Tensor, recurrent: Tensor, state: State) -> State:
    sizes = [2 * state[0].shape[-1], state[0].shape[-1]]
    (gates, news), (recurrent_gates, memories) = projected.split(sizes, -1), recurrent.split(sizes, -1)
    reset, keep = (gates + recurrent_gates).sigmoid().chunk(2, -1)
    return (news.addcmul(reset, memories).tanh().lerp(state[0], keep),)


def _lstm_step(projected: Tensor, recurrent: Tensor, state: State) -> State:
    admit, keep, news, emit = (projected + recurrent).chunk(4, -1)
    cell = keep.sigmoid() * state[1] + admit.sigmoid() * news.tanh()
    return emit.sigmoid() * cell.tanh(), cell


class Cell(NamedTuple):
    """A kind of cell: how many blocks of rows its matrices have, and its step."""

    gates: int
    step: Callable[[Tensor, Tensor, State], State]


CELLS = {
    "RNN_TANH": Cell(1, _tanh_step),
    "RNN_RELU": Cell(1, _relu_step),
    "GRU": Cell(3, _gru_step),
    "LSTM": Cell(4, _lstm_step),
}


def run_layer(
    mode: str, rows: Tensor, batch_sizes: Sequence[int], initial: State, weights: Weights, reverse: bool
) -> tuple[Tensor, State]:
    """The hidden state for every row, and the last state of every sequence."""
    step = CELLS[mode].step
    steps = F.linear(rows, weights.weight_ih, weights.bias_ih).split(batch_sizes)
    active = batch_sizes[-1 if reverse else 0]
    state: State = [part[:active] for part in initial]
    outputs, finished = [], []
    for projected in reversed(steps) if reverse else steps:
        count = projected.shape[0]
        if count < active:  # the shortest sequences have ended
            finished.append([part[count:] for part in state])
            state = [part[:count] for part in state]
        elif count > active:  # going backwards, they begin
            state = [rushlight.cat([part, first[active:count]]) for part, first in zip(state, initial, strict=True)]
        active = count
        state = step(projected, F.linear(state[0], weights.weight_hh, weights.bias_hh), state)
        if weights.weight_hr is not None:
            state = F.linear(state[0], weights.weight_hr), state[1]
        outputs.append(state[0])
    last = [rushlight.cat(parts) for parts in zip(state, *reversed(finished), strict=True)]
    return rushlight.cat(outputs[::-1] if reverse else outputs), last
