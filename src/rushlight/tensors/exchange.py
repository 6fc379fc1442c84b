"""Sharing memory with NumPy, DLPack and the buffer protocol. NumPy is imported only when an array is asked for."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import DType, Tensor, extend
from rushlight.lazy import if_loaded
from rushlight.tensors.devices import backend_of, backends
from rushlight.tensors.dtypes import BUILT_IN
from rushlight.tensors.layouts import require_strided
from rushlight.tensors.storage_dtypes import uint16, uint32, uint64
from rushlight.tensors.subclasses import is_wrapper

_NUMPY_CODES = ("b1", "u1", "i1", "i2", "i4", "i8", "f2", None, "f4", "f8", "c8", "c16")
_FROM_NUMPY = {code: dtype for code, dtype in zip(_NUMPY_CODES, BUILT_IN, strict=True) if code}
_FROM_NUMPY |= {"u2": uint16, "u4": uint32, "u8": uint64}
_DLPACK_CODES = dict(zip(BUILT_IN, (6, 1, 0, 0, 0, 0, 2, 4, 2, 2, 5, 5), strict=True))
_DLPACK_CODES |= dict.fromkeys((uint16, uint32, uint64), 1)
_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED = 1, 2, 3


class _NoDlpackName(ValueError, BufferError):
    """The first is for `__dlpack_device__`, and the second for `__dlpack__`."""


def dtype_from_numpy(dtype: Any) -> DType:
    found = _FROM_NUMPY.get(f"{dtype.kind}{dtype.itemsize}")
    if found is None:
        supported = ", ".join(dtype.name for dtype in _FROM_NUMPY.values())
        raise TypeError(f"cannot convert a NumPy array of type {dtype}; the supported types are {supported}")
    return found


def is_shareable(array: Any) -> bool:
    """Whether a tensor can show the array's memory as it lies."""
    steps = (stride for stride, size in zip(array.strides, array.shape, strict=True) if size > 1)
    return array.dtype.isnative and all(step >= 0 and step % array.itemsize == 0 for step in steps)


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares a NumPy array's memory. If the array is read-only, writing to the tensor is refused."""
    if not isinstance(ndarray, if_loaded("numpy", "ndarray", ())):
        raise TypeError(f"from_numpy(): expected np.ndarray, got {type(ndarray).__name__}")
    dtype, item_size = dtype_from_numpy(ndarray.dtype), ndarray.itemsize
    if not (ndarray.flags.c_contiguous and ndarray.dtype.isnative) and not is_shareable(ndarray):
        raise ValueError(
            "from_numpy(): expected native byte order and strides that are whole, non-negative numbers of elements, "
            f"got {ndarray.dtype.str} with strides {ndarray.strides}; use tensor(array), which copies"
        )
    strides = [abs(stride) // item_size for stride in ndarray.strides]
    return _core.tensor_over(_core.storage_over(ndarray), dtype, ndarray.shape, strides, 0)


def frombuffer(buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False) -> Tensor:
    """A vector that shares a buffer's memory: `count` elements, or all that follow, from `offset` bytes on."""
    try:
        whole = memoryview(buffer)
    except TypeError:
        raise ValueError(f"frombuffer(): {type(buffer).__name__} does not have the buffer protocol") from None
    if not count or not 0 <= offset < whole.nbytes:
        raise ValueError(f"frombuffer(): cannot take {count} elements at offset {offset} of {whole.nbytes} bytes")
    left = whole.nbytes - offset
    if left % dtype.itemsize if count < 0 else count * dtype.itemsize > left:
        raise ValueError(
            f"frombuffer(): the {left} bytes after the offset do not make the elements of {dtype} asked for"
        )
    count = left // dtype.itemsize if count < 0 else count
    storage = _core.storage_over(whole.cast("B")[offset : offset + count * dtype.itemsize])
    return _core.tensor_over(storage, dtype, (count,), (1,), 0).requires_grad_(requires_grad)


def _dtype_from_dlpack(code: int, bits: int, lanes: int) -> DType:
    for dtype, known in _DLPACK_CODES.items():
        if (known, 8 * dtype.itemsize, 1) == (code, bits, lanes):
            return dtype
    raise BufferError(f"from_dlpack(): no dtype has the DLPack code {code} with {bits} bits and {lanes} lanes")


def _device_from_dlpack(kind: int, index: int) -> _core.device:
    if kind in (_DLPACK_CPU, _DLPACK_PINNED):
        return _core.cpu
    if kind == _DLPACK_CUDA:
        backend_of("cuda")
    for name, backend in backends.items():
        if backend.dlpack_type == kind and 0 <= index < backend.device_count:
            return _core.device(name, index)
    raise BufferError(f"from_dlpack(): no device here has the DLPack device type {kind} and the index {index}")


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of another library's array, or of a DLPack capsule."""
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        home = (
            _device_from_dlpack(*ext_tensor.__dlpack_device__())
            if hasattr(ext_tensor, "__dlpack_device__")
            else _core.cpu
        )
        options = {} if home is _core.cpu else {"stream": backends[home.name].dlpack_stream}
        try:
            capsule = ext_tensor.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # an exporter from before DLPack 1.0
            capsule = ext_tensor.__dlpack__(**options)
    shared = _core.import_dlpack(capsule, _dtype_from_dlpack, _device_from_dlpack)
    result = shared.to(device, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"from_dlpack(): moving to {device} needs a copy, but copy=False")
    return result


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule that shares the tensor's memory, and may be consumed once."""
    return tensor.detach().__dlpack__()


@extend(Tensor)
class _Exchange:
    __array_priority__ = 1000  # so that `array * tensor` is ours to answer

    def numpy(self: Any, *, force: bool = False) -> Any:
        """A NumPy array that shares the tensor's memory. With `force`, whatever stands in the way is copied away."""
        import numpy

        require_strided(self, TypeError)
        if force:
            self = self.detach().cpu().resolve_conj().resolve_neg()
        if self.device is not _core.cpu:
            raise TypeError(f"numpy(): expected a tensor on the CPU, got one on {self.device}; call cpu() first")
        if self.requires_grad and _core.is_grad_enabled():
            raise RuntimeError("numpy(): can't be called on a tensor that requires grad; use detach().numpy()")
        if self.is_conj() or self.is_neg():
            raise RuntimeError("numpy(): the tensor is a conjugated or negated view; call resolve_conj or resolve_neg")
        if self.dtype not in _FROM_NUMPY.values():
            raise TypeError(f"numpy(): NumPy has no {self.dtype.name}; convert the tensor first, as with float()")
        if type(self) is not Tensor and is_wrapper(self):
            raise RuntimeError(f"numpy(): a {type(self).__name__} has no elements of its own; unwrap it first")
        if not self.numel():
            return numpy.empty(self.shape, self.dtype.name)
        storage, size = self.untyped_storage(), self.element_size()
        _core.tensor_over(storage, self.dtype, self.shape, self.stride(), self.storage_offset())  # it must still fit
        # Only `frombuffer` holds on to the export, which is what pins the memory.
        memory = numpy.frombuffer(storage, numpy.uint8)
        strides = [stride * size % 2**63 for stride in self.stride()]  # any stride may go with a size of 1
        return numpy.ndarray(self.shape, self.dtype.name, memory, self.storage_offset() * size, strides)

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        if copy is False and dtype is not None and array.dtype != dtype:
            raise ValueError(f"converting {self.dtype} to {dtype} needs a copy, but copy=False")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __array_wrap__(self: Any, array: Any, context: Any = None, return_scalar: bool = False) -> Tensor:
        return from_numpy(array.astype("uint8") if array.dtype == bool else array)

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        if self.is_cpu:
            return _DLPACK_CPU, 0
        if (kind := getattr(backends.get(self.device.name), "dlpack_type", None)) is None:
            raise _NoDlpackName(f"DLPack has no name for the device {self.device}")
        return kind, self.device.index

    def __dlpack__(
        self: Any,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        require_strided(self, BufferError)
        if self.requires_grad or self.is_conj() or self.is_neg():
            raise BufferError("cannot export a tensor that requires grad or is a conjugated or negated view")
        kind, index = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != (kind, index):
            target = _device_from_dlpack(*dl_device)
            if copy is False:
                raise BufferError(f"moving a tensor from {self.device} to {target} needs a copy, but copy=False")
            return self.to(target).__dlpack__(stream=stream, max_version=max_version)
        if self.is_cpu and stream not in (None, -1):
            raise BufferError(f"a CPU tensor has no stream, got {stream=}")
        if self.dtype not in _DLPACK_CODES:
            raise BufferError(f"DLPack has no code for {self.dtype}")
        versioned = max_version is not None and max_version[0] >= 1
        capsule = _core.export_dlpack(self.clone() if copy else self, _DLPACK_CODES[self.dtype], kind, index, versioned)
        if not self.is_cpu and stream not in (None, -1, backends[self.device.name].dlpack_stream):
            backends[self.device.name].hand_over(stream, index)
        return capsule
