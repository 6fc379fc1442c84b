"""Turning scores into probabilities along one dimension."""

from __future__ import annotations

import warnings

from rushlight.declare import DType, Tensor, composite, float32, kernels, ops, output, primitive, wrap_dim


def _plain_softmax_backward(grad: Tensor, result: Tensor, dim: int, log: bool) -> Tensor:
    if log:
        return grad - result.exp() * grad.sum(dim, True)
    return (grad - (grad * result).sum(dim, True)) * result


@primitive(forms="", decomposition=_plain_softmax_backward)
def softmax_backward(grad: Tensor, result: Tensor, dim: int, log: bool) -> Tensor:
    """The gradient of the scores, from the `result` of `softmax` or, with `log`, of `log_softmax`."""
    # Staging would first convert what a result of halves happens to hold.
    staged = result.element_size() == 2 and result.is_cpu
    if staged and result.numel() > 1 and wrap_dim(dim, result.ndim) == result.ndim - 1:
        out, rows = output(result.shape, result.dtype, result), (-1, result.size(-1))
        if out.is_contiguous():
            kernels.softmax_backward_of_halves(out.view(rows), grad.reshape(rows), result.reshape(rows), log)
            return out
    out = output(result.shape, float32 if staged else result.dtype, result)
    kernels.softmax_backward(out, grad, result if result.ndim else result.view(1), wrap_dim(dim, result.ndim), log)
    return out.to(result.dtype) if staged else out


@primitive(
    native=True,
    forms="function method out functional special",
    aten=".int",
    autocast_cuda="float32",
    grads={"input": lambda grad, result, dim: ops.softmax_backward(grad, result, dim, False)},
)
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The exponentials of `input`, scaled to add up to 1 along `dim`. The input is first converted to `dtype`."""


@primitive(
    native=True,
    forms="function method out functional special",
    aten=".int",
    autocast_cuda="float32",
    grads={"input": lambda grad, result, dim: ops.softmax_backward(grad, result, dim, True)},
)
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate however small that is."""


def _given_or_guessed(dim: int | None, input: Tensor, stacklevel: int) -> int:
    if dim is not None:
        return dim
    guess = 0 if input.ndim in (0, 1, 3) else 1
    warnings.warn(f"leaving out dim is deprecated; pass dim={guess} to keep this result", stacklevel=stacklevel)
    return guess


@composite(name="softmax.implicit", forms="functional")
def softmax_implicit(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """The same; without `dim`, a guess is made from the number of dimensions."""
    return input.softmax(_given_or_guessed(dim, input, _stacklevel), dtype)


@composite(name="log_softmax.implicit", forms="functional")
def log_softmax_implicit(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None
) -> Tensor:
    """The same; without `dim`, a guess is made from the number of dimensions."""
    return input.log_softmax(_given_or_guessed(dim, input, _stacklevel), dtype)


@composite(forms="functional")
def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """`softmax` of `-input`."""
    return (-input).softmax(_given_or_guessed(dim, input, _stacklevel), dtype)


@composite(forms="functional")
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A differentiable draw of a class, blurred by the temperature `tau`.

    With `hard` the result is one-hot, but keeps the blurred draw's gradient.
    """
    if eps != 1e-10:
        warnings.warn("eps is deprecated, and has no effect", stacklevel=2)
    noise = logits.new_empty(logits.shape).exponential_().log()
    draw = ((logits - noise) / tau).softmax(dim)
    if not hard:
        return draw
    return draw.new_zeros(draw.shape).scatter_(dim, draw.argmax(dim, True), 1) + (draw - draw.detach())
