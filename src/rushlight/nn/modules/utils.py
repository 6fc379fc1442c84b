"""Small things that layers share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import rushlight
from rushlight.nn.parameter import Parameter

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

__all__ = ["consume_prefix_in_state_dict_if_present"]

Sizes = int | Sequence[int]


def repeated(count: int, value: Any) -> tuple[Any, ...]:
    """A setting for each of `count` dimensions, from either one for all or one for each."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


def _ntuple(n: int) -> Callable[[Any], tuple[Any, ...]]:
    return partial(repeated, n)


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def _reverse_repeat_tuple(t: Sequence[int], n: int) -> tuple[int, ...]:
    return sum(((size,) * n for size in reversed(t)), ())


def add_parameter(module: Module, name: str, shape: Sizes, device: Any, dtype: Any, wanted: bool = True) -> None:
    """Give `module` an uninitialised parameter, or `None` under that name if it is not `wanted`."""
    if wanted:
        setattr(module, name, Parameter(rushlight.empty(shape, device=device, dtype=dtype)))
    else:
        module.register_parameter(name, None)


def shows(*fields: str | tuple[str, object]) -> Callable[[Any], str]:
    """An `extra_repr` method that prints attributes.

    A field is a name, printed as `name=value`; a format string over the attributes; or a name with a default, printed
    only if the value differs from it. A bias is printed as whether there is one.
    """

    def extra_repr(self: Any) -> str:
        parts = []
        for field in fields:
            name = field if isinstance(field, str) else field[0]
            if "{" in name:
                parts.append(name.format_map(vars(self)))
                continue
            value = getattr(self, name)
            if name == "bias" and not isinstance(value, int):
                value = value is not None
            if isinstance(field, str) or value != field[1]:
                parts.append(f"{name}={value}")
        return ", ".join(parts)

    return extra_repr


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strip `prefix`, such as the "module." that a parallel wrapper adds, from the keys, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for path in [path for path in metadata if path and f"{path}.".startswith(prefix)]:
        metadata[path[len(prefix) :]] = metadata.pop(path)
