"""Treating modules as functions of their weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import stateless

__all__ = ["functional_call"]


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: dict[str, Tensor] | Sequence[dict[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """As `nn.utils.stateless.functional_call`, with the tensors in one dict or in several."""
    given = parameter_and_buffer_dicts
    if not isinstance(given, Mapping):
        names = [name for part in given for name in part]
        given = {name: tensor for part in given for name, tensor in part.items()}
        if len(given) < len(names):
            raise ValueError(f"each name may be in only one dict, got {[n for n in given if names.count(n) > 1]} twice")
    return stateless.functional_call(module, given, args, kwargs, tie_weights=tie_weights, strict=strict)
