"""Pruning: a parameter `name` becomes the product of the parameter `name_orig` and the buffer `name_mask`.

An `amount` is a count if it is an int, and a share if it is a float. Pruning again chooses among what is left.
"""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn.modules.module import Module


class BasePruningMethod(ABC):
    """A way to choose what to prune, and the forward pre-hook that applies the mask.

    `PRUNING_TYPE` says what `compute_mask` sees of a tensor that is already pruned: the remaining elements
    ("unstructured"), the remaining slices along `self.dim` ("structured"), or everything ("global").
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with more zeros where the scores `t` call for them."""

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original: Tensor = getattr(module, f"{self._tensor_name}_orig")
        return original * getattr(module, f"{self._tensor_name}_mask").to(original.dtype)

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prune a parameter with `cls(*args, **kwargs)`, and return the hook."""
        method, tensor = cls(*args, **kwargs), getattr(module, name)
        method._tensor_name = name
        scores = _scores(tensor, importance_scores)
        if (key := _find(module, name)) is None:
            if name not in module._parameters:
                raise TypeError(f"only a parameter can be pruned, and {name!r} is not one")
            mask = method.compute_mask(scores, rushlight.ones_like(tensor))
            delattr(module, name)
            module.register_parameter(f"{name}_orig", tensor)
        else:
            mask = _narrowed(method, scores, getattr(module, f"{name}_mask"))
            earlier = module._forward_pre_hooks.pop(key)
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
        module.register_buffer(f"{name}_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of a tensor that belongs to no module."""
        start = rushlight.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), start)

    def remove(self, module: Module) -> None:
        """Put the pruned values in the original parameter, and give it back its name."""
        name = self._tensor_name
        original = getattr(module, f"{name}_orig")
        original.data = self.apply_mask(module).detach()
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, original)


def _find(module: Module, name: str) -> int | None:
    """The key of the hook that prunes `name`."""
    hooks = module._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, BasePruningMethod) and hook._tensor_name == name), None)


def _scores(tensor: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != tensor.shape:
        raise AssertionError(f"expected importance scores of shape {list(tensor.shape)}, got {list(given.shape)}")
    return (tensor if given is None else given).detach()


def _narrowed(method: Any, scores: Tensor, mask: Tensor) -> Tensor:
    """`mask` after `method` has pruned among what it leaves."""
    left: Any
    match method.PRUNING_TYPE:
        case "unstructured":
            left = mask == 1
        case "structured":
            alive = _slices(mask, method.dim).any(1).bool()
            left = (*[slice(None)] * (method.dim % mask.ndim), alive)
        case "global":
            left = ...
        case other:
            raise ValueError(f"PRUNING_TYPE must be 'unstructured', 'structured' or 'global', got {other!r}")
    mask = mask.to(scores.dtype, copy=True)
    mask[left] = method.compute_mask(scores[left], mask[left]).to(mask.dtype)
    return mask


def _slices(tensor: Tensor, dim: int) -> Tensor:
    if tensor.ndim < 2:
        raise ValueError(f"structured pruning needs two dimensions or more, got shape {list(tensor.shape)}")
    return tensor.movedim(dim, 0).flatten(1)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Make `method` the latest."""
        if vars(self).setdefault("_tensor_name", method._tensor_name) != method._tensor_name:
            raise ValueError(f"expected a method for {self._tensor_name!r}, got one for {method._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Any:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> BasePruningMethod:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _narrowed(self[-1], t, default_mask)


class _ByAmount(BasePruningMethod):
    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"amount must be an int or a float, got {type(amount).__name__}")
        if amount < 0 or not (isinstance(amount, numbers.Integral) or amount <= 1):
            raise ValueError(f"amount must be a count, or a share from 0 to 1, got {amount}")
        self.amount: float = amount

    def _count(self, available: int) -> int:
        count = int(self.amount) if isinstance(self.amount, numbers.Integral) else round(self.amount * available)
        if count > available:
            raise ValueError(f"cannot prune {count} when there are {available}")
        return count


def _without_lowest(mask: Tensor, scores: Tensor, count: int, dim: int | None = None) -> Tensor:
    """`mask` with zeros for the `count` elements, or slices along `dim`, that have the lowest scores."""
    lowest = scores.flatten().topk(count, largest=False).indices
    return mask.flatten().index_fill(0, lowest, 0).view(mask.shape) if dim is None else mask.index_fill(dim, lowest, 0)


class RandomUnstructured(_ByAmount):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        count = self._count(t.numel())
        return _without_lowest(default_mask, -rushlight.rand_like(t), count) if count else default_mask


class L1Unstructured(_ByAmount):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without_lowest(default_mask, t.abs(), self._count(t.numel()))


class RandomStructured(_ByAmount):
    """Prunes slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        available = len(_slices(t, self.dim))
        if not (count := self._count(available)):
            return default_mask
        return _without_lowest(default_mask, rushlight.rand(available).to(t.device), count, self.dim)


class LnStructured(_ByAmount):
    """Prunes the slices along `dim` that have the least `n`-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        norms = _slices(t, self.dim).norm(self.n, 1)
        return _without_lowest(default_mask, norms, self._count(len(norms)), self.dim)


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != t.shape:
            raise AssertionError(f"expected a mask of shape {list(t.shape)}, got {list(self.mask.shape)}")
        return default_mask * self.mask.to(default_mask.dtype)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


def identity(module: Module, name: str) -> Module:
    """Give a parameter a mask of ones, so that the module can load a pruned checkpoint."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: Module, name: str, amount: float) -> Module:
    """Prune elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: Module, name: str, amount: float, importance_scores: Tensor | None = None) -> Module:
    """Prune the elements whose values, or else scores, have the least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: Module, name: str, amount: float, dim: int) -> Module:
    """Prune slices along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: Module, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> Module:
    """Prune the slices along `dim` whose values, or else scores, have the least `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: Module, name: str, mask: Tensor) -> Module:
    """Prune where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune with `pruning_method(**kwargs)` among the elements of all the (module, name) pairs together."""
    method, places = pruning_method(**kwargs), list(parameters)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"expected an unstructured method, got a {method.PRUNING_TYPE} one")
    scores = [_scores(getattr(module, name), (importance_scores or {}).get((module, name))) for module, name in places]
    masks = [
        getattr(module, f"{name}_mask", rushlight.ones_like(like))
        for (module, name), like in zip(places, scores, strict=True)
    ]
    joined = _narrowed(method, *(rushlight.cat([part.flatten() for part in parts]) for parts in (scores, masks)))
    for (module, name), like, mask in zip(places, scores, joined.split([s.numel() for s in scores]), strict=True):
        custom_from_mask(module, name, mask.view(like.shape))


def remove(module: Module, name: str) -> Module:
    """Make the pruning of `name` permanent, leaving an ordinary parameter."""
    if (key := _find(module, name)) is None:
        raise ValueError(f"{name!r} is not pruned in this {type(module).__name__}")
    module._forward_pre_hooks.pop(key).remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Whether anything in the module's tree is pruned."""
    hooks = (hook for part in module.modules() for hook in part._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
