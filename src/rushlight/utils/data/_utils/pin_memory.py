"""Moving a batch to page-locked memory."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping
from typing import Any


def pin_memory(data: Any) -> Any:
    """The batch, with `pin_memory()` of everything in its lists, tuples and mappings that has that method."""
    if hasattr(data, "pin_memory"):
        return data.pin_memory()
    if isinstance(data, Mapping):
        pinned = copy.copy(data) if isinstance(data, MutableMapping) else {}
        pinned.update({key: pin_memory(value) for key, value in data.items()})
        return pinned
    if isinstance(data, tuple) and hasattr(data, "_fields"):
        return type(data)(*map(pin_memory, data))
    return type(data)(map(pin_memory, data)) if type(data) in (list, tuple) else data
