"""The source of random numbers: a Mersenne Twister whose state PyTorch can read."""

from __future__ import annotations

import functools
import operator
import os
from typing import Any

from rushlight import _core, declare
from rushlight.declare import Device, Tensor, kernels, ops, uint8

# The layout is `Engine` in csrc/cpu/random.cpp.
STATE_BYTES = 5056
ENGINE_WORDS = 624
FRESH_SEED = 67280421310721


class Generator(declare.Generator):
    """A stream of random numbers, to pass as `generator=`. A seed gives the same stream as in PyTorch."""

    _device = _core.cpu

    def __new__(cls, device: Device | str = "cpu") -> Any:
        """A device's back end may have a kind of generator of its own."""
        if cls is Generator and (name := Device(device).name) not in ("cpu", "meta"):
            from rushlight.tensors.devices import backend_of

            cls = backend_of(name).generator_type or cls
        return super().__new__(cls)

    def __init__(self, device: Device | str = "cpu") -> None:
        self._device = ops.empty(0, device=device).device  # refuses a device that has no back end
        if self._device is _core.meta:
            raise RuntimeError("the meta device has no generator, since it draws nothing")
        self.manual_seed(FRESH_SEED)

    @property
    def device(self) -> Device:
        """The device whose tensors this generator fills."""
        return self._device

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from `seed`, a signed or unsigned 64-bit integer."""
        self._state = _seeded_state(seed)
        return self

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return that."""
        return self.manual_seed(_unpredictable_seed()).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return _field(self._state, 0, 8)

    def get_state(self) -> Tensor:
        """A copy of the state, as a tensor of bytes."""
        return self._state.clone()

    def set_state(self, new_state: Tensor) -> Generator:
        """Continue from a state that `get_state` gave, here or in PyTorch."""
        if not isinstance(new_state, Tensor):
            raise TypeError(f"a generator's state must be a tensor, got {type(new_state).__name__}")
        if new_state.dtype != uint8 or new_state.device.type != "cpu":
            raise TypeError(
                f"a generator's state must be uint8 on the CPU, got {new_state.dtype} on {new_state.device}"
            )
        self._state = self._checked_state(new_state)
        return self

    def _checked_state(self, new_state: Tensor) -> Tensor:
        if new_state.numel() != STATE_BYTES:
            raise RuntimeError(f"a generator's state has {STATE_BYTES} bytes, got {new_state.numel()}")
        state = _blank_state().copy_(new_state.reshape(-1))
        left, seeded, position = _field(state, 8, 4), _field(state, 12, 4), _field(state, 16, 8)
        if not (seeded and left >= 1 and position + left - 1 <= ENGINE_WORDS):
            raise RuntimeError("these bytes are not the state of a generator")
        return state

    def clone_state(self) -> Generator:
        """A new generator at the same place in the same stream."""
        return Generator(self.device).set_state(self._state)

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.device,), (self.initial_seed(), None, self.get_state())

    def __setstate__(self, saved: tuple[int, None, Tensor]) -> None:
        self.set_state(saved[2])


class _DefaultGenerator(Generator):
    """Seeds itself unpredictably when it is first used, which keeps that work out of start-up."""

    def __init__(self) -> None:
        pass

    @functools.cached_property
    def _state(self) -> Tensor:  # type: ignore[override]
        return vars(self).setdefault("_state", _seeded_state(_unpredictable_seed()))  # another thread may be first


default_generator: Generator = _DefaultGenerator()


def default_generators() -> list[Generator]:
    """The CPU's default generator, and those of the devices whose back ends are loaded."""
    from rushlight.tensors.devices import backends

    return [default_generator, *(each for backend in backends.values() for each in backend.default_generators())]


def state_of(generator: Any) -> Tensor:
    """The state that a kernel advances for the argument `generator=`."""
    return (default_generator if generator is None else generator)._state


def _unpredictable_seed() -> int:
    return int.from_bytes(os.urandom(8), "little")


def _blank_state() -> Tensor:
    return ops.empty(STATE_BYTES, dtype=uint8, device="cpu")


def signed_seed(seed: Any) -> int:
    """A signed or unsigned 64-bit integer, as the signed one with the same bits."""
    if not hasattr(seed, "__index__"):
        raise RuntimeError(f"a seed must be an integer, got {type(seed).__name__}")
    if not -(2**63) <= (seed := operator.index(seed)) < 2**64:
        raise ValueError(f"a seed must fit in 64 bits, got {seed}")
    return seed - 2**64 if seed >= 2**63 else seed


def _seeded_state(seed: int) -> Tensor:
    state = _blank_state()
    kernels.random_seed(state, signed_seed(seed))
    return state


def _field(state: Tensor, start: int, length: int) -> int:
    return int.from_bytes(state[start : start + length].tolist(), "little")
