"""Eigenvalues and eigenvectors, from LAPACK."""

from __future__ import annotations

from typing import Literal

from rushlight.declare import Tensor, composite, ops, primitive
from rushlight.operators._lapack import check_square, identity, on_host, quotient


def _mixing(turn: Tensor, values: Tensor) -> Tensor:
    """How far each vector turns towards each other one: the nearer their values, the farther."""
    diagonal = identity(values, values.shape[-1])
    return quotient(turn * (1 - diagonal), values.unsqueeze(-2) - values.unsqueeze(-1) + diagonal)


def _hermitian_eigenpairs_grad(grad: Tensor, grad_vectors: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    """The derivative of a loss that ignores the vectors' phases."""
    turn = vectors.mH @ grad_vectors
    return vectors @ (_mixing((turn - turn.mH) / 2, values) + ops.diag_embed(grad)) @ vectors.mH


@primitive(forms="", returns=("values", "vectors"), grads={"input": _hermitian_eigenpairs_grad})
def hermitian_eigenpairs(input: Tensor, triangle: str) -> tuple[Tensor, Tensor]:
    """Rising values and orthonormal vectors, from the triangle "L" or "U"."""
    results = (input.shape[-1:], input.dtype.to_real()), (input.shape[-2:], input.dtype)
    return on_host(lambda numpy, matrices: numpy.linalg.eigh(matrices, triangle), [input], *results)


def _hermitian_eigenvalues_grad(grad: Tensor, input: Tensor, triangle: str) -> Tensor:
    vectors = hermitian_eigenpairs(input, triangle)[1]
    return (vectors * grad.unsqueeze(-2)) @ vectors.mH


@primitive(forms="", grads={"input": _hermitian_eigenvalues_grad})
def hermitian_eigenvalues(input: Tensor, triangle: str) -> Tensor:
    """The values alone, which is much less work."""
    result = input.shape[-1:], input.dtype.to_real()
    return on_host(lambda numpy, matrices: numpy.linalg.eigvalsh(matrices, triangle), [input], result)


@composite(forms="linalg out", returns=("eigenvalues", "eigenvectors"), autocast="float32", aten_out=".eigvals")
def linalg_eigh(input: Tensor, UPLO: Literal["L", "U", "l", "u"] = "L") -> tuple[Tensor, Tensor]:
    """The rising eigenvalues, and the eigenvectors as columns, of Hermitian matrices, of which one triangle is read."""
    check_square(input)
    return hermitian_eigenpairs(input, UPLO)


@composite(forms="linalg out", autocast="float32")
def linalg_eigvalsh(input: Tensor, UPLO: Literal["L", "U", "l", "u"] = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    check_square(input)
    return hermitian_eigenvalues(input, UPLO)


def _eigenpairs_grad(grad: Tensor, grad_vectors: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    """The vectors keep their unit length, so the part of their gradient that would stretch them is dropped."""
    stretch = (vectors.conj() * grad_vectors).real.sum(-2, True)
    turn = vectors.mH @ (grad_vectors - vectors * stretch)
    return ops.elimination(vectors.mH, (_mixing(turn, values.conj()) + ops.diag_embed(grad)) @ vectors.mH)[0]


@primitive(forms="", returns=("values", "vectors"), grads={"input": _eigenpairs_grad})
def eigenpairs(input: Tensor) -> tuple[Tensor, Tensor]:
    """Complex values in no order, and vectors of unit length."""
    results = (input.shape[-1:], input.dtype.to_complex()), (input.shape[-2:], input.dtype.to_complex())
    return on_host(lambda numpy, matrices: numpy.linalg.eig(matrices), [input], *results)


@composite(forms="linalg out", returns=("eigenvalues", "eigenvectors"), autocast="float32")
def linalg_eig(input: Tensor) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues, and the eigenvectors as columns, of any square matrices."""
    check_square(input)
    return eigenpairs(input)


@composite(forms="linalg out", autocast="float32")
def linalg_eigvals(input: Tensor) -> Tensor:
    """The eigenvalues of `eig`."""
    check_square(input)
    return eigenpairs(input)[0]
