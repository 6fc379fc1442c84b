"""Python's protocols on tensors: printing, numbers, iteration and assignment to parts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, extend, layers
from rushlight.tensors.subclasses import is_wrapper


def _only_element(tensor: Tensor) -> Any:
    if tensor.numel() != 1:
        raise ValueError(f"only a tensor with one element can be converted to a number, got shape {list(tensor.shape)}")
    return tensor.item()


def _real_element(tensor: Tensor) -> Any:
    value = _only_element(tensor)
    if value.imag:
        raise RuntimeError(f"the complex value {value} cannot be converted to a real number")
    return value.real


@extend(Tensor)
class _Protocols:
    def __repr__(self: Any, *, tensor_contents: str | None = None) -> str:
        from rushlight.tensors.printing import format_tensor

        if self._level is not None:
            return self._level.describe(self._inner)
        unseen = layers.FUNCTION_MODES | layers.OVERRIDES | layers.AUTOCAST
        with layers.Off(unseen if is_wrapper(self) else unseen | layers.OBSERVERS):
            return format_tensor(self, tensor_contents)

    def __format__(self: Any, format_spec: str) -> str:
        if (
            self.ndim == 0
            and not self.is_meta
            and (format_spec or (type(self) is Tensor and not _core.is_batched(self)))
        ):
            return format(self.item(), format_spec)
        return object.__format__(self, format_spec)

    def __float__(self: Any) -> float:
        return float(_real_element(self))

    def __int__(self: Any) -> int:
        return int(_real_element(self))

    def __complex__(self: Any) -> complex:
        return complex(_only_element(self))

    def __index__(self: Any) -> int:
        if self.numel() != 1 or self.is_floating_point() or self.is_complex():
            raise TypeError("only an integer tensor with one element can be converted to an index")
        return int(self.item())

    def __nonzero__(self: Any) -> bool:
        return bool(self)

    def __iter__(self: Any) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __reversed__(self: Any) -> Tensor:
        return self.flip(0) if self.ndim else self

    def __contains__(self: Any, element: Any) -> bool:
        if not isinstance(element, Tensor | int | float | complex):
            raise RuntimeError(f"`in` expects a tensor or a number, got {type(element).__name__}")
        return bool((self == element).any())

    def __rdiv__(self: Any, other: Any) -> Tensor:
        return other / self

    def __div__(self: Any, other: Any) -> Tensor:
        return self / other

    def __idiv__(self: Any, other: Any) -> Tensor:
        return self.div_(other)


def _assign_part(name: str) -> None:
    """Lets `tensor.real = value`, or `imag`, write through that view."""
    part = getattr(Tensor, name)
    setattr(Tensor, name, part.setter(lambda tensor, value: part.fget(tensor).__setitem__(..., value)))


_assign_part("real")
_assign_part("imag")
