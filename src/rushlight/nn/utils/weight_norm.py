"""Weight normalisation as a hook, with the keys that older checkpoints have. See also `parametrizations`."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter
from rushlight.nn.utils._norms import Recomputed, lengths, with_lengths

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]


class WeightNorm(Recomputed):
    """Computes a weight from its lengths, `name_g`, and its direction, `name_v`."""

    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module, final: bool = False) -> Tensor:
        return with_lengths(getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v"), self.dim)


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Module:
    """Train the length of each slice of a weight along `dim` apart from its direction; `None` takes it whole."""
    hook = WeightNorm(name, dim)
    weight = hook.take_weight(module).detach()
    module.register_parameter(f"{name}_g", Parameter(lengths(weight, hook.dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    module.register_forward_pre_hook(hook)
    hook(module, ())
    return module


def remove_weight_norm(module: Module, name: str = "weight") -> Module:
    """Go back to a plain weight, keeping its value."""
    return WeightNorm.undo(module, name)
