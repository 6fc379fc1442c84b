"""The methods that give a tensor another storage or geometry, in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import MemoryFormat, Tensor, UntypedStorage, extend


def _refuse_if_tracked(name: str, tensor: Tensor) -> None:
    if tensor.grad_fn is not None or (tensor.requires_grad and _core.is_grad_enabled()):
        raise RuntimeError(f"{name}(): cannot change the storage or the shape of a tensor that requires grad")


def _refuse_if_transformed(name: str, error: type[Exception], *values: Any) -> None:
    if _core.top_level(values) is not None:
        raise error(f"{name}(): not possible for a tensor that has a tangent, or that a function transform follows")


@extend(Tensor)
class _Resizing:
    def resize_(self: Any, *size: Any, memory_format: MemoryFormat | None = None) -> Tensor:
        """Gives the tensor another shape, keeping the storage's bytes and growing it, uninitialised, if need be."""
        sizes = tuple(size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size)
        if sizes == self.shape and memory_format is None:
            return self
        if self.requires_grad:
            raise RuntimeError("resize_(): cannot resize a tensor that requires grad")
        _refuse_if_transformed("resize_", RuntimeError, self)
        strides = _core.strides_in_format(sizes, memory_format or _core.contiguous_format)
        _core.count_write(self)
        _core.resize(self, sizes, strides)
        return self

    def resize(self: Any, *sizes: Any) -> Tensor:
        """The older `reshape`: unlike `resize_`, it keeps the number of elements."""
        return self.reshape(*sizes)

    def resize_as(self: Any, tensor: Tensor) -> Tensor:
        """The older `reshape_as`."""
        return self.reshape(tensor.shape)

    def resize_as_(self: Any, the_template: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`resize_` to the shape of another tensor."""
        if memory_format is _core.preserve_format:
            orders = {4: _core.channels_last, 5: _core.channels_last_3d}
            suggested = _core.suggests_channels_last(the_template)
            memory_format = orders[the_template.ndim] if suggested else _core.contiguous_format
        return self.resize_(the_template.shape, memory_format=memory_format)

    def set_(
        self: Any,
        source: Any = None,
        storage_offset: int | None = None,
        size: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
    ) -> Tensor:
        """Makes the tensor a window on a storage, or on another tensor's. The window must fit."""
        _refuse_if_tracked("set_", self)
        _refuse_if_transformed("set_", NotImplementedError, self, source)
        start = 0
        if getattr(source, "dtype", self.dtype) is not self.dtype:
            raise RuntimeError(f"set_(): expected elements of {self.dtype}, got {source.dtype}")
        if isinstance(source, Tensor):
            if size is None:
                size, stride = source.shape, source.stride()
            source, start = source.untyped_storage(), source.storage_offset()
        elif source is None:
            source = UntypedStorage(device=self.device)
        elif not hasattr(source, "untyped"):
            raise TypeError(f"set_(): expected a storage or a tensor, got {type(source).__name__}")
        source = source.untyped()
        if source.device is not self.device:
            raise RuntimeError(f"set_(): expected a storage on {self.device}, got one on {source.device}")
        if size is None:
            size = (source.nbytes() // self.element_size(),)
        stride = stride or _core.strides_in_format(size, _core.contiguous_format)
        window = _core.tensor_over(source, self.dtype, size, stride, start + (storage_offset or 0))
        _core.count_write(self)
        self.data = window
        return self

    def is_set_to(self: Any, tensor: Tensor) -> bool:
        """Whether both tensors are the same window on the same storage."""
        ours, theirs = ((t.untyped_storage(), t.storage_offset(), t.shape, t.stride()) for t in (self, tensor))
        return ours == theirs
