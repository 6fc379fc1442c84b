"""Seeding, saving and restoring the default generators."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.declare import Device, Tensor
from rushlight.operators.generator import Generator, default_generator, default_generators
from rushlight.tensors.devices import backend_of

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
    """Restart every device's default generator from `seed`, and return the CPU's."""
    for generator in default_generators():
        generator.manual_seed(int(seed))
    return default_generator


def seed() -> int:
    """Restart every device's default generator from one unpredictable seed, and return the seed."""
    return manual_seed(default_generator.seed()).initial_seed()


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
    devices: Sequence[Any] | None = None, enabled: bool = True, device_type: str | None = None
) -> Iterator[None]:
    """Put the default generators back as they were when the block ends: the CPU's, and those of `devices` or all."""
    if not enabled or device_type == "meta":
        yield
        return
    kept = [default_generator] if device_type == "cpu" or devices is not None else default_generators()
    if devices and device_type != "cpu":
        backend = backend_of(device_type or "cuda")
        indices = [each if isinstance(each, int) else Device(each).index for each in devices]
        indices = [backend.current_device if index is None else index for index in indices]
        kept += [each for each in backend.default_generators() if each.device.index in indices]
    states = [generator.get_state() for generator in kept]
    try:
        yield
    finally:
        for generator, state in zip(kept, states, strict=True):
            generator.set_state(state)
