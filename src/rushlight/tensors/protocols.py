"""Python's protocols on tensors, and small methods that only rename others."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rushlight import _core
from rushlight.declare import DType, MemoryFormat, Tensor, extend, layers, ops
from rushlight.tensors.devices import backends, pinned_buffer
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


@extend(Tensor)
class _Facts:
    def ndimension(self: Any) -> int:
        """The number of dimensions."""
        return self.ndim

    def nelement(self: Any) -> int:
        """The number of elements."""
        return self.numel()

    def is_signed(self: Any) -> bool:
        """Whether the dtype has negative values."""
        return self.dtype.is_signed

    def is_nonzero(self: Any) -> bool:
        """Whether the only element is not zero."""
        return bool(self)

    def is_same_size(self: Any, other: Tensor) -> bool:
        """Whether the two shapes are equal."""
        return self.shape == other.shape

    def is_pinned(self: Any) -> bool:
        """Whether the memory is page-locked for an accelerator."""
        return self.is_cpu and self.layout is _core.strided and any(each.is_pinned(self) for each in backends.values())

    def record_stream(self: Any, stream: Any) -> None:
        """Keeps the memory from being reused while `stream` needs it, as a GPU's one stream does in any case."""
        if not self.is_cuda:
            raise NotImplementedError(f"record_stream(): expected a tensor on a CUDA device, got one on {self.device}")

    def get_device(self: Any) -> int:
        """The index of the device, or -1 if it has none."""
        return -1 if self.device.index is None else self.device.index

    def _is_view(self: Any) -> bool:
        return self._base is not None

    @property
    def itemsize(self: Any) -> int:
        """The bytes in one element."""
        return self.element_size()

    @property
    def nbytes(self: Any) -> int:
        """The bytes in all the elements."""
        return self.numel() * self.element_size()

    def dim_order(self: Any) -> tuple[int, ...]:
        """The dimensions, from the outermost in memory to the innermost."""
        if self.is_contiguous():
            return tuple(range(self.ndim))
        return tuple(sorted(range(self.ndim), key=lambda dim: (self.stride(dim), self.size(dim)), reverse=True))

    @property
    def is_cpu(self: Any) -> bool:
        """Whether it is on the CPU."""
        return self.device.name == "cpu"

    @property
    def is_cuda(self: Any) -> bool:
        """Whether it is on a CUDA device."""
        return self.device.type == "cuda"

    @property
    def is_mps(self: Any) -> bool:
        """Whether it is on Apple's GPU."""
        return self.device.type == "mps"

    @property
    def is_xpu(self: Any) -> bool:
        """Whether it is on an Intel GPU."""
        return self.device.type == "xpu"

    @property
    def is_xla(self: Any) -> bool:
        """Whether it is on an XLA device."""
        return self.device.type == "xla"

    @property
    def is_sparse(self: Any) -> bool:
        """Whether its layout is sparse COO."""
        return self.layout.name == "sparse_coo"

    @property
    def is_sparse_csr(self: Any) -> bool:
        """Whether its layout is sparse CSR."""
        return self.layout.name == "sparse_csr"

    @property
    def is_nested(self: Any) -> bool:
        """Whether its rows differ in length."""
        return self.layout.name == "jagged"

    @property
    def is_mkldnn(self: Any) -> bool:
        """Whether it is in oneDNN's own layout."""
        return self.layout.name == "_mkldnn"

    @property
    def is_quantized(self: Any) -> bool:
        """Whether its dtype is a quantised one."""
        return self.dtype.name.startswith(("qint", "quint"))


def _converter(dtype: DType) -> Any:
    def convert(self: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
        return self.to(dtype, memory_format=memory_format)

    convert.__doc__ = f"The tensor as {dtype.name}."
    return convert


def _assign_part(name: str) -> None:
    """Lets `tensor.real = value`, or `imag`, write through that view."""
    part = getattr(Tensor, name)
    setattr(Tensor, name, part.setter(lambda tensor, value: part.fget(tensor).__setitem__(..., value)))


_assign_part("real")
_assign_part("imag")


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
