"""Ready-made parametrizations."""

from __future__ import annotations

from functools import partial
from typing import Any

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import _norms, _orthogonal
from rushlight.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

_WARM_UP_ITERATIONS = 15


def _weight_of(module: Module, name: str) -> Tensor:
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}")
    return weight


def orthogonal(
    module: Module, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> Module:
    """Keep the rows or columns of a weight, whichever are fewer, orthonormal.

    The map is "matrix_exp", "cayley" or "householder": by default the first for square or complex weights, and else the
    last. Trivialization keeps a square buffer, so that training starts where the map distorts least.
    """
    weight = _weight_of(module, name)
    if weight.ndim < 2:
        raise ValueError(f"expected a matrix or a batch of them, got shape {list(weight.shape)}")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.shape[-2] == weight.shape[-1] or weight.is_complex() else "householder"
    if orthogonal_map not in _orthogonal.MAPS:
        raise ValueError(f"orthogonal_map must be one of {list(_orthogonal.MAPS)}, got {orthogonal_map!r}")
    if orthogonal_map == "householder" and weight.is_complex():
        raise ValueError("the householder map needs a real weight; use matrix_exp or cayley")
    step = _orthogonal._Orthogonal(weight, orthogonal_map, use_trivialization=use_trivialization)
    return register_parametrization(module, name, step, unsafe=True)


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _norms.with_lengths(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _norms.lengths(weight, self.dim), weight


def _rename_hook_keys(name: str, state_dict: dict[str, Any], prefix: str, *reports: Any) -> None:
    """Accept a checkpoint of the weight normalisation that works by a hook."""
    keys = [f"{prefix}{name}_{letter}" for letter in "gv"]
    if all(key in state_dict for key in keys):
        for number, key in enumerate(keys):
            state_dict[f"{prefix}parametrizations.{name}.original{number}"] = state_dict.pop(key)


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Train the length of each slice of a weight along `dim` apart from its direction; `None` takes it whole."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(partial(_rename_hook_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        _norms.require_iterations(n_power_iterations)
        matrix = _norms.as_matrix(weight, dim)
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim % weight.ndim, eps
        if weight.ndim > 1:
            for name, guess in zip(("_u", "_v"), _norms.random_directions(matrix, eps), strict=True):
                self.register_buffer(name, guess)
            _norms.power_iteration(matrix, self._u, self._v, _WARM_UP_ITERATIONS, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        matrix = _norms.as_matrix(weight, self.dim)
        if self.training:
            _norms.power_iteration(matrix, self._u, self._v, self.n_power_iterations, self.eps)
        return weight / _norms.singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Module:
    """Divide a weight by its largest singular value, estimated a little better at each read in training."""
    dim = _norms.output_dim(module) if dim is None else dim
    return register_parametrization(module, name, _SpectralNorm(_weight_of(module, name), n_power_iterations, dim, eps))
