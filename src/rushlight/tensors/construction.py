"""Making tensors from arrays, sequences and other tensors. Nested lists of numbers are read by the core."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Device, DType, Size, Tensor, UntypedStorage, extend, ops, supply
from rushlight.declare.conversions import is_numpy, plain_number
from rushlight.tensors.exchange import dtype_from_numpy, from_dlpack, from_numpy, frombuffer, is_shareable
from rushlight.tensors.layouts import require_strided
from rushlight.tensors.storage_dtypes import uint64


def _from_any_array(data: Any) -> Tensor:
    """Shares the memory of a NumPy array if its layout allows, and copies it otherwise."""
    array = sys.modules["numpy"].asarray(data)
    return from_numpy(array if is_shareable(array) else array.astype(array.dtype.newbyteorder("="), order="C"))


@supply
def tensor_from_array(data: Any, dtype: DType | None, device: Device | None) -> Tensor | None:
    """`tensor(data)` for a tensor or an array; None for anything else."""
    if is_numpy(data):
        data = _from_any_array(data)
    return data.detach().to(device, dtype, copy=True) if isinstance(data, Tensor) else None


@supply
def plain_data(item: Any) -> tuple[Any, DType | None]:
    """The number or the list that an item of nested data stands for, and its dtype if it has one."""
    if isinstance(item, Tensor):
        return item.item() if item.numel() == 1 else item.tolist(), item.dtype
    if is_numpy(item) and item.dtype.kind != "O":
        return item.tolist(), dtype_from_numpy(item.dtype)
    if isinstance(item, str | bytes):
        raise TypeError(f"expected numbers, got {type(item).__name__}")
    if (number := plain_number(item)) is not None:
        return number, None
    if hasattr(item, "__len__") and hasattr(item, "__getitem__") and not isinstance(item, dict):
        return [item[i] for i in range(len(item))], None
    if hasattr(item, "__float__"):  # such as a Fraction or a Decimal
        return float(item), None
    raise RuntimeError(f"could not infer a dtype from {type(item).__name__}")


@supply
def assign_to_view(view: Tensor, value: Any) -> None:
    """`tensor[key] = value`, for a value that `fill_` or `copy_` does not take as it is."""
    if not isinstance(value, Tensor):
        if (number := plain_number(value)) is None:
            raise TypeError(f"can't assign a {type(value).__name__} to a tensor; expected a tensor or a number")
        # Unlike `fill_`, assignment lets a number that is too large for a half become infinite.
        is_half = view.is_floating_point() and view.element_size() == 2
        view.fill_(ops.full((), number, dtype=_core.float32) if is_half else number)
        return
    while value.ndim > view.ndim and value.size(0) == 1:
        value = value.squeeze(0)
    view.copy_(value)


@supply
def readable(tensor: Tensor) -> Tensor:
    """A CPU tensor of a built-in dtype, without bits, that has the same values."""
    if tensor.is_meta:
        raise NotImplementedError("a meta tensor has no data to read")
    if tensor._level is not None:
        from rushlight.transforms.batching import shared_value

        return shared_value(tensor) if _core.is_batched(tensor) else _core.all_samples(tensor)
    if tensor.layout is not _core.strided and tensor.numel() == 1:
        return tensor.to_dense()
    require_strided(tensor)
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        from rushlight.interception.dispatch_modes import read_wrapper

        return read_wrapper(tensor)
    if tensor.dtype is uint64 and (tensor.view(_core.int64) < 0).any():
        raise OverflowError("a uint64 of 2**63 or more cannot be read as a Python number; use numpy()")
    kinds = {(True, False): _core.float64, (False, True): _core.complex128, (False, False): _core.int64}
    wide = tensor.dtype if tensor.dtype is _core.bool else kinds[tensor.dtype.is_floating_point, tensor.is_complex()]
    return _core.make_subclass(Tensor, ops.to_copy(tensor.detach(), wide, _core.cpu))


def as_tensor(data: Any, dtype: DType | None = None, device: Any = None) -> Tensor:
    """`data` as a tensor, sharing its memory and its history where that is possible."""
    if is_numpy(data):
        data = _from_any_array(data)
    return data.to(device, dtype) if isinstance(data, Tensor) else ops.tensor(data, dtype=dtype, device=device)


def _shared_with(obj: Any, dtype: DType | None) -> Tensor | None:
    if isinstance(obj, Tensor):
        return obj
    if is_numpy(obj):
        return from_numpy(obj) if isinstance(obj, sys.modules["numpy"].ndarray) and is_shareable(obj) else None
    if isinstance(obj, UntypedStorage):
        dtype = dtype or _core.uint8
        return _core.tensor_over(obj, dtype, (obj.nbytes() // dtype.itemsize,), (1,), 0)
    if hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule":
        return from_dlpack(obj)
    try:
        buffer = memoryview(obj)
    except TypeError:
        return None
    return frombuffer(buffer, dtype=dtype or _core.get_default_dtype())


def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`obj` as a tensor. Memory is shared if it can be; `copy` may demand a copy or forbid one."""
    shared = _shared_with(obj, dtype)
    if shared is None:
        result = ops.tensor(obj, dtype=dtype, device=device)
    else:
        result = shared.to(device, dtype, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"asarray(): this {type(obj).__name__} cannot be converted without a copy, but copy=False")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


def construct_legacy(dtype: DType, args: tuple[Any, ...], device: Any) -> Tensor:
    """The old constructors: integers are sizes, and anything else is data. They ignore the default device."""
    device = _core.cpu if device is None else device
    if (
        len(args) != 1
        or isinstance(args[0], Size)
        or (plain_number(args[0]) is not None and not isinstance(args[0], Tensor))
    ):
        return ops.empty(*args or (0,), dtype=dtype, device=device)
    (data,) = args
    if hasattr(data, "untyped"):  # either kind of storage
        return ops.empty(0, dtype=dtype, device=data.device).set_(data)
    if isinstance(data, Tensor):
        if data.dtype is not dtype:
            raise TypeError(f"expected a tensor of {dtype}, got {data.dtype}; use to() to convert it")
        return ops.alias(data)
    if not (is_numpy(data) or isinstance(data, Sequence)):
        raise TypeError(f"expected sizes or a sequence of data, got {type(data).__name__}")
    return as_tensor(data, dtype, device)


@supply
def construct_tensor(cls: type, *args: Any, size: Any = None, device: Any = None) -> Tensor:
    """`Tensor(2, 3)`, uninitialised, or `Tensor(data)`, in the default dtype."""
    args = args if size is None else (*args, Size(size))
    given = args[0] if len(args) == 1 and isinstance(args[0], Tensor) else None
    made = construct_legacy(_core.get_default_dtype() if given is None else given.dtype, args, device)
    return made if cls is Tensor else made.as_subclass(cls)


@extend(Tensor)
class _Construction:
    def new(self: Any, *args: Any, device: Any = None) -> Tensor:
        """The old constructor, with this tensor's dtype and device."""
        if self.is_sparse:
            from rushlight.sparse.construction import legacy_constructor

            return legacy_constructor(self.dtype, args, device or self.device)
        return construct_legacy(self.dtype, args, device or self.device)
