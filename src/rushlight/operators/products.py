"""Matrix products and their near kin."""

from __future__ import annotations

import math
from typing import Any

from rushlight.declare import Ints, Scalar, Tensor, composite, kernels, ops, output, primitive, promote_types, wrap_dim
from rushlight.declare import bool as boolean
from rushlight.operators.view_history import Geometry


def _as_matrix(tensor: Tensor) -> Tensor:
    """All the rows of a batch, stacked."""
    if tensor.ndim == 2:
        return tensor
    *batch, width = tensor.shape
    return tensor.reshape(math.prod(batch), width)


def _product_laid_like(left: Tensor, right: Tensor, strides: Ints) -> Tensor:
    """A gradient for a matrix with these strides. That of a transposed weight then accumulates without a copy."""
    return (right.mT @ left.mT).mT if strides[0] < strides[1] else left @ right


def _left_grad(grad: Tensor, other: Tensor, input_geometry: Geometry) -> Tensor:
    shape, strides, _ = input_geometry
    other = other.conj()
    if other.ndim == 1:
        return grad.unsqueeze(-1) * other
    if len(shape) == 1:
        return grad.reshape(-1) @ _as_matrix(other.mT)
    if len(shape) > 2:
        return grad @ other.mT
    if other.ndim == 2:
        return _product_laid_like(grad, other.mT, strides)
    return _product_laid_like(_as_matrix(grad.mT).mT, _as_matrix(other.mT), strides)


def _right_grad(grad: Tensor, input: Tensor, other_geometry: Geometry) -> Tensor:
    shape, strides, _ = other_geometry
    input = input.conj()
    if len(shape) == 1:
        return grad.reshape(-1) @ _as_matrix(input)
    if input.ndim == 1:
        return input.unsqueeze(-1) * grad.unsqueeze(-2)
    if len(shape) > 2:
        return input.mT @ grad
    return _product_laid_like(_as_matrix(input).mT, _as_matrix(grad), strides)


@primitive(
    native=True,
    forms="function method out linalg",
    refuses_cast=True,
    autocast="lower",
    grads={"input": _left_grad, "other": _right_grad},
    node="MmBackward0",
)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, broadcast over leading dimensions. A vector stands for one row on the left, or one column."""


def _linear_input_grad(grad: Tensor, weight: Tensor) -> Tensor:
    return grad @ weight.conj() if weight.ndim == 2 else grad.unsqueeze(-1) * weight.conj()


def _linear_weight_grad(grad: Tensor, input: Tensor, weight_shape: tuple[int, ...]) -> Tensor:
    return (_as_matrix(grad).mT if len(weight_shape) == 2 else grad.reshape(-1)) @ _as_matrix(input).conj()


@primitive(
    native=True,
    forms="functional out",
    refuses_cast=True,
    autocast="lower",
    grads={"input": _linear_input_grad, "weight": _linear_weight_grad, "bias": lambda grad: grad},
    node="AddmmBackward0",
)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""


def _check_factors(left: Tensor, right: Tensor, left_dims: int, right_dims: int) -> None:
    """Refuse what `matmul` would take by broadcasting, or as a vector."""
    if left.ndim != left_dims or right.ndim != right_dims:
        raise RuntimeError(
            f"expected factors of {left_dims} and {right_dims} dimensions, "
            f"got shapes {list(left.shape)} and {list(right.shape)}"
        )
    if left_dims == 3 and left.shape[0] != right.shape[0]:
        raise RuntimeError(f"expected batches of one length, got shapes {list(left.shape)} and {list(right.shape)}")


def _check_one_dtype(first: Tensor, *others: Tensor) -> None:
    for other in others:
        if other.dtype is not first.dtype:
            raise RuntimeError(f"expected tensors of one dtype, got {first.dtype} and {other.dtype}")
    if first.dtype is boolean:
        raise NotImplementedError("expected numbers, got bool tensors")


@primitive(
    forms="function method out",
    refuses_cast=True,
    autocast="lower",
    grads={
        "input": lambda grad, mat2, input_geometry: _left_grad(grad, mat2, input_geometry),
        "mat2": lambda grad, input, mat2_geometry: _right_grad(grad, input, mat2_geometry),
    },
)
def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _check_factors(input, mat2, 2, 2)
    return input @ mat2


@primitive(
    forms="function method out",
    refuses_cast=True,
    autocast="lower",
    grads={"input": lambda grad, mat2: grad @ mat2.mH, "mat2": lambda grad, input: input.mH @ grad},
)
def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    _check_factors(input, mat2, 3, 3)
    return input @ mat2


@primitive(
    forms="function method out",
    refuses_cast=True,
    autocast_cuda="lower",
    grads={"input": lambda grad, vec: grad.outer(vec.conj()), "vec": lambda grad, input: grad @ input.conj()},
)
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    _check_factors(input, vec, 2, 1)
    return input @ vec


@primitive(
    forms="function method out",
    refuses_cast=True,
    autocast_cuda="widest",
    grads={"input": lambda grad, tensor: grad * tensor.conj(), "tensor": lambda grad, input: grad * input.conj()},
)
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The sum of the products of two vectors' elements."""
    _check_factors(input, tensor, 1, 1)
    return input @ tensor


