"""Seeding, saving and restoring the GPUs' default generators. Seeding does nothing where there is no GPU."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rushlight import Generator, Tensor
from rushlight.cuda.devices import gpu_of, is_available
from rushlight.tensors.devices import backend_of


def all_generators() -> tuple[Generator, ...]:
    """The default generator of each GPU."""
    return tuple(backend_of("cuda").default_generators()) if is_available() else ()


def _generator(device: Any = None) -> Generator:
    index = gpu_of(device).index
    return all_generators()[index]


def manual_seed(seed: int) -> None:
    """Restart the current GPU's generator from `seed`."""
    if is_available():
        _generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Restart every GPU's generator from `seed`."""
    for generator in all_generators():
        generator.manual_seed(int(seed))


def seed() -> None:
    """Restart the current GPU's generator from an unpredictable seed."""
    manual_seed(Generator().seed())


def seed_all() -> None:
    """Restart every GPU's generator from one unpredictable seed."""
    manual_seed_all(Generator().seed())


def initial_seed() -> int:
    """The seed that the current GPU's generator started from."""
    return _generator().initial_seed()


def get_rng_state(device: Any = "cuda") -> Tensor:
    """A copy of the state of a GPU's generator."""
    return _generator(device).get_state()


def set_rng_state(new_state: Tensor, device: Any = "cuda") -> None:
    """Make a GPU's generator continue from a state that `get_rng_state` gave."""
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """The state of each GPU's generator."""
    return [generator.get_state() for generator in all_generators()]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Restores what `get_rng_state_all` gave."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
