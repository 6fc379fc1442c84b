"""`_foreach_add` and its kin, which apply an operator to each of a list of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor

# Those that are not simply the method of that name.
_UNUSUAL: dict[str, Callable[..., Tensor]] = {
    "pow": rushlight.pow,
    "maximum": Tensor.clamp_min,
    "maximum_": Tensor.clamp_min_,
    "minimum": Tensor.clamp_max,
    "minimum_": Tensor.clamp_max_,
    "norm": rushlight.linalg.vector_norm,
}


def _with_value(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, first, second, value=1: method(input, first, second, value=value)


def __getattr__(name: str) -> Callable[..., Any]:
    function = _UNUSUAL.get(name) or getattr(Tensor, name)
    if name.startswith(("addcmul", "addcdiv")):
        function = _with_value(function)

    def for_each(*args: Any, **kwargs: Any) -> Any:
        """Each argument is a list with an item for each call, or one value for them all."""
        counts = {len(argument) for argument in args if isinstance(argument, Sequence)}
        if len(counts) != 1 or 0 in counts:
            raise RuntimeError(f"_foreach_{name}(): expected lists of one positive length, got {sorted(counts)}")
        (count,) = counts
        columns = [argument if isinstance(argument, Sequence) else [argument] * count for argument in args]
        results = tuple(function(*row, **kwargs) for row in zip(*columns, strict=True))
        return args[0] if name.endswith("_") else results

    return for_each
