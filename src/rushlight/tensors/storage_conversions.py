"""Converting to and from the dtypes of `storage_dtypes`, by arithmetic on their bits."""

from __future__ import annotations

import functools
import math

from rushlight import _core
from rushlight.declare import DType, Tensor, float32, float64, int32, int64, ops
from rushlight.tensors import storage_dtypes as stored

_SIGNED_TWINS = {stored.uint16: _core.int16, stored.uint32: int32, stored.uint64: int64}
_SIGN = 0x80


def _magnitude(dtype: DType, code: int) -> float:
    """The value of a code without its sign. Past the largest finite one come infinity, if there is one, and NaN."""
    precision, smallest, largest = stored.FLOAT8_FORMATS[dtype]
    exponent, fraction = divmod(code + (not dtype.is_signed), 2**precision)
    value = smallest * (fraction / 2**precision + (exponent > 0)) * 2.0 ** max(exponent - 1, 0)
    return value if value <= largest else math.inf if dtype is stored.float8_e5m2 and not fraction else math.nan


@functools.cache
def _values_by_code(dtype: DType) -> list[float]:
    if not dtype.is_signed:
        return [_magnitude(dtype, code) for code in range(256)]
    positive = [_magnitude(dtype, code) for code in range(_SIGN)]
    negative_zero = math.nan if dtype.name.endswith("uz") else -0.0
    return [*positive, negative_zero, *(-value for value in positive[1:])]


def _float8_codes(values: Tensor, dtype: DType) -> Tensor:
    """The nearest codes, with ties to even."""
    precision, smallest, largest = stored.FLOAT8_FORMATS[dtype]
    size = values.to(float32).abs().to(float64).clamp(max=largest if dtype is stored.float8_e4m3fn else 2 * largest)
    binade = (size / smallest).clamp(min=1).log2().floor()
    codes = (size / (smallest * 2**binade) * 2**precision).round() + binade * 2**precision
    if not dtype.is_signed:
        return (codes - 1).nan_to_num(255).clamp(0, 255)
    sign = values.signbit() * _SIGN
    if dtype.name.endswith("uz"):  # NaN, which also stands for overflow, takes the place of negative zero
        return ops.where(codes < _SIGN, codes + sign * (codes > 0), _SIGN)
    if dtype is stored.float8_e5m2:
        codes = codes.clamp(max=_values_by_code(dtype).index(math.inf))
    return codes.nan_to_num(_SIGN - 1) + sign


def _decoded(source: Tensor, as_float: bool) -> Tensor:
    dtype = source.dtype
    if dtype in stored.FLOAT8_FORMATS:
        table = ops.tensor(_values_by_code(dtype), dtype=float32, device=source.device)
        return table[source.view(_core.uint8).to(int32)]
    if dtype not in _SIGNED_TWINS:
        return source
    signed = source.view(_SIGNED_TWINS[dtype]).to(int64)
    if dtype is not stored.uint64:
        return signed & (256**dtype.itemsize - 1)
    return ops.where(signed < 0, signed.to(float64) + 2.0**64, signed.to(float64)) if as_float else signed


def convert(destination: Tensor, source: Tensor) -> None:
    """The `copy` kernel, where either side has one of these dtypes."""
    dtype = destination.dtype
    values = _decoded(source, dtype.is_floating_point or dtype.is_complex)
    if dtype in stored.FLOAT8_FORMATS:
        destination.view(_core.uint8).copy_(_float8_codes(values, dtype))
    elif dtype in _SIGNED_TWINS:
        if values.is_floating_point():
            values = ops.where(values >= 2.0**63, values - 2.0**64, values)
        destination.view(_SIGNED_TWINS[dtype]).copy_(values.to(int64))
    else:
        destination.copy_(values)
