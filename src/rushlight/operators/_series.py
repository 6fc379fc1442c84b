"""Tools for the functions of each element that take too many steps, or too many cases, to be a formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.declare import Operand, Tensor, float64, ops

_BLOCK = 1 << 15  # elements whose intermediate values stay in a processor's cache


def in_double(function: Callable[..., Tensor], *operands: Operand) -> Tensor:
    """The rule of a function of one or two real operands, which `function` works out on float64 vectors."""
    if not any(isinstance(each, Tensor) for each in operands):
        raise TypeError("expected at least one tensor, got only numbers")
    out: Tensor = ops.div(operands[0], operands[-1])  # for its dtype, shape and order in memory
    if out.is_complex():
        raise NotImplementedError(f"expected real numbers, got {out.dtype}")
    if out.is_meta or not out.numel():
        return out
    tensors = [x.to(out.device) if isinstance(x, Tensor) else out.new_full((), x, dtype=float64) for x in operands]
    size = _BLOCK if out.is_cpu else out.numel()
    blocks = zip(*(x.expand(out.shape).reshape(-1).split(size) for x in tensors), strict=True)
    results = [function(*(x.to(float64) for x in block)).to(out.dtype) for block in blocks]
    return out.copy_(ops.cat(results).view(out.shape))


def by_cases(vectors: Sequence[Tensor], *cases: tuple[Tensor, Callable[..., Tensor] | float]) -> Tensor:
    """For each element, the function or number beside the first mask that holds there; NaN if none does."""
    result = ops.full_like(vectors[0], math.nan)
    taken = ops.zeros_like(cases[0][0])
    for mask, value in cases:
        places = (mask & ~taken).nonzero().view(-1)
        if len(places):
            result[places] = value(*(x[places] for x in vectors)) if callable(value) else value
            taken |= mask
    return result


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The sum of `coefficients[k] * x ** k`."""
    total = ops.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total.mul_(x).add_(coefficient)
    return total


def refused_derivative(parameter: str) -> Callable[[Tensor], Any]:
    """For `grads`, where giving no gradient in silence would be wrong."""

    def refuse(grad: Tensor) -> Any:
        raise NotImplementedError(f"there is no derivative with respect to {parameter}")

    return refuse
