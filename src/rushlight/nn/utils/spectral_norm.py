"""Spectral normalisation as a hook, with the keys that older checkpoints have. See also `parametrizations`."""

from __future__ import annotations

from typing import Any

from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import _norms

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]


class SpectralNorm(_norms.Recomputed):
    """Computes a weight from `name_orig` and the estimates `name_u` and `name_v` of its leading singular vectors."""

    suffixes = ("_orig", "_u", "_v")

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        _norms.require_iterations(n_power_iterations)
        self.name, self.n_power_iterations, self.dim, self.eps = name, n_power_iterations, dim, eps

    def compute_weight(self, module: Module, final: bool = False) -> Tensor:
        weight, left, right = (getattr(module, self.name + suffix) for suffix in self.suffixes)
        matrix = _norms.as_matrix(weight, self.dim)
        if module.training and not final:
            _norms.power_iteration(matrix.t().conj(), right, left, self.n_power_iterations, self.eps)
        return weight / _norms.singular_value(matrix, left, right)


class SpectralNormStateDictHook:
    """Records which form of the state this is. Without that PyTorch looks for the keys of a much older one."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Module, state_dict: object, prefix: str, local_metadata: dict[str, Any]) -> None:
        local_metadata.setdefault("spectral_norm", {})[f"{self.fn.name}.version"] = 1


class SpectralNormLoadStateDictPreHook:
    """Lets modules that PyTorch pickled be loaded. There it converts state from before PyTorch 1.0, which we refuse."""

    fn: SpectralNorm

    def __call__(self, state_dict: dict[str, Any], prefix: str, *reports: Any) -> None:
        key = prefix + self.fn.name
        if f"{key}_u" in state_dict and f"{key}_v" not in state_dict:
            raise RuntimeError(f"{key} was saved before PyTorch 1.0; load it and save it again in PyTorch")


def spectral_norm(
    module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> Module:
    """Divide a weight by its largest singular value, estimated a little better at each call in training."""
    hook = SpectralNorm(name, n_power_iterations, _norms.output_dim(module) if dim is None else dim, eps)
    weight = hook.take_weight(module)
    module.register_parameter(f"{name}_orig", weight)
    for letter, guess in zip("uv", _norms.random_directions(_norms.as_matrix(weight, hook.dim), eps), strict=True):
        module.register_buffer(f"{name}_{letter}", guess)
    setattr(module, name, weight.detach())  # so that initialisers still reach it
    module.register_forward_pre_hook(hook)
    module.register_state_dict_post_hook(SpectralNormStateDictHook(hook))
    return module


def remove_spectral_norm(module: Module, name: str = "weight") -> Module:
    """Go back to a plain weight, keeping its normalised value."""
    SpectralNorm.undo(module, name)
    for key, hook in list(module._state_dict_hooks.items()):
        if isinstance(hook, SpectralNormStateDictHook) and hook.fn.name == name:
            del module._state_dict_hooks[key]
    return module
