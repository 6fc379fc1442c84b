"""Dtypes that files and arrays hold, and that have no arithmetic: they are stored, viewed, moved and converted."""

from __future__ import annotations

from rushlight import _core
from rushlight.declare import Scalar, Tensor, ops
from rushlight.declare.kernel_table import register_cell

__all__ = [
    "float4_e2m1fn_x2",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "uint16",
    "uint32",
    "uint64",
]
_INTEGER, _FLOAT = 1, 2

uint16 = _core.new_dtype("uint16", 2, _INTEGER)
uint32 = _core.new_dtype("uint32", 4, _INTEGER)
uint64 = _core.new_dtype("uint64", 8, _INTEGER)
float8_e4m3fn = _core.new_dtype("float8_e4m3fn", 1, _FLOAT)
float8_e4m3fnuz = _core.new_dtype("float8_e4m3fnuz", 1, _FLOAT)
float8_e5m2 = _core.new_dtype("float8_e5m2", 1, _FLOAT)
float8_e5m2fnuz = _core.new_dtype("float8_e5m2fnuz", 1, _FLOAT)
float8_e8m0fnu = _core.new_dtype("float8_e8m0fnu", 1, _FLOAT)
float4_e2m1fn_x2 = _core.new_dtype("float4_e2m1fn_x2", 1, _FLOAT)

# The stored bits of the significand, the smallest normal value and the largest value.
FLOAT8_FORMATS = {
    float8_e4m3fn: (3, 2.0**-6, 448.0),
    float8_e4m3fnuz: (3, 2.0**-7, 240.0),
    float8_e5m2: (2, 2.0**-14, 57344.0),
    float8_e5m2fnuz: (2, 2.0**-15, 57344.0),
    float8_e8m0fnu: (0, 2.0**-127, 2.0**127),
}


def _copy(destination: Tensor, source: Tensor) -> None:
    from rushlight.tensors.storage_conversions import convert

    convert(destination, source)


def _fill(destination: Tensor, value: Scalar) -> None:
    _copy(destination, ops.tensor(value, dtype=_core.float64 if isinstance(value, float) else None, device=_core.cpu))


for _dtype in (uint16, uint32, uint64, *FLOAT8_FORMATS):
    register_cell("copy", _copy, dtype=_dtype)
    register_cell("fill", _fill, dtype=_dtype)