@composite(forms="function method out", refuses_cast=True, autocast_cuda="widest")
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """The dot product of the conjugate of `input` with `other`."""
    return input.conj().dot(other)


@composite(forms="linalg out", autocast="lower")
def linalg_vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot products along `dim` of the conjugate of `x` with `y`, which broadcast."""
    _check_one_dtype(x, y)
    if not (x.is_floating_point() or x.is_complex()):
        raise RuntimeError(f"expected floating-point or complex tensors, got {x.dtype}")
    return (x.conj() * y).sum(dim)


@composite(forms="function method out", refuses_cast=True)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The dot product of every row of `input` with every row of `other`. A 0-dimensional tensor only scales."""
    if input.ndim == 0 or other.ndim == 0:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(f"expected rows of one length, got shapes {list(input.shape)} and {list(other.shape)}")
    return ops.tensordot(input, other, ([-1], [-1]))


@composite(forms="function method out", aliases=("ger",))
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """Every product of an element of `input` with one of `vec2`."""
    _check_factors(input, vec2, 1, 1)
    return input.unsqueeze(1) * vec2


def _scaled(tensor: Tensor, factor: Any) -> Tensor:
    return tensor if factor == 1 else tensor * factor


def _factor_for(factor: Any, tensor: Tensor) -> Any:
    """`factor` as a number of the kind that `tensor` holds."""
    if tensor.is_complex():
        return factor
    if factor.imag:
        raise RuntimeError(f"expected a real factor for {tensor.dtype} tensors, got {factor}")
    return factor.real if tensor.is_floating_point() else int(factor.real)


