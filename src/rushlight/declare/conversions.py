"""How the boundary reads values that are not exactly what a parameter asks for."""

from __future__ import annotations

import operator
import sys
from typing import Any

from rushlight import _core
from rushlight.declare.extending import supply

_PYTHON_TYPES = {bool: _core.bool, int: _core.int64, float: _core.float64, complex: _core.complex128}


@supply
def plain_number(value: Any) -> bool | int | float | complex | None:
    """The Python number that a NumPy scalar, a subclass of a number or an object with `__index__` stands for."""
    for kind in (int, float, complex):
        if isinstance(value, kind):
            return kind(value)  # type: ignore[arg-type]
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        return value.item() if value.ndim == 0 and value.dtype.kind in "biufc" else None
    return operator.index(value) if hasattr(value, "__index__") else None


@supply
def dtype_for_python_type(kind: type) -> _core.dtype | None:
    """The dtype that `dtype=float` and the like mean."""
    return _PYTHON_TYPES.get(kind)
