"""Methods that fill a tensor with random numbers.

For a seed, each takes the same draws in the same order as PyTorch, so that whatever is drawn next agrees too.
"""

from __future__ import annotations

import functools
import math

from rushlight.declare import DType, Generator, Tensor, float32, float64, kernels, ops, overwritten, primitive
from rushlight.operators.generator import state_of

NORMAL_BLOCK = 16
# A range this large takes two words for each draw.
WIDE_RANGE = 2**28
# The binary digits and the largest value of each floating-point dtype.
FLOAT_FORMATS = {
    "bfloat16": (8, (2 - 2**-7) * 2.0**127),
    "float16": (11, 65504.0),
    "float32": (24, (2 - 2**-23) * 2.0**127),
    "float64": (53, (2 - 2**-52) * 2.0**1023),
}


def no_gradient(grad: Tensor) -> Tensor:
    """What is drawn does not vary smoothly with any input."""
    return ops.zeros_like(grad)


def in_memory_order(tensor: Tensor) -> Tensor:
    """A view whose row-major order is the order in which `tensor` lies in memory."""
    if tensor.is_contiguous():
        return tensor
    return tensor.permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True))


def draw_units(like: Tensor, dtype: DType, generator: Generator | None) -> Tensor:
    """Values in [0, 1), shaped and laid out as `like`."""
    units = ops.empty_like(like, dtype=dtype)
    kernels.random_uniform(in_memory_order(units), state_of(generator), 0.0, 1.0)
    return units


def _require_floats(dtype: DType, error: type[Exception] = NotImplementedError) -> None:
    if not dtype.is_floating_point:
        raise error(f"expected a floating-point dtype, got {dtype}")


def _require_reals(dtype: DType) -> None:
    if dtype.is_complex:
        raise NotImplementedError(f"expected a real dtype, got {dtype}")


def fill_uniform(out: Tensor, low: float, high: float, generator: Generator | None) -> Tensor:
    """Fill `out` with values spread evenly over [low, high). The parts of a complex number are drawn separately."""
    dtype = out.dtype
    if dtype.is_complex:
        fill_uniform(ops.view_as_real(out), low, high, generator)
        return out
    _require_floats(dtype)
    if dtype.name not in FLOAT_FORMATS:  # an added dtype, which rounds as it sees fit
        return out.copy_(fill_uniform(ops.empty_like(out, dtype=float32), low, high, generator))
    largest = FLOAT_FORMATS[dtype.name][1]
    if not (-largest <= low <= high <= largest and high - low <= largest):
        raise RuntimeError(f"expected from <= to, with a range that {dtype} can hold, got from={low} and to={high}")
    kernels.random_uniform(in_memory_order(out), state_of(generator), low, high)
    if dtype.itemsize < 4:  # rounding may have reached the bound
        out.masked_fill_(out == out.new_full((), high), low)
    return out


