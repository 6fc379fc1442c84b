"""Functions that return new random tensors."""

from __future__ import annotations

import math
from typing import Unpack

from rushlight.declare import (
    Any,
    Generator,
    Ints,
    MemoryFormat,
    Operand,
    Options,
    Shape,
    Tensor,
    broadcast_shapes,
    composite,
    float64,
    int64,
    kernels,
    ops,
    output,
    primitive,
)
from rushlight.operators.generator import state_of
from rushlight.operators.random_fills import (
    draw_units,
    fill_bernoulli,
    fill_integers,
    fill_normal,
    fill_uniform,
    no_gradient,
    whole_numbers,
)


@primitive(forms="function out", aten=".generator .default:generator")
def rand(size: Shape, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Values spread evenly over [0, 1)."""
    return fill_uniform(ops.empty(size, **options), 0.0, 1.0, generator)


@primitive(forms="function out", aten=".generator .default:generator")
def randn(size: Shape, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Values from the normal distribution with mean 0 and variance 1."""
    return fill_normal(ops.empty(size, **options), 0.0, 1.0, generator)


def _random_integers(low: int, high: int, size: Any, generator: Generator | None, options: Options) -> Tensor:
    # Were a lone integer taken as a size, `randint(1, 10)` would quietly give ten zeros.
    if not isinstance(size, tuple | list):
        raise TypeError(f"expected a tuple of sizes after the bounds, got {size!r}")
    options["dtype"] = options["dtype"] or int64
    return fill_integers(ops.empty(size, **options), low, high, generator)


@primitive(name="randint.between", forms="function out", aten=".low_generator .low:generator")
def randint(
    low: int, high: int, size: Any, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Integers from `low` up to, but not including, `high`."""
    return _random_integers(low, high, size, generator, options)


@primitive(name="randint.below", forms="function out", aten=".generator .default:generator")
def randint_below(high: int, size: Any, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Integers from zero up to, but not including, `high`."""
    return _random_integers(0, high, size, generator, options)


def _empty_like(input: Tensor, memory_format: MemoryFormat | None, options: Options) -> Tensor:
    """Keywords take longer to pass than a small tensor takes to fill, so they are left out if they say nothing."""
    if memory_format or any(options.values()):
        return ops.empty_like(input, memory_format=memory_format, **options)
    return ops.empty_like(input)


@composite(forms="function")
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    memory_format: MemoryFormat | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """As `rand`, with the shape, dtype, device and memory layout of `input`."""
    return _empty_like(input, memory_format, options).uniform_(generator=generator)


@composite(forms="function")
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    memory_format: MemoryFormat | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """As `randn`, with the shape, dtype, device and memory layout of `input`."""
    return _empty_like(input, memory_format, options).normal_(generator=generator)


@composite(name="randint_like.between", forms="function", aten=".low_dtype")
def randint_like(
    input: Tensor,
    low: int,
    high: int,
    *,
    generator: Generator | None = None,
    memory_format: MemoryFormat | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """As `randint`, with the shape, dtype, device and memory layout of `input`."""
    return _empty_like(input, memory_format, options).random_(low, high, generator=generator)


@composite(name="randint_like.below", forms="function")
def randint_like_below(
    input: Tensor,
    high: int,
    *,
    generator: Generator | None = None,
    memory_format: MemoryFormat | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """As `randint` from zero, with the shape, dtype, device and memory layout of `input`."""
    return ops.randint_like(input, 0, high, generator=generator, memory_format=memory_format, **options)


@primitive(forms="function out", aten=".generator .default:generator")
def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers from 0 to `n - 1` in a random order."""
    dtype = options["dtype"] = options["dtype"] or int64
    if dtype.name == "bool":
        raise NotImplementedError(f"expected an integer or floating-point dtype, got {dtype}")
    if n - 1 > whole_numbers(dtype)[1]:
        raise RuntimeError(f"expected a dtype that counts exactly to {n - 1}, got {dtype}")
    out = ops.empty(n, **options)
    kernels.random_permutation(out, state_of(generator))
    return out


def _scaled_normal(mean: Operand, std: Operand, like: Tensor, generator: Generator | None) -> Tensor:
    shape = broadcast_shapes(*(operand.shape for operand in (mean, std) if isinstance(operand, Tensor)))
    if not isinstance(std, Tensor):
        return fill_normal(output(shape, like.dtype, like), 0.0, std, generator).add_(mean)
    if std.dtype.is_complex:
        raise RuntimeError(f"expected a real std, got {std.dtype}")
    if std.numel() and not std.is_meta and not std.min().item() >= 0:
        raise RuntimeError(f"expected std >= 0, got an element of {std.min().item()}")
    return fill_normal(output(shape, like.dtype, like), 0.0, 1.0, generator).mul_(std).add_(mean)


@primitive(
    name="normal.means",
    forms="function out",
    aten=".Tensor_Tensor .Tensor_float:std",
    grads={"mean": no_gradient, "std": no_gradient},
)
def normal_means(mean: Tensor, std: Operand = 1.0, *, generator: Generator | None = None) -> Tensor:
    """A draw from the normal distribution for each element of `mean` and `std`, which broadcast."""
    return _scaled_normal(mean, std, mean, generator)


@primitive(name="normal.deviations", forms="function out", aten=".float_Tensor", grads={"std": no_gradient})
def normal_deviations(mean: float, std: Tensor, *, generator: Generator | None = None) -> Tensor:
    """A draw from the normal distribution for each element of `std`, all with one mean."""
    return _scaled_normal(mean, std, std, generator)


@composite(name="normal.sized", forms="function out", aten=".float_float")
def normal_sized(
    mean: float, std: float, size: Ints, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Draws from one normal distribution."""
    return ops.empty(size, **options).normal_(mean, std, generator=generator)


@primitive(name="bernoulli.each", forms="function method out", grads={"input": no_gradient})
def bernoulli_each(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """Ones and zeros; `input` holds each element's probability of being one."""
    return fill_bernoulli(output(input.shape, input.dtype, input), input, generator)


@primitive(name="bernoulli.like", aten=".p", grads={"input": no_gradient})
def bernoulli_like(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Ones, each with probability `p`, and zeros, with the shape and dtype of `input`."""
    return fill_bernoulli(output(input.shape, input.dtype, input), p, generator)


def _check_weights(weights: Tensor) -> None:
    heaviest = weights.amax(-1)
    least, most = weights.amin().item(), heaviest.amax().item()
    if not (least >= 0 and most < math.inf):
        raise RuntimeError(f"expected finite weights that are not negative, got from {least} to {most}")
    if heaviest.amin().item() == 0:
        raise RuntimeError("expected a positive weight in every row, got a row of zeros")


@primitive(forms="function method out", refuses_cast=True)
def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Positions along the last dimension of `input`, each drawn with a probability proportional to its weight."""
    if input.ndim not in (1, 2) or input.shape[-1] == 0:
        raise RuntimeError(f"expected a vector or a matrix with at least one weight, got shape {list(input.shape)}")
    if not input.dtype.is_floating_point:
        raise RuntimeError(f"expected floating-point weights, got {input.dtype}")
    if num_samples <= 0:
        raise RuntimeError(f"expected a positive number of samples, got {num_samples}")
    if not replacement and num_samples > input.shape[-1]:
        raise RuntimeError(f"without replacement there are at most {input.shape[-1]} samples, got {num_samples}")
    out = output((*input.shape[:-1], num_samples), int64, input)
    if input.is_meta or input.numel() == 0:
        return out
    if replacement and num_samples > 1:
        kernels.pick_by_weight(input, draw_units(out, float64, generator), out)
        return out
    _check_weights(input)
    # A race: each position waits for an exponential time, shorter for a greater weight, and the first ones in win.
    speeds = input / ops.empty_like(input).exponential_(generator=generator)
    return out.copy_(speeds.argmax(-1, keepdim=True) if num_samples == 1 else speeds.topk(num_samples).indices)
