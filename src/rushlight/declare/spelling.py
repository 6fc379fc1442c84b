"""Annotations from outside the package, which may be objects or spelt in many ways, in the declarations' own words."""

from __future__ import annotations

import types
import typing
from collections.abc import Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import parameters

_NAMES = {
    _core.Tensor: "Tensor",
    _core.dtype: "DType",
    _core.device: "Device",
    _core.layout: "Layout",
    _core.memory_format: "MemoryFormat",
    None: "None",
    type(None): "None",
    Any: "Any",
}
_SEQUENCES = {"Tensor": "Tensors", "int": "Ints"}


def resolve(annotation: Any, scope: dict[str, Any]) -> Any:
    """The object that an annotation in a string stands for, in the globals of its function."""
    while isinstance(annotation, str | typing.ForwardRef):
        text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
        try:
            annotation = eval(text, vars(typing) | vars(parameters) | scope)
        except (NameError, AttributeError, SyntaxError) as error:
            raise TypeError(f"cannot read the annotation `{text}`: {error}") from None
    return annotation


def spell(annotation: Any, scope: dict[str, Any]) -> str:
    """For instance `Ints | None` for `Optional[list[int]]`. What has no such name comes back as Python prints it."""
    annotation = resolve(annotation, scope)
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return parts[1] if parts[1] in parameters.KINDS else spell(parts[0], scope)
    if origin is typing.Literal and all(isinstance(part, str) for part in parts):
        return f"Literal[{', '.join(map(repr, parts))}]"
    if origin in (typing.Union, types.UnionType):
        return _spell_union({spell(part, scope) for part in parts})
    if (origin in (list, Sequence) and parts) or (origin is tuple and parts[1:] == (...,)):
        item = spell(parts[0], scope)
        return _SEQUENCES.get(item, f"Sequence[{item}]")
    if isinstance(annotation, type) and issubclass(annotation, parameters.Generator):
        return "Generator"
    known = next((name for kind, name in _NAMES.items() if kind is annotation), None)
    return known or (annotation.__name__ if isinstance(annotation, type) else str(annotation))


def _spell_union(choices: set[str]) -> str:
    suffix = " | None" if "None" in choices else ""
    choices -= {"None"}
    numbers = {"bool", "int", "float", "complex", "Scalar"}
    if len(choices) > 1 and choices - {"Tensor"} <= numbers:
        choices = {"Operand" if "Tensor" in choices else "Scalar"}
    elif choices == {"int", "Ints"}:
        choices = {"Ints"}
    return " | ".join(sorted(choices)) + suffix