@primitive(forms="inplace", grads={"input": no_gradient})
def uniform(input: Tensor, from_: float = 0.0, to: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with values spread evenly from `from_` up to, but not including, `to`."""
    return fill_uniform(overwritten(input), from_, to, generator)


def fill_normal(out: Tensor, mean: float, std: float, generator: Generator | None) -> Tensor:
    """Fill `out` from a normal distribution. The parts of a complex number share the variance."""
    if not std >= 0:
        raise RuntimeError(f"expected std >= 0, got {std}")
    if out.dtype.is_complex:
        fill_normal(ops.view_as_real(out), mean, std / math.sqrt(2), generator)
        return out
    _require_floats(out.dtype)
    state, count = state_of(generator), out.numel()
    if count < NORMAL_BLOCK or not out.is_contiguous():
        kernels.random_normal(in_memory_order(out), state, mean, std)
    elif remainder := count % NORMAL_BLOCK:
        # The last block is drawn again. Only float32 and float64 spend draws on the remainder before that.
        flat = out.view(-1)
        kernels.random_normal_blocks(flat[:-remainder] if out.dtype.itemsize < 4 else flat, state, mean, std)
        kernels.random_normal_blocks(flat[-NORMAL_BLOCK:], state, mean, std)
    else:
        kernels.random_normal_blocks(out, state, mean, std)
    return out


@primitive(name="normal.fill", forms="inplace", grads={"input": no_gradient})
def normal_fill(input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill from the normal distribution with this mean and standard deviation."""
    return fill_normal(overwritten(input), mean, std, generator)


@primitive(forms="inplace", grads={"input": no_gradient})
def log_normal(input: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with values whose logarithms are normal, with this mean and standard deviation."""
    _require_floats(input.dtype)
    if not std > 0:
        raise RuntimeError(f"expected std > 0, got {std}")
    logarithms = ops.empty_like(input, dtype=float64)
    kernels.random_normal(in_memory_order(logarithms), state_of(generator), mean, std)
    return overwritten(input).copy_(logarithms.exp_())


@primitive(forms="inplace", grads={"input": no_gradient})
def exponential(input: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill with waiting times between events that happen at the rate `lambd`."""
    _require_floats(input.dtype, RuntimeError)
    if not lambd > 0:
        raise RuntimeError(f"expected lambd > 0, got {lambd}")
    return overwritten(input).copy_(draw_units(input, float64, generator).neg_().log1p_().mul_(-1 / lambd))


@primitive(forms="inplace", grads={"input": no_gradient})
def cauchy(input: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Fill from the Cauchy distribution with this median and half width."""
    _require_floats(input.dtype, RuntimeError)
    if not sigma > 0:
        raise RuntimeError(f"expected sigma > 0, got {sigma}")
    angles = draw_units(input, float64, generator).sub_(0.5).mul_(math.pi)
    return overwritten(input).copy_(angles.tan_().mul_(sigma).add_(median))


@primitive(forms="inplace", grads={"input": no_gradient})
def geometric(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with counts of the trials up to a first success, where each succeeds with probability `p`."""
    if input.dtype.is_complex or input.dtype.name == "bool":
        raise NotImplementedError(f"expected an integer or floating-point dtype, got {input.dtype}")
    if not 0 < p < 1:
        raise RuntimeError(f"expected 0 < p < 1, got {p}")
    return overwritten(input).copy_(draw_units(input, float64, generator).log_().div_(math.log1p(-p)).ceil_())


def fill_bernoulli(out: Tensor, p: Tensor | float, generator: Generator | None) -> Tensor:
    """Fill `out` with ones, each with probability `p`, and zeros."""
    _require_reals(out.dtype)
    if not isinstance(p, Tensor):
        if not 0 <= p <= 1:
            raise RuntimeError(f"expected a probability between 0 and 1, got {p}")
        kernels.random_bernoulli(in_memory_order(out), state_of(generator), p)
        return out
    _require_floats(p.dtype)
    if p.numel() and not p.is_meta and not (p.amin().item() >= 0 and p.amax().item() <= 1):
        raise RuntimeError(f"expected probabilities between 0 and 1, got from {p.min().item()} to {p.max().item()}")
    p = p if p.shape == out.shape else p.expand(out.shape)
    return out.copy_(draw_units(out, float64 if p.dtype == float64 else float32, generator) < p)


@primitive(name="bernoulli.fill_each", forms="inplace", aten=".Tensor", grads={"input": no_gradient, "p": no_gradient})
def bernoulli_fill_each(input: Tensor, p: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones and zeros; `p` holds each element's probability of being one."""
    return fill_bernoulli(overwritten(input), p, generator)


@primitive(name="bernoulli.fill", forms="inplace", aten=".float", grads={"input": no_gradient})
def bernoulli_fill(input: Tensor, p: float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones, each with probability `p`, and zeros."""
    return fill_bernoulli(overwritten(input), p, generator)


@functools.cache
def whole_numbers(dtype: DType) -> tuple[int, int]:
    """The first and last of the run of consecutive integers that `dtype` holds."""
    _require_reals(dtype)
    if dtype.is_floating_point:
        if dtype.name not in FLOAT_FORMATS:
            raise NotImplementedError(f"cannot tell which integers {dtype} holds; draw in another dtype and convert")
        last = 2 ** FLOAT_FORMATS[dtype.name][0]
        return -last, last
    if dtype.name == "bool":
        return 0, 1
    count = 256**dtype.itemsize
    return (-count // 2, count // 2 - 1) if dtype.is_signed else (0, count - 1)


def _round_inwards(first: int, end: int, dtype: DType) -> tuple[int, int]:
    """Narrow a range of integers, if rounding one of them to the floating-point `dtype` could leave it."""

    def rounded(number: int) -> int:
        return int(ops.full((), float(number), dtype=dtype, device="cpu").item())

    def spacing(number: int) -> int:
        return 2 ** max(0, abs(number).bit_length() - FLOAT_FORMATS[dtype.name][0])

    if rounded(first + 1) < first:
        first = rounded(first + 1) + spacing(first + 1)
    if rounded(end - 1) >= end:
        end = rounded(end - 1) - spacing(end - 1)
    return first, end


def fill_integers(out: Tensor, low: int, high: int | None, generator: Generator | None) -> Tensor:
    """Fill `out` with integers in [low, high), or from `low` to as far as its dtype counts."""
    dtype = out.dtype
    lowest, highest = whole_numbers(dtype)
    first, end = low, highest + 1 if high is None else high
    if first < lowest or end - 1 > highest:
        if not dtype.is_floating_point or max(-first, end - 1) > FLOAT_FORMATS[dtype.name][1]:
            raise RuntimeError(f"expected a range that {dtype} can hold, got from {low} to {high}")
        first, end = _round_inwards(first, end, dtype)
    if first >= end:
        raise RuntimeError(f"expected a range that holds a value of {dtype}, got from {low} up to {high}")
    kernels.random_integers(in_memory_order(out), state_of(generator), first, end - 1, end - first >= WIDE_RANGE)
    return out


@primitive(name="random.between", forms="inplace", aten=".from", grads={"input": no_gradient})
def random_between(input: Tensor, from_: int, to: int | None, *, generator: Generator | None = None) -> Tensor:
    """Fill with integers from `from_` up to, but not including, `to`; by default, as far as the dtype counts."""
    return fill_integers(overwritten(input), from_, to, generator)


@primitive(name="random.below", forms="inplace", aten=".to", grads={"input": no_gradient})
def random_below(input: Tensor, to: int, *, generator: Generator | None = None) -> Tensor:
    """Fill with integers from zero up to, but not including, `to`."""
    return fill_integers(overwritten(input), 0, to, generator)


@primitive(name="random.any", forms="inplace", grads={"input": no_gradient})
def random_any(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Fill with integers from zero to as far as the dtype counts."""
    last = whole_numbers(input.dtype)[1]
    out = overwritten(input)
    kernels.random_integers(in_memory_order(out), state_of(generator), 0, last, input.dtype.itemsize == 8)
    return out
