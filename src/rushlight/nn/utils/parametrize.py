"""Parameters that are computed from others each time they are read.

A parametrized module gets a class of its own, derived from the one it had, with a property for each such tensor. The
tensors that are trained instead lie in `module.parametrizations[name]`.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

import rushlight
from rushlight import Tensor
from rushlight.nn.modules.container import ModuleDict, ModuleList
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

_cache: ContextVar[dict[Module, Tensor] | None] = ContextVar("cache", default=None)


@contextmanager
def cached() -> Iterator[None]:
    """Within this block, compute each parametrized tensor only once."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


def _inverse(step: Module, value: Any) -> Any:
    """What `step` would turn into `value`, or `value` itself if the step cannot say."""
    try:
        with rushlight.no_grad():
            return step.right_inverse(value) if hasattr(step, "right_inverse") else value
    except NotImplementedError:
        return value


def _require_alike(found: object, model: Tensor, what: str, same_shape: bool = True) -> None:
    if not isinstance(found, Tensor):
        raise ValueError(f"{what} must be a tensor, got {type(found).__name__}")
    if found.dtype != model.dtype or (same_shape and found.shape != model.shape):
        wanted, got = (f"{tensor.dtype} of shape {list(tensor.shape)}" for tensor in (model, found))
        raise ValueError(f"{what} must be {wanted}, got {got}")


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _overwrite(tensor: Tensor, value: Tensor) -> None:
    """Give `tensor` the contents of `value`, so that optimizers which hold it stay valid."""
    with rushlight.no_grad():
        tensor.set_(value)


class ParametrizationList(ModuleList):
    """The steps that compute one tensor, and what they start from: `original`, or `original0`, `original1`, ..."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if len(modules) == 0:
            raise ValueError("a parametrization needs at least one module")
        super().__init__(modules)
        model, start = original.detach(), original
        for step in reversed(modules):
            start = _inverse(step, start)
        parts = [start] if isinstance(start, Tensor) else start
        if not isinstance(parts, Sequence) or not all(isinstance(part, Tensor) for part in parts):
            raise ValueError(f"right_inverse must return a tensor or a sequence of them, got {start!r}")
        self.unsafe, self.is_tensor, self.ntensors = unsafe, isinstance(start, Tensor), len(parts)
        if self.is_tensor:
            _require_alike(start, model, "the result of right_inverse", same_shape=False)
        if not unsafe:
            value = self._compute(parts)
            _require_alike(value, model, "without unsafe=True, the result of a parametrization")
        if self.is_tensor:
            _overwrite(original, start)
            parts = [original]
        elif isinstance(original, Parameter):
            parts = [Parameter(part, original.requires_grad) for part in parts]
        for name, part in zip(self._names(), parts, strict=True):
            _register(self, name, part)

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def _originals(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._names()]

    def _compute(self, values: Sequence[Tensor]) -> Tensor:
        for step in self:
            values = (step(*values),)
        return values[0]

    def forward(self) -> Tensor:
        return self._compute(self._originals())

    def right_inverse(self, value: Any) -> None:
        """Change the originals so that they give `value`."""
        for step in list(self)[::-1]:
            if not hasattr(step, "right_inverse"):
                raise RuntimeError(f"{type(step).__name__} has no right_inverse, so its result cannot be assigned to")
            with rushlight.no_grad():
                value = step.right_inverse(value)
        parts = [value] if self.is_tensor else value
        if not isinstance(parts, Sequence) or len(parts) != self.ntensors:
            raise ValueError(f"right_inverse must return {self.ntensors} tensors, got {value!r}")
        pairs = list(zip(self._originals(), parts, strict=True))
        for original, part in pairs:
            _require_alike(part, original, "the result of right_inverse", same_shape=False)
        for original, part in pairs:
            _overwrite(original, part)


def _computed_attribute(name: str) -> property:
    def read(module: Module) -> Tensor:
        steps, cache = module.parametrizations[name], _cache.get()
        if cache is None:
            return steps()
        if steps not in cache:
            cache[steps] = steps()
        return cache[steps]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _give_own_class(module: Module, base: type[Module], names: Sequence[str]) -> None:
    """Make `module` the only instance of a new subclass of `base`, in which `names` are computed."""

    def refuse(self: Module, protocol: object) -> NoReturn:
        raise RuntimeError("a parametrized module cannot be pickled; save its state_dict() instead")

    def deepcopy(self: Module, memo: dict[int, Any]) -> Module:
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    body: dict[str, Any] = {name: _computed_attribute(name) for name in names}
    body |= {"__reduce_ex__": refuse, "__deepcopy__": getattr(base, "__deepcopy__", deepcopy), "__module__": __name__}
    # The class is never edited afterwards, because deep copies share it.
    module.__class__ = type(f"Parametrized{base.__name__}", (base,), body) if names else base


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the tensor of that name, or else any tensor of the module, is computed."""
    table = getattr(module, "parametrizations", None)
    return isinstance(table, ModuleDict) and (len(table) > 0 if tensor_name is None else tensor_name in table)


def type_before_parametrizations(module: Module) -> type[Module]:
    """The class that the module had at first."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Module:
    """From now on, pass the parameter or buffer `tensor_name` through `parametrization` whenever it is read.

    If that has a `right_inverse`, the tensor can be assigned to, and starts with the value it has now. Unless `unsafe`,
    the dtype and the shape must stay the same.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            value = getattr(module, tensor_name)
            _require_alike(parametrization(value), value, "without unsafe=True, the result of a parametrization")
            _require_alike(_inverse(parametrization, value), value, "the result of right_inverse")
        module.parametrizations[tensor_name].append(parametrization).unsafe |= unsafe
        return module
    original = (module._parameters | module._buffers).get(tensor_name)
    if original is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    steps, base = ParametrizationList([parametrization], original, unsafe), type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = steps
    _give_own_class(module, base, list(module.parametrizations))
    return module


def remove_parametrizations(module: Module, tensor_name: str, leave_parametrized: bool = True) -> Module:
    """Make `tensor_name` an ordinary tensor again, with its present value or else with that of its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} is not parametrized in this {type(module).__name__}")
    steps, base = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if steps.is_tensor:
        tensor = steps.original
        if leave_parametrized:
            _overwrite(tensor, steps().detach())
    elif leave_parametrized:
        first, tensor = steps.original0, steps().detach()
        tensor = Parameter(tensor, first.requires_grad) if isinstance(first, Parameter) else tensor
    else:
        raise ValueError(f"{tensor_name!r} is computed from several tensors, so there is no original to return to")
    del module.parametrizations[tensor_name]
    _give_own_class(module, base, list(module.parametrizations))
    if not is_parametrized(module):
        del module.parametrizations
    _register(module, tensor_name, tensor)
    return module


def transfer_parametrizations_and_params(
    from_module: Module, to_module: Module, tensor_name: str | None = None
) -> Module:
    """Make `to_module` share the steps and the originals of one parametrized tensor, or of all."""
    if is_parametrized(from_module):
        for name in list(from_module.parametrizations) if tensor_name is None else [tensor_name]:
            source = from_module.parametrizations[name]
            if not hasattr(to_module, name):
                to_module.register_parameter(name, Parameter(source()))
            for step in source:
                register_parametrization(to_module, name, step, unsafe=source.unsafe)
            for original in source._names():
                setattr(to_module.parametrizations[name], original, getattr(source, original))
    return to_module
