"""Matrix products."""

from __future__ import annotations

from rushlight.declare import Ints, Tensor, primitive


def _as_rows(batch: Tensor) -> Tensor:
    return batch if batch.ndim == 2 else batch.reshape(batch.shape[:-1].numel(), batch.size(-1))


def _matmul_input_grad(grad: Tensor, other: Tensor, input_shape: Ints) -> Tensor:
    if other.ndim == 1:
        return grad.unsqueeze(-1) * other.conj()
    if len(input_shape) == 1:
        return (other.conj() @ grad.unsqueeze(-1)).squeeze(-1)
    return grad @ other.transpose(-1, -2).conj()


def _matmul_other_grad(grad: Tensor, input: Tensor, other_shape: Ints) -> Tensor:
    if input.ndim == 1:
        return grad * input.conj() if len(other_shape) == 1 else input.conj().unsqueeze(-1) * grad.unsqueeze(-2)
    if len(other_shape) == 1:
        return (grad.unsqueeze(-2) @ input.conj()).squeeze(-2)
    if len(other_shape) == 2:
        return _as_rows(input).t().conj() @ _as_rows(grad)
    return input.transpose(-1, -2).conj() @ grad


@primitive(
    native=True,
    forms="function method out linalg",
    node="MmBackward0",
    grads={"input": _matmul_input_grad, "other": _matmul_other_grad},
)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, over broadcast batch dimensions. A vector counts as a row or a column."""


def _linear_input_grad(grad: Tensor, weight: Tensor) -> Tensor:
    return grad @ weight.conj() if weight.ndim == 2 else grad.unsqueeze(-1) * weight.conj()


def _linear_weight_grad(grad: Tensor, input: Tensor, weight_shape: Ints) -> Tensor:
    if len(weight_shape) == 1:
        return grad.unsqueeze(-1) * input.conj()
    return _as_rows(grad).t() @ _as_rows(input).conj()


@primitive(
    native=True,
    forms="functional",
    node="AddmmBackward0",
    grads={"input": _linear_input_grad, "weight": _linear_weight_grad, "bias": lambda grad: grad},
)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
