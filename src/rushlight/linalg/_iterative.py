"""A few singular values or eigenvalues of a large matrix, dense or sparse, from nothing but its products."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import rushlight
from rushlight import Tensor, linalg
from rushlight._core import is_differentiated


def _adjoint(matrix: Tensor) -> Tensor:
    return matrix.transpose(-2, -1).conj() if matrix.is_complex() else matrix.transpose(-2, -1)


def _sketched_svd(A: Tensor, M: Tensor | None, q: int, niter: int) -> tuple[Tensor, Tensor, Tensor]:
    """Algorithms 4.4 and 5.1 of Halko, Martinsson and Tropp (2011), for a tall `A - M`, which is never formed."""

    def forth(block: Tensor) -> Tensor:
        return A @ block if M is None else A @ block - M @ block

    def back(block: Tensor) -> Tensor:
        return _adjoint(A) @ block if M is None else _adjoint(A) @ block - M.mH @ block

    basis = linalg.qr(forth(rushlight.randn(A.shape[-1], q, dtype=A.dtype, device=A.device))).Q
    for _ in range(niter):
        basis = linalg.qr(forth(linalg.qr(back(basis)).Q)).Q
    left, values, right = back(basis).mH.svd()
    return basis @ left, values, right


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`U`, `S` and `V` of about the `q` largest singular values of `A - M`, by random projection.

    Each of `niter` rounds sharpens them, at the cost of two more products.
    """
    if A.ndim < 2:
        raise RuntimeError(f"svd_lowrank(): expected a matrix or a batch of them, got shape {list(A.shape)}")
    q, niter = 6 if q is None else q, 2 if niter is None else niter
    M = None if M is None else M.broadcast_to(A.shape)
    if A.shape[-2] >= A.shape[-1]:
        return _sketched_svd(A, M, q, niter)
    right, values, left = _sketched_svd(_adjoint(A), None if M is None else M.mH, q, niter)
    return left, values, right


def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean if `center`. `V` has the principal directions."""
    rows, columns = A.shape[-2:]
    q = min(6, rows, columns) if q is None else q
    if not 0 <= q <= min(rows, columns) or niter < 0:
        raise ValueError(f"pca_lowrank(): expected q from 0 to {min(rows, columns)} and niter >= 0, got {q}, {niter}")
    if not center:
        return svd_lowrank(A, q, niter)
    if A.layout is rushlight.strided:
        return svd_lowrank(A - A.mean(-2, keepdim=True), q, niter)
    totals = A.transpose(-2, -1) @ rushlight.ones(rows, 1, dtype=A.dtype, device=A.device)
    return svd_lowrank(A, q, niter, totals.mT / rows)


def _eigh_against(matrix: Tensor, metric: Tensor | None, count: int, largest: bool) -> tuple[Tensor, Tensor]:
    """The `count` outermost solutions of `matrix @ x == value * metric @ x`, directly."""
    if metric is None:
        values, vectors = linalg.eigh(matrix)
    else:
        factor = linalg.cholesky(metric)
        halfway = linalg.solve_triangular(factor, matrix, upper=False)
        values, vectors = linalg.eigh(linalg.solve_triangular(factor, halfway.mT, upper=False))
        vectors = linalg.solve_triangular(factor.mT, vectors, upper=True)
    if largest:
        values, vectors = values.flip(-1), vectors.flip(-1)
    return values[..., :count], vectors[..., :count]


def _times(matrix: Tensor | None, block: Tensor) -> Tensor:
    return block if matrix is None else matrix @ block


def _iterate(
    A: Tensor,
    B: Tensor | None,
    iK: Tensor | None,
    X: Tensor,
    k: int,
    niter: int,
    tol: float,
    largest: bool,
    tracker: Callable[[Any], None] | None,
) -> tuple[Tensor, Tensor]:
    """Knyazev's method for one matrix: the best vectors among the last ones, their residuals and the last step."""
    width = X.shape[-1]
    norm_a, norm_b = (_times(matrix, X).norm() / X.norm() for matrix in (A, B))
    state = SimpleNamespace(A=A, B=B, iK=iK, iparams={"k": k, "n": width, "niter": niter}, fparams={"tol": tol})
    state.ivars, state.tvars, state.bvars = {"istep": 0}, {}, {}
    search = X
    while True:
        basis = linalg.qr(search).Q
        pushed, weighed = A @ basis, _times(B, basis)
        values, mix = _eigh_against(basis.mT @ pushed, None if B is None else basis.mT @ weighed, width, largest)
        X, residuals = basis @ mix, pushed @ mix - weighed @ mix * values
        errors = residuals.norm(dim=0) / (X.norm(dim=0) * (norm_a + values.abs() * norm_b))
        converged = int((~(errors >= tol)).cumprod(0).sum())
        state.ivars.update(istep=state.ivars["istep"] + 1, converged_count=converged)
        if tracker is not None:
            state.E, state.X, state.R, state.tvars["rerr"] = values, X, residuals, errors
            tracker(state)
        if converged >= k or state.ivars["istep"] == niter or state.bvars.get("force_stop"):
            return values[:k], X[:, :k]
        step = [basis[:, width:] @ mix[width:]] if basis.shape[1] > width else []
        search = rushlight.cat([X, _times(iK, residuals), *step], 1)


