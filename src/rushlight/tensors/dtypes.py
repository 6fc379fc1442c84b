"""Facts about dtypes, and the default one."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import DType, Tensor, extend, supply
from rushlight.declare.conversions import plain_number
from rushlight.tensors.storage_dtypes import FLOAT8_FORMATS

BUILT_IN: tuple[DType, ...] = (
    *(_core.bool, _core.uint8, _core.int8, _core.int16, _core.int32, _core.int64),
    *(_core.float16, _core.bfloat16, _core.float32, _core.float64, _core.complex64, _core.complex128),
)
_PARTS = {_core.complex64: _core.float32, _core.complex128: _core.float64}
# The stored bits of the significand, the smallest normal value and the largest value.
_FLOAT_FORMATS = {
    _core.float16: (10, 2.0**-14, 65504.0),
    _core.bfloat16: (7, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
    _core.float32: (23, 2.0**-126, (2 - 2.0**-23) * 2.0**127),
    _core.float64: (52, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023),
    **FLOAT8_FORMATS,
}
compute_dtypes: dict[DType, DType] = {}  # for each added dtype that has arithmetic, the built-in one that does it


@supply
def promote_added_types(first: DType, second: DType) -> DType:
    """An added dtype wins over a lower kind of number, and otherwise promotes as the dtype that it computes in."""
    if any(dtype not in BUILT_IN and dtype not in compute_dtypes for dtype in (first, second)):
        raise RuntimeError(f"there is no rule that promotes {first} with {second}; convert one of them first")
    for added, other in ((first, second), (second, first)):
        if added in compute_dtypes and not _core.can_cast(added, other):
            return added
    return _core.promote_types(compute_dtypes.get(first, first), compute_dtypes.get(second, second))


@extend(_core.dtype)
class _DTypeFacts:
    @property
    def is_signed(self: Any) -> bool:
        """Whether it has negative values."""
        return self is not _core.bool and not self.name.startswith("uint") and not self.name.endswith("fnu")

    def to_real(self: Any) -> DType:
        """The dtype of a complex dtype's parts; any other dtype itself."""
        return _PARTS.get(self, self)

    def to_complex(self: Any) -> DType:
        """The complex dtype whose parts can hold this floating-point one."""
        if not (self.is_floating_point or self.is_complex):
            raise RuntimeError(f"to_complex(): expected a floating-point or complex dtype, got {self}")
        return _core.promote_types(self, _core.complex64)


class _Limits:
    """The range of a dtype's values."""

    _SHOWN: tuple[str, ...]
    dtype: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        fields = "".join(f"{name}={getattr(self, name):g}, " for name in self._SHOWN)
        return f"{type(self).__name__}({fields}dtype={self.dtype})"


class finfo(_Limits):
    """The limits of a floating-point dtype, or of a complex one's parts. By default, of the default dtype."""

    _SHOWN = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")

    def __init__(self, type: Any = None) -> None:
        given = _core.float64 if type in (float, complex) else type or _core.get_default_dtype()
        real = _PARTS.get(given, given)
        if real not in _FLOAT_FORMATS:
            raise TypeError(f"finfo(): expected a floating-point or complex dtype, got {given}; iinfo is for integers")
        precision, smallest, largest = _FLOAT_FORMATS[real]
        self.dtype, self.bits = real.name, 8 * real.itemsize
        self.eps: float = 2.0**-precision
        self.max: float = largest
        self.min: float = -largest if real.is_signed else smallest
        self.tiny: float = smallest
        self.smallest_normal = self.tiny
        self.resolution = float(f"1e-{len(str(2**precision)) - 1}")


class iinfo(_Limits):
    """The limits of an integer dtype."""

    _SHOWN = ("min", "max")

    def __init__(self, type: Any) -> None:
        given = _core.int64 if type is int else type
        if not isinstance(given, DType) or "int" not in given.name:
            raise TypeError(f"iinfo(): expected an integer dtype, got {given}; finfo is for floats")
        self.dtype, self.bits = given.name, 8 * given.itemsize
        self.min: int = -(2 ** (self.bits - 1)) if given.is_signed else 0
        self.max: int = self.min + 2**self.bits - 1


def set_default_dtype(d: DType) -> None:
    """Sets the dtype that floats get where nothing else decides. It holds for all threads."""
    if not isinstance(d, DType) or not d.is_floating_point:
        raise TypeError(f"set_default_dtype(): expected a floating-point dtype, got {d}")
    _core.set_default_dtype(d)


def promote_types(type1: DType, type2: DType) -> DType:
    """The smallest dtype that is at least as high in kind and in size as both."""
    return _core.promote_types(type1, type2)


def can_cast(from_: DType, to: DType) -> bool:
    """Whether a result of the first dtype may be written to a tensor of the second."""
    return _core.can_cast(from_, to)


def result_type(tensor: Any, other: Any) -> DType:
    """The dtype of arithmetic on two tensors or numbers."""
    operands = [x if isinstance(x, Tensor | bool) else plain_number(x) for x in (tensor, other)]
    if any(operand is None for operand in operands):
        raise TypeError(
            f"result_type(): expected tensors or numbers, got {type(tensor).__name__} and {type(other).__name__}"
        )
    return _core.result_type(*operands)
