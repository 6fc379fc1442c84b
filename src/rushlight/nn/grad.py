"""The gradients of the convolutions, for a hand-written backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F


def _adjoint(linear: Callable[[Tensor], Tensor], size: Sequence[int], grad_output: Tensor) -> Tensor:
    """The gradient of a linear function, which is the same at every point, and so is taken at zero."""
    recording = rushlight.is_grad_enabled()
    with rushlight.enable_grad():
        point = grad_output.new_zeros(size).requires_grad_()
        return rushlight.autograd.grad(linear(point), point, grad_output, create_graph=recording)[0]


def _gradients_of(convolve: Callable[..., Tensor]) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def by_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a convolution's input, from that of its result."""
        return _adjoint(lambda x: convolve(x, weight, None, stride, padding, dilation, groups), input_size, grad_output)

    def by_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of a convolution's weight, from that of its result."""
        return _adjoint(lambda w: convolve(input, w, None, stride, padding, dilation, groups), weight_size, grad_output)

    return by_input, by_weight


conv1d_input, conv1d_weight = _gradients_of(F.conv1d)
conv2d_input, conv2d_weight = _gradients_of(F.conv2d)
conv3d_input, conv3d_weight = _gradients_of(F.conv3d)