def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: Callable[[Any], None] | None = None,
    ortho_iparams: None = None,
    ortho_fparams: None = None,
    ortho_bparams: None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest, or smallest, solutions of `A @ x == value * B @ x`, for symmetric `A` and positive-definite `B`.

    It improves `n` vectors, from `X` or at random, until their relative residuals are below `tol`, for at most `niter`
    steps (-1 for no limit). `iK` is a preconditioner, and `tracker` gets the state after each step. Both methods
    orthogonalise by QR, which has no settings. Gradients are those of the exact solution, and cost a dense `eigh`.
    """
    if ortho_iparams or ortho_fparams or ortho_bparams:
        raise NotImplementedError("lobpcg(): it orthogonalises by QR, which takes none of the ortho parameters")
    if method not in (None, "ortho", "basic"):
        raise ValueError(f"lobpcg(): expected the method 'ortho' or 'basic', got {method!r}")
    if A.ndim < 2 or A.shape[-1] != A.shape[-2] or not A.is_floating_point() or (B is not None and B.shape != A.shape):
        raise ValueError(f"lobpcg(): expected real square matrices of one shape, got {A.dtype} {list(A.shape)} as A")
    k = (1 if X is None else X.shape[-1]) if k is None else k
    width, size = (k if n is None else n) if X is None else X.shape[-1], A.shape[-1]
    if not 1 <= k <= width <= size / 3:
        raise ValueError(f"lobpcg(): expected 1 <= k <= n <= a third of the {size} rows, got k={k} and n={width}")
    largest, niter = largest is None or largest, 1000 if niter is None else niter
    tol = rushlight.finfo(A.dtype).eps ** 0.5 if tol is None else tol
    batch = A.shape[:-2]

    def member(matrix: Tensor | None, position: int) -> Any:
        if matrix is None:
            return None
        return matrix.detach() if matrix.ndim == 2 else matrix.detach().flatten(0, -3)[position]

    values, vectors = (rushlight.empty(*batch, *end, dtype=A.dtype, device=A.device) for end in ((k,), (size, k)))
    for position in range(batch.numel()):
        start = values.new_empty(size, width).normal_() if X is None else member(X, position)
        values.view(-1, k)[position], vectors.view(-1, size, k)[position] = _iterate(
            member(A, position), member(B, position), member(iK, position), start, k, niter, tol, largest, tracker
        )
    matrices = [matrix for matrix in (A, B) if matrix is not None]
    if not any(map(is_differentiated, matrices)):
        return values, vectors
    if any(matrix.layout is not rushlight.strided for matrix in matrices):
        raise ValueError("lobpcg(): gradients need dense matrices; detach the sparse ones")
    exact_values, exact_vectors = _eigh_against((A + A.mT) / 2, B, k, largest)
    exact_vectors = exact_vectors * (exact_vectors.detach() * _times(B, vectors).detach()).sum(-2, True).sign()
    return values + (exact_values - exact_values.detach()), vectors + (exact_vectors - exact_vectors.detach())
