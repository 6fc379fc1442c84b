"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, Self

import rushlight
from rushlight import Tensor
from rushlight.interception.function_modes import disabled_torch_function
from rushlight.tensors.subclasses import layers_of_class

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


class _Marked(type):
    """Lets a tensor of another class count as an instance, if it carries the attribute that `_mark` names."""

    def __instancecheck__(cls, instance: object) -> bool:
        if type.__instancecheck__(cls, instance):
            return True
        mark = cls.__dict__.get("_mark")
        return mark is not None and isinstance(instance, Tensor) and getattr(instance, mark, False)


class Parameter(Tensor, metaclass=_Marked):
    """A tensor that is trained. It shares the memory of `data`, but not its history."""

    _mark = "_is_param"
    __torch_function__ = staticmethod(disabled_torch_function)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = rushlight.empty(0)
        elif not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a tensor, got {type(data).__name__}")
        if cls is not Parameter or not layers_of_class(type(data)):
            return Tensor._make_subclass(cls, data, requires_grad)
        # A tensor of another subclass keeps its class, and with it its behaviour.
        marked: Any = data.detach().requires_grad_(requires_grad)
        marked._is_param = True
        return marked

    def __repr__(self) -> str:  # type: ignore[override]
        return "Parameter containing:\n" + super().__repr__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self)(self.data.clone(), self.requires_grad)
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        from rushlight.serialization.tensors import reduce_parameter

        return reduce_parameter(self)


class Buffer(Tensor, metaclass=_Marked):
    """Marks a tensor as state that is not trained. Only a `persistent` one is part of the state dict."""

    _mark = "_is_buffer"
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        source = rushlight.empty(0) if data is None else data
        buffer = source.detach().requires_grad_(source.requires_grad)
        vars(buffer).update(persistent=persistent, _is_buffer=True)
        return buffer


class UninitializedTensorMixin(Tensor):
    """A placeholder with a dtype and a device, which turns into a real tensor once its shape is known."""

    cls_to_become: type[Tensor]
    __torch_function__ = staticmethod(disabled_torch_function)

    def materialize(self, shape: int | Sequence[int], device: Any = None, dtype: Any = None) -> None:
        """Allocate uninitialised memory of `shape`, keeping this object's identity."""
        self.data = rushlight.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    def _refuse(self, *args: Any) -> NoReturn:
        raise RuntimeError(f"an {type(self).__name__} has no shape or values yet; run its module once first")

    shape = property(_refuse)
    share_memory_ = _refuse

    def __repr__(self) -> str:  # type: ignore[override]
        return f"<{type(self).__name__}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = type(self)(self.requires_grad, self.device, self.dtype)
        vars(twin).update(vars(self))
        return twin

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype), vars(self) or None


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape is not known yet."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Self:
        return Tensor._make_subclass(cls, rushlight.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin):
    """A buffer whose shape is not known yet."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: Any = None, persistent: bool = True
    ) -> Self:
        buffer = Tensor._make_subclass(cls, rushlight.empty(0, device=device, dtype=dtype), requires_grad)
        vars(buffer).update(persistent=persistent, _is_buffer=True)
        return buffer


def is_lazy(param: object) -> bool:
    """Whether `param` is still waiting for its shape."""
    return isinstance(param, UninitializedTensorMixin)
