"""The named tuples that operators return, as `return_types.max` and so on."""

from __future__ import annotations

from rushlight.declare.named_results import named_tuple_type
from rushlight.declare.registry import DECLARATIONS


def __getattr__(name: str) -> type:
    for declaration in DECLARATIONS:
        if declaration.base_name == name and declaration.returns:
            return named_tuple_type(name, declaration.returns)
    raise AttributeError(f"no operator named {name!r} returns a named tuple")
