"""Folding a batch normalisation into the layer before it, for inference."""

from __future__ import annotations

import copy
from typing import TypeVar

from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["fuse_conv_bn_eval", "fuse_conv_bn_weights", "fuse_linear_bn_eval", "fuse_linear_bn_weights"]

Layer = TypeVar("Layer", bound=Module)


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias that do the work of both. With `transpose`, the weight's second dimension is its outputs."""
    gain = (bn_rv + bn_eps).rsqrt()
    if bn_w is not None:
        gain = gain * bn_w
    shift = gain * (-bn_rm if conv_b is None else conv_b - bn_rm)
    if bn_b is not None:
        shift = shift + bn_b
    later_dims = conv_w.ndim - (2 if transpose else 1)
    weight = (conv_w * gain.view(-1, *[1] * later_dims)).to(conv_w.dtype)
    bias = shift.to((conv_w if conv_b is None else conv_b).dtype)
    return Parameter(weight, conv_w.requires_grad), Parameter(bias, conv_b is not None and conv_b.requires_grad)


def fuse_linear_bn_weights(
    linear_w: Tensor, linear_b: Tensor | None, bn_rm: Tensor, bn_rv: Tensor, bn_eps: float, bn_w: Tensor, bn_b: Tensor
) -> tuple[Parameter, Parameter]:
    """As `fuse_conv_bn_weights`, for a linear layer."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: Layer, bn: Module, transpose: bool = False) -> Layer:
    """A copy of `conv` that gives `bn(conv(x))`."""
    if conv.training or bn.training:
        raise AssertionError("only layers in evaluation mode can be fused; call eval() on both")
    if bn.running_mean is None:
        raise AssertionError("a batch normalisation without running statistics cannot be fused")
    fused = copy.deepcopy(conv)
    statistics = bn.running_mean, bn.running_var, bn.eps
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics, bn.weight, bn.bias, transpose)
    return fused


def fuse_linear_bn_eval(linear: Layer, bn: Module) -> Layer:
    """A copy of `linear` that gives `bn(linear(x))`."""
    return fuse_conv_bn_eval(linear, bn)
