"""Random numbers on a GPU: the generator, and the kernels of `kernels/random.cu`."""

from __future__ import annotations

import functools
import math
import operator
import struct
import threading
from typing import Any

from rushlight import _core
from rushlight.cuda.elementwise import written
from rushlight.cuda.geometry import COMPUTE_TYPES
from rushlight.cuda.lines import sort_leading
from rushlight.declare import Tensor, ops
from rushlight.operators import generator

_STATE = struct.Struct("<2q")  # the seed and the offset, as PyTorch saves them
_OFFSET_STEP = 4
_advancing = threading.Lock()


class Generator(generator.Generator):
    """A stream of Philox numbers. Its state stays on the CPU, and each launch moves its offset on."""

    def manual_seed(self, seed: int) -> Generator:
        self._state = ops.tensor([generator.signed_seed(seed), 0], dtype=_core.int64, device="cpu").view(_core.uint8)
        return self

    def get_offset(self) -> int:
        """How far the stream has come."""
        return _STATE.unpack_from(self._state.untyped_storage())[1] % 2**64

    def set_offset(self, offset: int) -> Generator:
        """Continue from where `get_offset` said."""
        if not 0 <= operator.index(offset) < 2**64 or offset % _OFFSET_STEP:
            raise RuntimeError(f"an offset must be a 64-bit multiple of {_OFFSET_STEP}, got {offset}")
        self._state.view(_core.int64)[1] = generator.signed_seed(offset)
        return self

    def _checked_state(self, state: Tensor) -> Tensor:
        if state.numel() != _STATE.size:
            raise RuntimeError(f"a CUDA generator's state has {_STATE.size} bytes, got {state.numel()}")
        return state.reshape(-1).clone()


_defaults: dict[int, Generator] = {}  # so that two threads that race get the same one


@functools.cache
def default_generator(index: int) -> Generator:
    """It starts from the seed of the CPU's, so a `manual_seed` that came before the first use of the GPU counts."""
    seed = generator.default_generator.initial_seed()
    return _defaults.setdefault(index, Generator(_core.device("cuda", index)).manual_seed(seed))


def _draw(name: str, out: Tensor, state: Tensor, first: Any, second: Any = None) -> None:
    if state is generator.state_of(None):
        state = generator.state_of(default_generator(out.get_device()))
    elif state.numel() != _STATE.size:
        raise RuntimeError(f"expected a generator on {out.device} for a tensor there, got one on the CPU")
    memory: Any = state.untyped_storage()
    with _advancing:
        seed, offset = _STATE.unpack_from(memory)
        _STATE.pack_into(memory, 0, seed, generator.signed_seed((offset + _OFFSET_STEP) % 2**64))
    written("random.cu", name)(out, seed, offset, first, second)


def random_uniform(out: Tensor, state: Tensor, low: float, high: float) -> None:
    _draw(f"uniform_{COMPUTE_TYPES[out.dtype].name}", out, state, low, high)


def random_normal(out: Tensor, state: Tensor, mean: float, deviation: float) -> None:
    _draw(f"normal_{COMPUTE_TYPES[out.dtype].name}", out, state, mean, deviation)


def random_bernoulli(out: Tensor, state: Tensor, probability: float) -> None:
    _draw("bernoulli", out, state, math.ceil(probability * 2**53))


def random_integers(out: Tensor, state: Tensor, first: int, last: int, wide: bool) -> None:
    """Every draw is wide."""
    _draw("integers", out, state, first, last)


def random_permutation(out: Tensor, state: Tensor) -> None:
    """The order of 64-bit keys, among which ties are too rare to matter."""
    keys, order = (out.new_empty(out.shape, dtype=_core.int64) for _ in range(2))
    random_integers(keys, state, -(2**63), 2**63 - 1, True)
    sort_leading(keys, None, order, 0, False)
    out.copy_(order)
