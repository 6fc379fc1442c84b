"""How the boundary reads values that are not exactly what a parameter asks for."""

from __future__ import annotations

import operator
from typing import Any

from rushlight import _core
from rushlight.declare.extending import supply
from rushlight.lazy import if_loaded

_PYTHON_TYPES = {bool: _core.bool, int: _core.int64, float: _core.float64, complex: _core.complex128}


def is_numpy(value: Any) -> bool:
    """Whether `value` is a NumPy array or scalar. Nothing can be until NumPy has been imported."""
    return isinstance(value, (if_loaded("numpy", "ndarray", ()), if_loaded("numpy", "generic", ())))


@supply
def plain_number(value: Any) -> bool | int | float | complex | None:
    """The Python number that a NumPy scalar, a subclass of a number or an object with `__index__` stands for."""
    for kind in (int, float, complex):
        if isinstance(value, kind):
            return kind(value)  # type: ignore[arg-type]
    if is_numpy(value):
        return value.item() if value.ndim == 0 and value.dtype.kind in "biufc" else None
    return operator.index(value) if hasattr(value, "__index__") else None


@supply
def dtype_for_python_type(kind: type) -> _core.dtype | None:
    """The dtype that `dtype=float` and the like mean."""
    return _PYTHON_TYPES.get(kind)