def _add_product(input: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Tensor:
    """The rule of `beta * input + alpha * (left @ right)`. A term whose factor is zero is not read."""
    _check_one_dtype(input, left, right)
    if left.shape[-1] != right.shape[-2]:
        raise RuntimeError(f"cannot multiply shapes {list(left.shape)} and {list(right.shape)}: the inner sizes differ")
    shape = (*left.shape[:-1], right.shape[-1])
    addend = input.expand(shape)
    if alpha == 1 and (beta == 1 or beta == 0):
        out = output(shape, input.dtype, input)
        kernels.matmul(out, left, right, addend if beta else None)
        return out
    beta, alpha = _factor_for(beta, input), _factor_for(alpha, input)
    if input.is_floating_point() and input.element_size() == 2:
        addend, left, right = addend.float(), left.float(), right.float()  # so as to round only once
    total = (left @ right).mul_(alpha) if alpha else addend.new_zeros(shape)
    return (total.add_(addend, alpha=beta) if beta else total).to(input.dtype)


@primitive(
    forms="function method inplace out",
    refuses_cast=True,
    autocast="lower",
    grads={
        "input": lambda grad, beta: _scaled(grad, beta.conjugate()),
        "mat1": lambda grad, mat2, mat1_geometry, alpha: _scaled(
            _left_grad(grad, mat2, mat1_geometry), alpha.conjugate()
        ),
        "mat2": lambda grad, mat1, mat2_geometry, alpha: _scaled(
            _right_grad(grad, mat1, mat2_geometry), alpha.conjugate()
        ),
    },
)
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, a NaN in `input` does not spread."""
    _check_factors(mat1, mat2, 2, 2)
    return _add_product(input, mat1, mat2, beta, alpha)


@primitive(
    forms="function method inplace out",
    refuses_cast=True,
    autocast="lower",
    grads={
        "input": lambda grad, beta: _scaled(grad, beta.conjugate()),
        "batch1": lambda grad, batch2, alpha: _scaled(grad @ batch2.mH, alpha.conjugate()),
        "batch2": lambda grad, batch1, alpha: _scaled(batch1.mH @ grad, alpha.conjugate()),
    },
)
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    """`addmm` for two equally long batches of matrices."""
    _check_factors(batch1, batch2, 3, 3)
    return _add_product(input, batch1, batch2, beta, alpha)


@composite(forms="function method inplace out", refuses_cast=True, autocast="lower")
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    """`addmm` with the sum of the products of two batches of matrices."""
    _check_factors(batch1, batch2, 3, 3)
    if batch1.shape[2] != batch2.shape[1]:
        raise RuntimeError(f"cannot multiply shapes {list(batch1.shape)} and {list(batch2.shape)}")
    return input.addmm(batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), beta=beta, alpha=alpha)


@composite(
    forms="function method inplace inplace_function out", refuses_cast=True, autocast="keep", autocast_cuda="lower"
)
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    """`addmm` with the product of a matrix and a vector."""
    _check_factors(mat, vec, 2, 1)
    return input.unsqueeze(-1).addmm(mat, vec.unsqueeze(1), beta=beta, alpha=alpha).squeeze(1)


@composite(forms="function method inplace out", autocast_cuda="lower")
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Scalar = 1, alpha: Scalar = 1) -> Tensor:
    """`addmm` with the outer product of two vectors. The three dtypes are promoted."""
    dtype = promote_types(input.dtype, promote_types(vec1.dtype, vec2.dtype))
    product = vec1.to(dtype).outer(vec2.to(dtype))
    addend = input.to(dtype).expand(product.shape)
    for factor in (beta, alpha):
        exact = not (dtype.is_floating_point or dtype.is_complex)
        if (isinstance(factor, bool) and dtype is not boolean) or (exact and not isinstance(factor, int)):
            raise RuntimeError(f"expected a factor of the kind that {dtype} holds, got {factor}")
    if dtype is boolean:
        return (addend & bool(beta)) | (product & bool(alpha))
    beta, alpha = _factor_for(beta, addend), _factor_for(alpha, addend)
    addend = _scaled(addend, beta) if beta else ops.where(addend.new_zeros((), dtype=boolean), addend, 0)
    return addend.add(product, alpha=alpha).contiguous()


@composite(forms="function method out")
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    ndim = max(input.ndim, other.ndim)
    blocks, within = ((1,) * (ndim - each.ndim) + tuple(each.shape) for each in (input, other))
    left = input.reshape([size for block in blocks for size in (block, 1)])
    right = other.reshape([size for each in within for size in (1, each)])
    return (left * right).reshape([block * size for block, size in zip(blocks, within, strict=True)])


@composite(forms="linalg out", refuses_cast=True)
def linalg_cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross products of the vectors of three elements along `dim`. The other dimensions broadcast."""
    _check_one_dtype(input, other)
    dim = wrap_dim(dim, input.ndim)
    if input.ndim != other.ndim or not input.ndim or input.shape[dim] != 3 or other.shape[dim] != 3:
        raise RuntimeError(
            f"expected tensors of one rank with size 3 in dimension {dim}, "
            f"got shapes {list(input.shape)} and {list(other.shape)}"
        )
    a, b = input.unbind(dim), other.unbind(dim)
    return ops.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], dim)


@composite(forms="function method out", refuses_cast=True, autocast_cuda="widest")
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """As `linalg.cross`, but `dim` defaults to the first dimension of size 3."""
    if dim is None:
        if 3 not in input.shape:
            raise RuntimeError(f"expected a dimension of size 3, got shape {list(input.shape)}")
        dim = input.shape.index(3)
    return ops.linalg_cross(input, other, dim=dim)


@composite(forms="function functional", autocast="keep", autocast_cuda="widest")
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each `k`, over rows of the two inputs."""
    _check_one_dtype(weight, input1, input2, weight if bias is None else bias)
    first, second = input1.shape, input2.shape
    if weight.ndim != 3 or first[:-1] != second[:-1] or (*first[-1:], *second[-1:]) != weight.shape[1:]:
        raise RuntimeError(
            "expected inputs (..., A) and (..., B) and a weight (K, A, B), "
            f"got shapes {list(first)}, {list(second)} and {list(weight.shape)}"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise RuntimeError(f"expected a bias of shape {[weight.shape[0]]}, got {list(bias.shape)}")
    halfway = ops.linear(input2, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    out = (halfway @ input1.unsqueeze(-1)).squeeze(-1)
    return out if bias is None else out + bias
