"""Seeding, saving and restoring the default generator."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from rushlight import Tensor
from rushlight.operators.generator import Generator, default_generator

__all__ = [
    "Generator",
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


def manual_seed(seed: int) -> Generator:
    """Restart the default generator from `seed`, and return the generator."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Restart the default generator from an unpredictable seed, and return the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """A copy of the default generator's state."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Make the default generator continue from a state that `get_rng_state` gave."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Sequence[object] | None = None, enabled: bool = True, device_type: str | None = None
) -> Iterator[None]:
    """Put the default generator back as it was when the block ends. Only the CPU has a generator to keep."""
    if not enabled or device_type == "meta":
        yield
        return
    if devices and device_type != "cpu":
        raise RuntimeError(f"only the CPU has a generator, so devices must be empty, got {list(devices)}")
    state = get_rng_state()
    try:
        yield
    finally:
        set_rng_state(state)
