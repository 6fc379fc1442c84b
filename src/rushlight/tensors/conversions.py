"""`float()`, `cuda()` and the like: methods that name a dtype or a place to convert to."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import DType, MemoryFormat, Tensor, extend, ops
from rushlight.tensors.devices import pinned_buffer


def _converter(dtype: DType) -> Any:
    def convert(self: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
        return self.to(dtype, memory_format=memory_format)

    convert.__doc__ = f"The tensor as {dtype.name}."
    return convert


@extend(Tensor)
class _Conversions:
    bool = _converter(_core.bool)
    byte = _converter(_core.uint8)
    char = _converter(_core.int8)
    short = _converter(_core.int16)
    int = _converter(_core.int32)
    long = _converter(_core.int64)
    half = _converter(_core.float16)
    bfloat16 = _converter(_core.bfloat16)
    float = _converter(_core.float32)
    double = _converter(_core.float64)
    cfloat = _converter(_core.complex64)
    cdouble = _converter(_core.complex128)

    def pin_memory(self: Any) -> Tensor:
        """The tensor in page-locked memory, from which a GPU can copy while the host goes on."""
        if self.is_pinned():
            return self
        storage = _core.storage_over(pinned_buffer(self.device, self.nbytes))
        strides = ops.empty_like(self, device=_core.meta).stride()
        return _core.tensor_over(storage, self.dtype, self.shape, strides, 0).copy_(self)

    def cpu(self: Any, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor on the CPU."""
        return self.to(_core.cpu, memory_format=memory_format)

    def cuda(
        self: Any, device: Any = None, non_blocking: Any = False, memory_format: MemoryFormat | None = None
    ) -> Tensor:
        """The tensor on a CUDA device."""
        target = _core.device("cuda", device) if device is None or isinstance(device, int) else _core.device(device)
        if target.type != "cuda":
            raise RuntimeError(f"cuda(): expected a CUDA device, got {target}")
        return self.to(target, non_blocking=non_blocking, memory_format=memory_format)
