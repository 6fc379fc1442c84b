"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

import rushlight
from rushlight import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of all the parameters, end to end."""
    return rushlight.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a view of its part of `vec`. If that is too short, none is changed."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"expected a tensor, got {type(vec).__name__}")
    targets = list(parameters)
    sizes = [target.numel() for target in targets]
    for target, part in zip(targets, vec.detach()[: sum(sizes)].split(sizes), strict=True):
        target.data = part.view(target.shape)
