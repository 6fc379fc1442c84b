"""What numbers are made of: mantissas and exponents, bit patterns, and common factors."""

from __future__ import annotations

import math

from rushlight.declare import (
    Ints,
    Tensor,
    composite,
    float64,
    int16,
    int32,
    int64,
    ops,
    primitive,
    promote_types,
    result_type,
)
from rushlight.declare import bool as bool_
from rushlight.operators._folding import folded_dims

_BITS = {2: int16, 4: int32, 8: int64}


def _is_inexact(input: Tensor) -> bool:
    return input.is_floating_point() or input.is_complex()


@composite(
    forms="function method inplace inplace_function out", aten=".Tensor", aten_inplace=".default", aten_out=".out"
)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """`input * 2 ** other`. With integer exponents it is exact, even if the power alone would overflow."""
    if _is_inexact(other) or not _is_inexact(input):
        return input * other.exp2()
    exponent = other.to(float64)
    if input.dtype.to_real() is not float64:
        wide = input.to(float64 if input.is_floating_point() else float64.to_complex())
        return (wide * exponent.clamp(-300, 300).exp2()).to(input.dtype)
    last = exponent.clamp(-1022, 1023)  # so that only the last product can round
    rest = (exponent - last).clamp(-1100, 1100)
    return input * (rest / 2).floor().exp2() * (rest / 2).ceil().exp2() * last.exp2()


@composite(forms="function method out", returns=("mantissa", "exponent"), aten=".Tensor", refuses_cast=True)
def frexp(input: Tensor) -> tuple[Tensor, Tensor]:
    """The numbers of size from a half up to 1, and the exponents, from which `ldexp` makes `input`."""
    if not input.is_floating_point():
        raise RuntimeError(f"expected a floating-point tensor, got {input.dtype}")
    size = input.detach().abs().nan_to_num(0, 0).to(float64)
    nearest = size.log2().round().nan_to_num(neginf=0).to(int32)
    exponent = nearest + (ldexp(size, -nearest) >= 1)
    return ldexp(input, -exponent), exponent


@primitive(
    forms="function method inplace out",
    grads={
        "input": lambda grad, input, other: ops.where(input != other, grad, 0),
        "other": lambda grad: ops.zeros_like(grad),
    },
)
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """The neighbour of each element in the direction of `other`."""
    dtype = result_type(input, other)
    if not dtype.is_floating_point:
        raise NotImplementedError(f"expected floating-point numbers, got {dtype}")
    start, goal = input.to(dtype), other.to(dtype)
    start = ops.where(start == 0, start.copysign(goal), start)
    # As integers, the bits of a float count up with its size.
    outwards = (goal > start) != start.signbit()
    moved = start.view(_BITS[dtype.itemsize]).add(outwards, alpha=2).sub(1).view(dtype)
    return ops.where(start == goal, goal, moved).masked_fill_(start.isnan() | goal.isnan(), math.nan)


@primitive(forms="function method inplace inplace_function out")
def gcd(input: Tensor, other: Tensor) -> Tensor:
    """The greatest common divisor, which is 0 for two zeros."""
    dtype = result_type(input, other)
    if dtype.is_floating_point or dtype.is_complex or dtype is bool_:
        raise NotImplementedError(f"expected integers, got {dtype}")
    # Euclid's steps, until one of each pair is zero.
    first, second = input.to(dtype), other.to(dtype)
    while True:
        first = ops.where(second == 0, first, first.fmod(second.masked_fill(second == 0, 1)))
        if first.is_meta or not first.logical_and(second).any():
            return (first + second).abs()
        first, second = second, first


@composite(forms="function method inplace inplace_function out")
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple."""
    divisor = gcd(input, other)
    factor = input.div(divisor.masked_fill(divisor == 0, 1), rounding_mode="trunc")
    return (factor.to(promote_types(divisor.dtype, int32)) * other).abs().to(divisor.dtype)


@composite(forms="function method out")
def hash_tensor(input: Tensor, dim: Ints = (), *, keepdim: bool = False, mode: int = 0) -> Tensor:
    """The exclusive or over `dim` of the elements' bits, each widened to 64, as uint64."""
    from rushlight.tensors.storage_dtypes import uint64

    if input.is_complex():
        raise NotImplementedError(f"expected real numbers, got {input.dtype}")
    if mode != 0 or not (dim or input.numel()):
        raise RuntimeError(f"expected mode 0 and some elements, got {mode} and shape {list(input.shape)}")
    bits = input.detach().to(float64).view(int64) if input.is_floating_point() else input.to(int64)
    dims = folded_dims(dim, input.ndim)
    for along in dims:
        if not bits.shape[along]:
            raise IndexError(f"dimension {along} must not be empty, got shape {list(input.shape)}")
        while (length := bits.shape[along]) > 1:
            front, back, odd = bits.split([length // 2, length // 2, length % 2], along)
            bits = ops.cat([front ^ back, odd], along)
    return (bits if keepdim else bits.squeeze(dims)).clone().view(uint64)
