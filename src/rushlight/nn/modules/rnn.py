"""Recurrent layers, and the single cells that they are made of."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight import Tensor
from rushlight.declare import ops
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import add_parameter, shows
from rushlight.nn.utils.rnn import PackedSequence
from rushlight.operators._gates import GATES

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

State = Sequence[Tensor]  # the hidden state, followed in an LSTM by the cell state


def _plain_mode(nonlinearity: str, error: type[Exception]) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise error(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    def reset_parameters(self) -> None:
        """Draw every parameter evenly within one over the root of `hidden_size`."""
        bound = 1 / math.sqrt(self.hidden_size) if self.hidden_size else 0
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _check_features(self, input: Tensor) -> None:
        if input.shape[-1] != self.input_size:
            raise RuntimeError(f"the input must have {self.input_size} features, got shape {list(input.shape)}")

    def _initial_state(self, hx: Any, like: Tensor, shapes: Sequence[tuple[int, ...]]) -> State:
        """The parts of `hx`, which must have these shapes, or zeros."""
        if hx is None:
            return [like.new_zeros(shape) for shape in shapes]
        parts = [hx] if isinstance(hx, Tensor) else list(hx)
        if (found := [tuple(part.shape) for part in parts]) != shapes:
            raise RuntimeError(f"the state must be {len(shapes)} tensor(s) of shape {shapes}, got {found}")
        return parts


class RNNBase(_Recurrent):
    """`num_layers` recurrent layers of the kind `mode`, with dropout between them.

    The input is `(length, [batch,] input_size)`, with the first two swapped if `batch_first`, or a `PackedSequence`.
    Returns the top layer's output at each step, in the same form, and the last state of every layer and direction.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        for name, size in {"input_size": input_size, "hidden_size": hidden_size, "num_layers": num_layers}.items():
            if size < 1:
                raise ValueError(f"{name} must be positive, got {size}")
        if mode not in GATES:
            raise ValueError(f"mode must be one of {list(GATES)}, got {mode!r}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be a probability, got {dropout}")
        if not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1):
            raise ValueError(f"proj_size is for LSTMs, and must be below hidden_size; got {proj_size}")
        self.mode, self.input_size, self.hidden_size, self.proj_size = mode, input_size, hidden_size, proj_size
        self.num_layers, self.bidirectional, self.dropout = num_layers, bidirectional, float(dropout)
        self.bias, self.batch_first = bias, batch_first

        rows, emitted = GATES[mode] * hidden_size, proj_size or hidden_size
        directions = ("", "_reverse") if bidirectional else ("",)
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            received = emitted * len(directions) if layer else input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, received), "weight_hh": (rows, emitted)}
            shapes |= {"bias_ih": rows, "bias_hh": rows} if bias else {}
            shapes |= {"weight_hr": (proj_size, hidden_size)} if proj_size else {}
            for direction in directions:
                self._all_weights.append([f"{role}_l{layer}{direction}" for role in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values(), strict=True):
                    add_parameter(self, name, shape, device, dtype)
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Ask for the weights to be laid out for speed, as they always are."""

    def __getstate__(self) -> dict[str, Any]:
        # PyTorch expects this list in a pickle.
        state = super().__getstate__()
        return state | {
            "_flat_weights": [self._parameters.get(name, state.get(name)) for name in self._flat_weights_names]
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_flat_weights"})

    def _run(self, rows: Tensor, batch_sizes: Sequence[int], initial: State) -> tuple[Tensor, State]:
        parameters = [getattr(self, name) for names in self._all_weights for name in names]
        settings = bool(self.bias), 1 + self.bidirectional, self.dropout if self.training else 0
        rows, *state = ops.recurrent_stack(rows, initial, parameters, batch_sizes, self.mode, *settings)
        return rows, state

    def _state_shapes(self, *batch: int) -> list[tuple[int, ...]]:
        widths = [self.proj_size or self.hidden_size] + [self.hidden_size] * (self.mode == "LSTM")
        return [(len(self._all_weights), *batch, width) for width in widths]

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        if input.data.ndim != 2:
            raise RuntimeError(f"packed data must be a matrix, got shape {list(input.data.shape)}")
        self._check_features(input.data)
        batch_sizes = input.batch_sizes.tolist()
        state = self._initial_state(hx, input.data, self._state_shapes(batch_sizes[0]))
        if hx is not None and input.sorted_indices is not None:
            state = [part.index_select(1, input.sorted_indices) for part in state]
        rows, state = self._run(input.data, batch_sizes, state)
        if input.unsorted_indices is not None:
            state = [part.index_select(1, input.unsorted_indices) for part in state]
        return input._replace(data=rows), state

    def _forward_padded(self, input: Tensor, hx: Any) -> tuple[Tensor, State]:
        if input.ndim not in (2, 3):
            raise ValueError(f"the input must have 2 or 3 dimensions, got shape {list(input.shape)}")
        self._check_features(input)
        swap = self.batch_first and input.ndim == 3
        steps = input.transpose(0, 1) if swap else input
        length, *batch, _ = steps.shape
        if length == 0:
            raise RuntimeError(f"a sequence needs at least one step, got shape {list(input.shape)}")
        state = self._initial_state(hx, input, self._state_shapes(*batch))
        if not batch:
            rows, state = self._run(steps, [1] * length, [part.unsqueeze(1) for part in state])
            return rows, [part.squeeze(1) for part in state]
        rows, state = self._run(steps.flatten(0, 1), batch * length, state)
        output = rows.unflatten(0, (length, *batch))
        return output.transpose(0, 1) if swap else output, state

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        packed = isinstance(input, PackedSequence)
        run: Any = self._forward_packed if packed else self._forward_padded
        output, state = run(input, hx)
        return output, tuple(state) if self.mode == "LSTM" else state[0]

    extra_repr = shows(
        "{input_size}, {hidden_size}",
        *{"proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False, "dropout": 0}.items(),
        ("bidirectional", False),
    )


class RNN(RNNBase):
    """Layers whose state is the tanh, or ReLU, of a linear function of the input and the state; see `RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(_plain_mode(nonlinearity, ValueError), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """Gated recurrent units. The arguments are those of `RNNBase`, after `mode`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """Long short-term memory, whose state is a pair `(hidden, cell)`. The arguments are those of `RNNBase`.

    With `proj_size`, the hidden state is projected down to that many features.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class RNNCellBase(_Recurrent):
    """One step of a recurrent layer: from an input `([batch,] input_size)` and a state to the next state."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = num_chunks * hidden_size
        add_parameter(self, "weight_ih", (rows, input_size), device, dtype)
        add_parameter(self, "weight_hh", (rows, hidden_size), device, dtype)
        add_parameter(self, "bias_ih", rows, device, dtype, wanted=bias)
        add_parameter(self, "bias_hh", rows, device, dtype, wanted=bias)
        self.reset_parameters()

    def _step(self, mode: str, input: Tensor, hx: Any) -> State:
        if input.ndim not in (1, 2):
            raise ValueError(f"the input must have 1 or 2 dimensions, got shape {list(input.shape)}")
        self._check_features(input)
        state = self._initial_state(hx, input, [(*input.shape[:-1], self.hidden_size)] * (1 + (mode == "LSTM")))
        projected = F.linear(input, self.weight_ih, self.bias_ih)
        return ops.recurrent_step(projected, F.linear(state[0], self.weight_hh, self.bias_hh), state, mode)

    extra_repr = shows("{input_size}, {hidden_size}", ("bias", True))


class RNNCell(RNNCellBase):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(_plain_mode(self.nonlinearity, RuntimeError), input, hx)[0]

    extra_repr = shows("{input_size}, {hidden_size}", ("bias", True), ("nonlinearity", "tanh"))


class GRUCell(RNNCellBase):
    """One step of a `GRU`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step("GRU", input, hx)[0]


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> State:
        return self._step("LSTM", input, hx)
