"""The mathematics of weight and spectral normalisation, which come both as parametrizations and as hooks."""

from __future__ import annotations

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter, is_lazy


def lengths(weight: Tensor, dim: int) -> Tensor:
    """The norm of each slice along `dim`, shaped to broadcast. As in PyTorch, -1 stands for the whole tensor."""
    if dim == -1:
        return rushlight.linalg.vector_norm(weight)
    others = list(range(weight.ndim))
    del others[dim]
    return rushlight.linalg.vector_norm(weight, 2, others, keepdim=True) if others else weight.abs()


def with_lengths(wanted: Tensor, direction: Tensor, dim: int) -> Tensor:
    """`direction`, with each slice scaled to its `wanted` norm."""
    return direction * (wanted / lengths(direction, dim))


def output_dim(module: Module) -> int:
    """Which dimension of the module's weight counts its outputs."""
    return 1 if getattr(module, "transposed", False) is True else 0


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """`weight` with a row for each index of `dim`."""
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def random_directions(matrix: Tensor, eps: float) -> list[Tensor]:
    """First guesses for the leading left and right singular vectors."""
    return [F.normalize(matrix.new_empty(size).normal_(), dim=0, eps=eps) for size in matrix.shape]


def power_iteration(matrix: Tensor, first: Tensor, second: Tensor, steps: int, eps: float) -> None:
    """Improve guesses for the left and right singular vectors, in place and in that order."""
    with rushlight.no_grad():
        for _ in range(steps):
            first.copy_(F.normalize(matrix @ second, dim=0, eps=eps))
            second.copy_(F.normalize(matrix.t().conj() @ first, dim=0, eps=eps))


def singular_value(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """The estimate that two singular vectors give. They are copied, since they may change before the backward pass."""
    return left.conj().clone() @ (matrix @ right.clone())


def require_iterations(count: int) -> None:
    """Refuse a number of power iterations that would never improve the estimate."""
    if count < 1:
        raise ValueError(f"n_power_iterations must be positive, got {count}")


class Recomputed:
    """A forward pre-hook that sets the attribute `name` from other tensors of the module."""

    name: str
    dim: int
    suffixes: tuple[str, ...]

    def compute_weight(self, module: Module, final: bool = False) -> Tensor:
        """The value of the attribute."""
        raise NotImplementedError

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self.name, self.compute_weight(module))

    @classmethod
    def find(cls, module: Module, name: str) -> int | None:
        """The key of the hook of this class for `name`, if the module has one."""
        hooks = module._forward_pre_hooks.items()
        return next((key for key, hook in hooks if isinstance(hook, cls) and hook.name == name), None)

    def take_weight(self, module: Module) -> Parameter:
        """Remove the parameter that this hook will stand in for, and return it."""
        if self.find(module, self.name) is not None:
            raise RuntimeError(f"{self.name!r} already has a {type(self).__name__}")
        weight = module._parameters.get(self.name)
        if weight is None or is_lazy(weight):
            raise ValueError(f"{type(module).__name__} has no initialised parameter {self.name!r}")
        weight.size(self.dim)  # refuse a dimension that is out of range before anything changes
        delattr(module, self.name)
        return weight

    @classmethod
    def undo(cls, module: Module, name: str) -> Module:
        """Remove the hook, and leave a parameter with the value that it gave."""
        if (key := cls.find(module, name)) is None:
            raise ValueError(f"{name!r} has no {cls.__name__} in this {type(module).__name__}")
        weight = module._forward_pre_hooks.pop(key).compute_weight(module, final=True)
        for suffix in ("", *cls.suffixes):
            delattr(module, name + suffix)
        module.register_parameter(name, Parameter(weight))
        return module
