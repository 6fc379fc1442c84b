"""Shapes."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from rushlight import _core
from rushlight.declare.extending import supply


@supply
class Size(tuple[int, ...]):
    """The shape of a tensor: a tuple of integers."""

    __slots__ = ()
    __module__ = "rushlight"

    def __new__(cls, sizes: Iterable[SupportsIndex] = ()) -> Size:
        return tuple.__new__(cls, map(operator.index, sizes))

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    if TYPE_CHECKING:  # `shape[0]` is too common to run Python code, so the core supplies it

        @overload
        def __getitem__(self, key: SupportsIndex) -> int: ...
        @overload
        def __getitem__(self, key: slice) -> Size: ...
        def __getitem__(self, key: Any) -> Any: ...

    def __add__(self, other: Any) -> Any:
        return _as_size(tuple.__add__(self, other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return _as_size(tuple.__add__(other, self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: SupportsIndex) -> Size:
        return Size(tuple.__mul__(self, count))

    __rmul__ = __mul__

    def __reduce__(self) -> tuple[type, tuple[tuple[int, ...]]]:
        return Size, (tuple(self),)

    def __repr__(self) -> str:
        return f"{Size.__module__}.Size({list(self)})"


_core.keep_type_in_slices(Size)


def _as_size(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple.__new__(Size, items) if all(type(item) is int for item in items) else items


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape to which all of `shapes` broadcast."""
    common: tuple[int, ...] = ()
    for shape in shapes:
        common = _core.broadcast_pair(common, (shape,) if isinstance(shape, int) else shape)
    if common and min(common) < 0:
        raise ValueError(f"sizes cannot be negative, got {list(common)}")
    return tuple.__new__(Size, common)
