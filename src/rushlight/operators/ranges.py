"""Vectors of evenly spaced numbers."""

from __future__ import annotations

import math
from array import array
from typing import Any, Unpack

from rushlight.declare import (
    DType,
    Operand,
    Options,
    Scalar,
    Tensor,
    complex128,
    float32,
    float64,
    get_default_dtype,
    int64,
    kernels,
    ops,
    output,
    primitive,
)
from rushlight.declare import bool as bool_

_LIMIT = 2**63


def _count(start: Any, end: Any, step: Any) -> int:
    if not (math.isfinite(start) and math.isfinite(end)) or not (step > 0 or step < 0):
        raise RuntimeError(f"expected finite bounds and a step other than zero, got {start}, {end} and {step}")
    if (end < start) if step > 0 else (end > start):
        raise RuntimeError(f"a step of {step} leads away from {end}, starting at {start}")
    span = end - start
    count = -(-span // step) if isinstance(span + step, int) else span / step
    if not count < _LIMIT:
        raise RuntimeError(f"there are too many steps of {step} from {start} to {end}")
    return math.ceil(count)


def _empty(count: int, dtype: DType, options: Options) -> Tensor:
    if options["layout"]:
        return ops.empty(count, **options | {"dtype": dtype})
    return output((count,), dtype, options["device"])


def _arange(start: Any, end: Any, step: Any, options: Options) -> Tensor:
    kind = type(start + end + step)
    dtype = options["dtype"] or (int64 if kind is int else get_default_dtype())
    if kind is complex or dtype.is_complex or dtype is bool_:
        raise NotImplementedError(
            f"expected real numbers and an integer or floating dtype, got {start}, {end}, {step} and {dtype}"
        )
    if not (dtype.is_floating_point or (-_LIMIT <= start < _LIMIT and -_LIMIT <= end <= _LIMIT and abs(step) < _LIMIT)):
        error = OverflowError if kind is int else RuntimeError
        raise error(f"expected numbers that fit in 64-bit integers, got {start}, {end} and {step}")
    count = end - start if kind is int and step == 1 and 0 <= end - start < _LIMIT else _count(start, end, step)
    if kind is float and not dtype.is_floating_point:
        start, step = int(start), int(step)
        if dtype is int64:
            if not step:
                raise ValueError("the step is truncated to zero in dtype int64")
            count = _count(start, int(end), step)
    out = _empty(count, dtype, options)
    kernels.fill_range(out, start, step, 0)
    return out


@primitive(forms="function out")
def arange(end: Scalar, **options: Unpack[Options]) -> Tensor:
    """The whole numbers from 0 up to, but without, `end`."""
    return _arange(0, end, 1, options)


@primitive(name="arange.start", forms="function out", aten=".start_step .start", aten_out=".start_out")
def arange_from(start: Scalar, end: Scalar, step: Scalar = 1, **options: Unpack[Options]) -> Tensor:
    """The numbers from `start` up to, but without, `end`, `step` apart. They are int64 if all three are integers."""
    return _arange(start, end, step, options)


def _number(bound: Tensor, options: Options) -> Any:
    """The value of a bound. One on the meta device has none, and takes the result there too."""
    if bound.ndim:
        raise RuntimeError(f"expected a number or a 0-dimensional tensor as a bound, got shape {list(bound.shape)}")
    if not bound.is_meta:
        return bound.item()
    if options["device"] not in (None, bound.device):
        raise NotImplementedError(f"a meta bound has no value for a result on {options['device']}")
    options["device"] = bound.device
    return ops.zeros((), dtype=bound.dtype, device="cpu").item()


def _in_float32(number: Any) -> Any:
    """The nearest float32, unless that would overflow or underflow."""
    return array("f", (number,))[0] if 2.0**-126 < abs(number) < 2.0**127 else number


def _spaced(start: Operand, end: Operand, steps: int, options: Options, rounds: bool = False) -> tuple[Tensor, Tensor]:
    """An empty result, and the numbers from `start` to `end` in double precision.

    With `rounds`, a float32 result has its bounds and its step in float32, which gives PyTorch's last bits, and is
    filled at once.
    """
    first = _number(start, options) if isinstance(start, Tensor) else start
    last = _number(end, options) if isinstance(end, Tensor) else end
    is_complex = isinstance(first + last, complex)
    default = get_default_dtype()
    dtype = options["dtype"] or (default.to_complex() if is_complex else default)
    if steps < 0:
        raise RuntimeError(f"expected 0 or more steps, got {steps}")
    if is_complex and not dtype.is_complex:
        raise RuntimeError(f"expected a complex dtype for complex bounds, got {dtype}")
    if dtype is bool_ and steps > 1:
        raise NotImplementedError("bools cannot be evenly spaced")
    if not (dtype.is_floating_point or dtype.is_complex):
        first, last = (math.modf(bound)[1] for bound in (first, last))
    out = _empty(steps, dtype, options)
    rounds = rounds and dtype is float32
    values = out if rounds else out.new_empty(steps, dtype=complex128 if dtype.is_complex else float64)
    # Each half is measured from its own end, so that both bounds are met exactly.
    rounded = _in_float32 if rounds else lambda number: number
    first, last, half = rounded(first), rounded(last), (steps + 1) // 2
    step = rounded(rounded(last - first) / (steps - 1)) if steps > 1 else 0
    kernels.fill_range(values[:half], first, step, 0)
    kernels.fill_range(values[half:], last, step, half + 1 - steps)
    return out, values


@primitive(forms="function out", aten=".Tensor_Tensor .Scalar_Tensor:start .Tensor_Scalar:end .default:start,end")
def linspace(start: Operand, end: Operand, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end` inclusive."""
    out, values = _spaced(start, end, steps, options, rounds=True)
    return out if values is out else out.copy_(values)


@primitive(forms="function out", aten=".Tensor_Tensor .Scalar_Tensor:start .Tensor_Scalar:end .default:start,end")
def logspace(start: Operand, end: Operand, steps: int, base: float = 10.0, **options: Unpack[Options]) -> Tensor:
    """`base` to the power of each of `steps` evenly spaced numbers from `start` to `end` inclusive."""
    out, values = _spaced(start, end, steps, options)
    return out.copy_(base**values)
