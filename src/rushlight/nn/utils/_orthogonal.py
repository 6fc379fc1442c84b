"""Smooth maps from any matrix to one with orthonormal columns, and the way back. A wide matrix is used transposed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module


def _factored(factor: Callable[..., Any], tall: Tensor) -> list[Tensor]:
    precise = tall.detach().to(rushlight.promote_types(tall.dtype, rushlight.float32))
    return [part.to(tall.dtype) for part in factor(precise)]


def orthonormal_columns(tall: Tensor) -> Tensor:
    """The Q of the one QR decomposition whose R has no negative diagonal. From normal draws, all are equally likely."""
    q, r = _factored(rushlight.linalg.qr, tall)
    return rushlight.where(r.diagonal(0, -2, -1).real.unsqueeze(-2) < 0, -q, q)


def _identity(like: Tensor, columns: int) -> Tensor:
    return rushlight.eye(like.shape[-2], columns, dtype=like.dtype, device=like.device)


def _skew(tall: Tensor) -> Tensor:
    lower = F.pad(tall.tril(), (0, tall.shape[-2] - tall.shape[-1]))
    return lower - lower.mH


def _exponential(tall: Tensor) -> Tensor:
    return _skew(tall).matrix_exp()[..., : tall.shape[-1]]


def _cayley(tall: Tensor) -> Tensor:
    identity, half = _identity(tall, tall.shape[-2]), _skew(tall) / 2
    return rushlight.linalg.solve(identity - half, (identity + half)[..., : tall.shape[-1]])


def _householder(tall: Tensor) -> Tensor:
    """The product of a reflection for each column, taken all at once. The diagonal gives the columns' signs."""
    count = tall.shape[-1]
    identity = _identity(tall, count)
    normals = tall.tril(-1) + identity
    overlaps = normals.mT @ normals
    coupling = (overlaps.triu(1) + overlaps.triu()) / 2
    product = identity - normals @ rushlight.linalg.solve(coupling, normals[..., :count, :].mT)
    return rushlight.where(tall.diagonal(0, -2, -1).unsqueeze(-2) < 0, -product, product)


def _reflections(tall: Tensor) -> Tensor:
    """What `_householder` maps to `orthonormal_columns(tall)`."""
    packed, scales = _factored(rushlight.geqrf, tall)
    diagonal = packed.diagonal(0, -2, -1)
    # LAPACK skips a reflection that would only change a sign, and `_householder` never does.
    diagonal.copy_(rushlight.where((diagonal < 0) != (scales == 0), -1, 1))
    return packed


MAPS = {"matrix_exp": _exponential, "cayley": _cayley, "householder": _householder}


class _Orthogonal(Module):
    """With trivialization the buffer `base` holds the last value assigned, and the map gives a turn away from it."""

    def __init__(self, weight: Tensor, orthogonal_map: str, *, use_trivialization: bool = True) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def _turned(self, matrix: Tensor) -> Tensor:
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, X: Tensor) -> Tensor:
        # Autocast would leave the columns orthogonal to only two or three digits.
        with rushlight.autocast("cuda" if X.is_cuda else "cpu", enabled=False):
            columns = MAPS[self.orthogonal_map](self._turned(X))
            return self._turned(self.base @ columns if hasattr(self, "base") else columns)

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"expected shape {list(self.shape)}, got {list(Q.shape)}")
        tall = self._turned(Q)
        if not hasattr(self, "base"):
            if self.orthogonal_map != "householder":
                raise NotImplementedError(f"{self.orthogonal_map} can be assigned to only with use_trivialization=True")
            return self._turned(_reflections(tall)).contiguous()
        rows, columns = tall.shape[-2:]
        filling = rushlight.randn(*tall.shape[:-1], rows - columns, dtype=Q.dtype, device=Q.device)
        self.base = orthonormal_columns(rushlight.cat([tall, filling], -1))
        start = rushlight.zeros_like(Q)
        start.diagonal(0, -2, -1).fill_(-1)  # every map takes this to the identity
        return start
