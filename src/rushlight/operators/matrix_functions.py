"""Functions of square matrices: the inverse, from LAPACK, and the exponential."""

from __future__ import annotations

from rushlight.declare import Tensor, composite, float32, ops, output, primitive, promote_types

# With a norm of at most 1, later terms of the exponential's series are lost in rounding. By bytes in a real.
_SERIES_TERMS = {4: 11, 8: 18}


def _check_square(input: Tensor) -> None:
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise RuntimeError(f"expected square matrices, got shape {list(input.shape)}")
    if not (input.is_floating_point() or input.is_complex()):
        raise RuntimeError(f"expected floating-point or complex numbers, got {input.dtype}")


def _inverse_grad(grad: Tensor, result: Tensor) -> Tensor:
    return -(result.mH @ grad @ result.mH)


@primitive(forms="linalg out", grads={"A": _inverse_grad}, autocast="float32")
def linalg_inv(A: Tensor) -> Tensor:
    """The inverse of each matrix."""
    import numpy

    _check_square(A)
    if A.dtype.itemsize < 4:
        raise RuntimeError(f"an inverse needs single or double precision, got {A.dtype}")
    result = output(A.shape, A.dtype, A).mT  # columns are adjacent, as in PyTorch
    if A.numel() and not A.is_meta:
        try:
            result.numpy()[...] = numpy.linalg.inv(A.numpy(force=True))
        except numpy.linalg.LinAlgError:
            raise RuntimeError("a singular matrix has no inverse") from None
    return result


@composite(forms="function method out", autocast="float32")
def inverse(input: Tensor) -> Tensor:
    """The inverse of each matrix."""
    return ops.linalg_inv(input)


@composite(forms="function method linalg", autocast="keep")
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix: it is halved until the series converges fast, and the sum is squared back."""
    _check_square(input)
    if input.is_meta or not input.numel():
        return input.clone()
    matrix = input.to(promote_types(input.dtype, float32))
    norms = matrix.detach().abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    halvings = norms.log2().ceil().nan_to_num(0, 0, 0).clamp_min(0)
    matrix = matrix * halvings.neg().exp2()
    total = identity = ops.eye(input.shape[-1], dtype=matrix.dtype, device=input.device)
    for order in range(_SERIES_TERMS[norms.dtype.itemsize], 0, -1):
        total = identity + matrix @ total / order
    for done in range(int(halvings.max())):
        unfinished = halvings > done
        factor = ops.where(unfinished, total, 0)  # a finished matrix must not overflow, for its gradient's sake
        total = ops.where(unfinished, factor @ factor, total)
    return total.to(input.dtype)
