"""The old signatures that put a factor before the tensors, which hand-written optimizers still use.

This file's name sorts after those of the usual signatures, so they are tried first.
"""

from __future__ import annotations

from rushlight.declare import Scalar, Tensor, composite, ops

_FORMS = "function method inplace out"


@composite(name="add.factor_first", forms=_FORMS, namespace="rushlight")
def add_factor_first(input: Tensor, alpha: Scalar, other: Tensor) -> Tensor:
    """`input + alpha * other`."""
    return ops.add(input, other, alpha=alpha)


@composite(name="sub.factor_first", forms=_FORMS, aliases=("subtract",), namespace="rushlight")
def sub_factor_first(input: Tensor, alpha: Scalar, other: Tensor) -> Tensor:
    """`input - alpha * other`."""
    return ops.sub(input, other, alpha=alpha)


@composite(name="addcmul.factor_first", forms=_FORMS, namespace="rushlight", autocast_cuda="widest")
def addcmul_factor_first(input: Tensor, value: Scalar, tensor1: Tensor, tensor2: Tensor) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return ops.addcmul(input, tensor1, tensor2, value=value)


@composite(name="addcdiv.factor_first", forms=_FORMS, namespace="rushlight", autocast_cuda="widest")
def addcdiv_factor_first(input: Tensor, value: Scalar, tensor1: Tensor, tensor2: Tensor) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return ops.addcdiv(input, tensor1, tensor2, value=value)


@composite(name="addmm.factors_first", forms="method inplace", namespace="rushlight")
def addmm_factors_first(input: Tensor, beta: Scalar, alpha: Scalar, mat1: Tensor, mat2: Tensor) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`."""
    return ops.addmm(input, mat1, mat2, beta=beta, alpha=alpha)
