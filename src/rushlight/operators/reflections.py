"""The QR decomposition, and the Householder reflections that it is made of."""

from __future__ import annotations

from typing import Any, Literal

from rushlight.declare import Tensor, composite, ops, primitive
from rushlight.operators._lapack import check_matrices, identity, no_derivative, on_host


def _qr_grad(grad: Tensor, grad_triangle: Tensor, basis: Tensor, triangle: Tensor) -> Tensor:
    """For independent leading columns. Those beyond them, in a wide matrix, are `basis @ triangle` and no more."""
    count = basis.shape[-1]
    if count > triangle.shape[-1]:
        raise RuntimeError("the complete QR decomposition of a tall matrix has no derivative; use mode='reduced'")
    square, beyond = triangle[..., :count], grad_triangle[..., count:]
    if beyond.shape[-1]:
        grad = grad + basis @ (triangle[..., count:] @ beyond.mH)
    pull = grad_triangle[..., :count] @ square.mH - basis.mH @ grad
    half = (pull.triu() + pull.triu(1)) / 2
    leading = ops.substitution(square, (grad + basis @ (half + half.mH)).mH, True, False).mH
    return ops.cat([leading, basis @ beyond], -1)


@primitive(forms="", returns=("basis", "triangle"), grads={"input": _qr_grad})
def qr_factors(input: Tensor, complete: bool) -> tuple[Tensor, Tensor]:
    """Orthonormal columns, as many as the shorter side has or else a `complete` basis, and the triangle."""
    rows, columns = input.shape[-2:]
    count, mode = (rows, "complete") if complete else (min(rows, columns), "reduced")
    results = ((rows, count), input.dtype), ((count, columns), input.dtype)
    return on_host(lambda numpy, matrices: numpy.linalg.qr(matrices, mode), [input], *results)


@composite(forms="linalg out", returns=("Q", "R"), autocast="float32")
def linalg_qr(A: Tensor, mode: Literal["reduced", "complete", "r"] = "reduced") -> tuple[Tensor, Tensor]:
    """Orthonormal columns and an upper triangle whose product is `A`. `Q` is square if "complete", and empty if "r"."""
    check_matrices(A)
    basis, triangle = qr_factors(A, mode == "complete")
    return A.new_empty(0) if mode == "r" else basis, triangle


@composite(forms="function method out", returns=("Q", "R"), autocast="float32", aten_out=".Q")
def qr(input: Tensor, some: bool = True) -> tuple[Tensor, Tensor]:
    """The older `linalg.qr`."""
    return linalg_qr(input, "reduced" if some else "complete")


def _reflect_each(numpy: Any, matrices: Any) -> tuple[Any, Any]:
    packed, scales = numpy.linalg.qr(matrices, "raw")
    return packed.swapaxes(-2, -1), scales


@primitive(forms="", returns=("packed", "scales"), grads={"input": no_derivative})
def qr_reflections(input: Tensor) -> tuple[Tensor, Tensor]:
    """The decomposition as LAPACK leaves it."""
    return on_host(_reflect_each, [input], (input.shape[-2:], input.dtype), ((min(input.shape[-2:]),), input.dtype))


@composite(forms="function method out", returns=("a", "tau"), autocast="float32", aten_out=".a")
def geqrf(input: Tensor) -> tuple[Tensor, Tensor]:
    """`R` of the QR decomposition, with the normals of the reflections that make `Q` below it, and their scales."""
    check_matrices(input)
    return qr_reflections(input)


def _check_reflections(packed: Tensor, scales: Tensor) -> None:
    check_matrices(packed)
    fits = scales.ndim == packed.ndim - 1 and scales.shape[:-1] == packed.shape[:-2]
    if not fits or scales.shape[-1] > min(packed.shape[-2:]) or scales.dtype is not packed.dtype:
        raise RuntimeError(
            f"expected at most one {packed.dtype} scale for each reflection in shape {list(packed.shape)}, "
            f"got {scales.dtype} of shape {list(scales.shape)}"
        )


def _reflected(packed: Tensor, scales: Tensor, matrix: Tensor, adjoint: bool) -> Tensor:
    """`Q @ matrix`. All the reflections together are `1 - normals @ triangle @ normals.mH`: the compact WY form."""
    count = scales.shape[-1]
    normals = packed[..., :count].tril(-1) + identity(packed, packed.shape[-2], count)
    triangle = ops.substitution(scales.unsqueeze(-1) * (normals.mH @ normals), ops.diag_embed(scales), True, True)
    return matrix - normals @ ((triangle.mH if adjoint else triangle) @ (normals.mH @ matrix))


@composite(forms="linalg out", autocast="float32")
def linalg_householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first columns of the product of the reflections that `geqrf` gives."""
    _check_reflections(input, tau)
    if input.shape[-2] < input.shape[-1]:
        raise RuntimeError(f"expected at least as many rows as columns, got shape {list(input.shape)}")
    return _reflected(input, tau, identity(input, *input.shape[-2:]), False)


@composite(forms="function method out", autocast="float32")
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """The older name of `linalg.householder_product`."""
    return linalg_householder_product(input, input2)


@composite(forms="function method out", autocast="float32")
def ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """`Q @ input3`, or `input3 @ Q`, for the `Q` of the results of `geqrf`; with `transpose`, for `Q.mH`."""
    _check_reflections(input, input2)
    fits = input3.ndim == input.ndim and input3.shape[:-2] == input.shape[:-2] and input3.dtype is input.dtype
    if not fits or input3.shape[-2 if left else -1] != input.shape[-2]:
        raise RuntimeError(
            f"expected matrices that fit {input.dtype} reflections of shape {list(input.shape)}, "
            f"got {input3.dtype} of shape {list(input3.shape)}"
        )
    if left:
        return _reflected(input, input2, input3, transpose)
    return _reflected(input, input2, input3.mH, not transpose).mH.resolve_conj().contiguous()
