"""The named tuples in which operators return several results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, Self

from rushlight.declare.size import Size

TYPES: dict[str, type] = {}


class NamedResults(tuple[Any, ...]):
    """Several results, which can be unpacked or reached by name."""

    __slots__ = ()

    def __new__(cls, values: Iterable[Any], hidden: object = None) -> Self:
        """PyTorch's pickles also pass the fields that are not in the tuple, of which there are none."""
        return super().__new__(cls, values)

    def __repr__(self) -> str:
        fields = ",\n".join(
            f"{name}={value!r}" for name, value in zip(vars(type(self))["__match_args__"], self, strict=False)
        )
        return f"{Size.__module__}.return_types.{type(self).__name__}(\n{fields})"


def named_tuple_type(name: str, fields: Sequence[str]) -> type:
    """The type of the results of the operator `name`. Its overloads share it."""
    known = TYPES.get(name)
    if known and vars(known)["__match_args__"] == tuple(fields):
        return known
    members: dict[str, Any] = {field: property(itemgetter(i)) for i, field in enumerate(fields)}
    members |= {"__slots__": (), "__module__": "rushlight.return_types", "__match_args__": tuple(fields)}
    made = type(name, (NamedResults,), members | {"n_fields": len(fields)})
    TYPES.setdefault(name, made)
    return made
