"""Gamma, Dirichlet, Poisson and binomial draws. They come from the CPU's stream, whichever device they are for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.declare import Generator, Tensor, float64, kernels, ops, output, primitive
from rushlight.operators.generator import state_of
from rushlight.operators.random_fills import FLOAT_FORMATS, no_gradient


def _in_float64(routine: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """What `routine` makes of float64 copies on the CPU, in the dtype and on the device of the first."""
    first = tensors[0]
    if first.dtype.name not in FLOAT_FORMATS:
        raise NotImplementedError(f"expected a floating-point dtype, got {first.dtype}")
    out = output(first.shape, first.dtype, first)
    if out.is_meta:
        return out
    return out.copy_(routine(*(ops.empty(each.shape, dtype=float64, device="cpu").copy_(each) for each in tensors)))


def _drawn(kernel: Any, generator: Generator | None, *parameters: Tensor) -> Tensor:
    kernel(*parameters, state_of(generator))
    return parameters[0]


def _tiny(like: Tensor) -> float:
    """The least normal number."""
    return 4 * (1 - 2.0 ** -FLOAT_FORMATS[like.dtype.name][0]) / FLOAT_FORMATS[like.dtype.name][1]


def _no_second_derivative(grad: Tensor) -> Tensor:
    raise NotImplementedError("gamma, beta and Dirichlet draws have only first derivatives")


@primitive(forms="", grads={"draws": _no_second_derivative, "shapes": _no_second_derivative})
def quantile_slopes(draws: Tensor, shapes: Tensor, proportions: bool) -> Tensor:
    """How each gamma draw moves with its shape. For `proportions`, how each beta draw `x` does, over `1 - x`."""

    def routine(x: Tensor, shape: Tensor) -> Tensor:
        scores, rests = x.log() - shape.digamma(), None
        if proportions:
            totals = shape.sum(-1, True)
            scores, rests = scores + totals.digamma(), totals - shape
        kernels.quantile_slopes(scores, x, shape, rests)
        return scores

    return _in_float64(routine, draws, shapes)


@primitive(forms="", grads={"input": lambda grad, input, result: grad * quantile_slopes(result, input, False)})
def standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A draw from the gamma distribution of rate 1 for each shape, with the derivative of Figurnov et al. (2018)."""
    draws = _in_float64(lambda shapes: _drawn(kernels.random_log_gamma, generator, shapes).exp_(), input)
    return draws.clamp_min_(_tiny(draws))


def _dirichlet_grad(grad: Tensor, input: Tensor, result: Tensor) -> Tensor:
    """Each proportion moves as a beta draw, at the cost of the others alike (Jankowiak and Obermeyer, 2018)."""
    return quantile_slopes(result, input, True) * (grad - (grad * result).sum(-1, True))


@primitive(forms="", grads={"input": _dirichlet_grad})
def sample_dirichlet(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Proportions along the last dimension, kept off 0 and 1, for these concentrations."""
    draws = _in_float64(lambda shapes: _drawn(kernels.random_log_gamma, generator, shapes).softmax(-1), input)
    return draws.clamp_(_tiny(draws), 1 - 2.0 ** -FLOAT_FORMATS[draws.dtype.name][0])


@primitive(forms="function", grads={"input": no_gradient})
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A count from the Poisson distribution for each rate."""

    def routine(rates: Tensor) -> Tensor:
        if not (rates >= 0).all():
            raise RuntimeError(f"expected rates that are not negative, got {rates.min().item()}")
        return _drawn(kernels.random_poisson, generator, rates)

    return _in_float64(routine, input)


@primitive(forms="function", grads={"count": no_gradient, "prob": no_gradient})
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """How many of `count` trials succeed, each with the probability `prob`."""
    if not (count.is_floating_point() and prob.is_floating_point()):
        raise ValueError(f"expected floating-point counts and probabilities, got {count.dtype} and {prob.dtype}")
    if count.dtype is not prob.dtype or count.device != prob.device:
        raise RuntimeError(
            f"expected one dtype and device, got {count.dtype} on {count.device} and {prob.dtype} on {prob.device}"
        )
    both = ops.broadcast_tensors(count, prob)
    return _in_float64(lambda *parameters: _drawn(kernels.random_binomial, generator, *parameters), *both)
