"""Tensors taken apart for pickling and copying, and put together again.

The `rebuild_` functions take the arguments of their PyTorch counterparts (see `names.py`). A file chooses those
arguments, so nothing about them is assumed: `set_` checks every geometry against its storage.
"""

from __future__ import annotations

import copy
import pickle
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import rushlight
from rushlight import Tensor, UntypedStorage
from rushlight.declare import ops
from rushlight.serialization import budget
from rushlight.tensors import layouts
from rushlight.tensors.subclasses import is_wrapper
from rushlight.tensors.typed_storages import TypedStorage

# The dtypes for which the format has a class of storage. Any other is saved as untyped bytes.
STORAGE_NAMES = {
    "bool": "BoolStorage",
    "uint8": "ByteStorage",
    "int8": "CharStorage",
    "int16": "ShortStorage",
    "int32": "IntStorage",
    "int64": "LongStorage",
    "float16": "HalfStorage",
    "bfloat16": "BFloat16Storage",
    "float32": "FloatStorage",
    "float64": "DoubleStorage",
    "complex64": "ComplexFloatStorage",
    "complex128": "ComplexDoubleStorage",
}

# The older format has its data after its pickle, so there the checks that read data wait in this list.
waiting_checks: ContextVar[list[Callable[[], None]] | None] = ContextVar("waiting_checks", default=None)


def reduce_storage(storage: UntypedStorage, protocol: int) -> tuple[Any, ...]:
    """How plain `pickle` saves a storage. `save` does not come here: it writes storages beside the pickle."""
    if storage.device.type == "meta":
        return rebuild_meta_storage, (storage.nbytes(),)
    if storage.device.type != "cpu":
        return rebuild_device_storage, (storage.cpu(), storage.device)
    return rebuild_storage, (pickle.PickleBuffer(storage) if protocol >= 5 else bytes(memoryview(storage)),)


def rebuild_storage(data: Any) -> UntypedStorage:
    """A storage that holds a copy of `data`."""
    source = memoryview(data).cast("B")
    storage = UntypedStorage(source.nbytes, device="cpu")
    memoryview(storage)[:] = source
    return storage


def rebuild_device_storage(source: UntypedStorage, device: rushlight.device) -> UntypedStorage:
    """A copy of `source` on `device`."""
    return UntypedStorage(source.nbytes(), device=device).copy_(source)


def rebuild_meta_storage(nbytes: int) -> UntypedStorage:
    """A storage with a size and no data."""
    return UntypedStorage(nbytes, device="meta")


def reduce_tensor(tensor: Tensor) -> tuple[Any, ...]:
    """A function and its arguments that give back `tensor`, without its history and hooks."""
    rebuild, arguments = _reduce_elements(tensor)
    attributes = tensor.__getstate__()
    if type(tensor) is Tensor and not attributes:
        return rebuild, arguments
    return rebuild_from_type, (rebuild, type(tensor), arguments, attributes)


def reduce_parameter(parameter: Tensor) -> tuple[Any, ...]:
    """As `reduce_tensor`, for an `nn.Parameter`."""
    arguments: tuple[Any, ...] = (parameter.data, parameter.requires_grad, OrderedDict())
    if attributes := parameter.__getstate__():
        return rebuild_parameter_with_state, (*arguments, attributes)
    return rebuild_parameter, arguments


def _reduce_elements(tensor: Tensor) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
    size, stride, dtype = tuple(tensor.shape), tensor.stride(), tensor.dtype
    if tensor.layout is not rushlight.strided:
        return layouts.definitions[tensor.layout.name].reduce(tensor)
    if is_wrapper(tensor):
        place = tensor.storage_offset(), tensor.layout, tensor.device
        return rebuild_wrapper, (type(tensor), dtype, size, stride, *place, tensor.requires_grad)
    if tensor.is_meta:
        return rebuild_meta_tensor, (dtype, size, stride, tensor.requires_grad)
    storage = tensor.untyped_storage()
    common: tuple[Any, ...] = (tensor.storage_offset(), size, stride, tensor.requires_grad, OrderedDict())
    bits = {name: True for name, is_set in (("conj", tensor.is_conj()), ("neg", tensor.is_neg())) if is_set}
    optional = (bits,) if bits else ()
    if dtype.name in STORAGE_NAMES:
        return rebuild_tensor, (TypedStorage(wrap_storage=storage, dtype=dtype), *common, *optional)
    return rebuild_untyped_tensor, (storage, *common, dtype, *optional)


def rebuild_tensor(
    typed: TypedStorage,
    offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool = False,
    hooks: object = None,
    bits: dict[str, bool] | None = None,
) -> Tensor:
    """A tensor over a typed storage. Hooks are never saved; the format only keeps a place for them."""
    return rebuild_untyped_tensor(typed.untyped(), offset, size, stride, requires_grad, hooks, typed.dtype, bits)


def rebuild_untyped_tensor(
    storage: UntypedStorage | TypedStorage,
    offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool,
    hooks: object,
    dtype: rushlight.dtype,
    bits: dict[str, bool] | None = None,
) -> Tensor:
    """A tensor of `dtype` over a storage."""
    _require_integers(size, stride, [offset])
    storage = storage.untyped()
    tensor = rushlight.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, size, stride)
    if bits:
        tensor = _with_bits(tensor, conj=bits.get("conj", False), neg=bits.get("neg", False))
    return tensor.requires_grad_(requires_grad)


def _require(value: Any, kind: Any, role: str) -> None:
    """A tensor of a few bytes may have 2**60 elements, so it must never be iterated or printed in another's place."""
    if not isinstance(value, kind):
        raise pickle.UnpicklingError(f"expected {role}, got {type(value).__name__}")


def _require_integers(*sequences: Any) -> None:
    for sequence in sequences:
        _require(sequence, tuple | list, "a shape or strides")
        for item in sequence:
            _require(item, int, "an integer")


def _with_bits(tensor: Tensor, *, conj: bool, neg: bool) -> Tensor:
    tensor = tensor.conj() if conj else tensor
    return (ops.neg_view(tensor) if neg else tensor).detach()


def rebuild_meta_tensor(
    dtype: rushlight.dtype, size: Sequence[int], stride: Sequence[int], requires_grad: bool
) -> Tensor:
    """A tensor with no data."""
    _require_integers(size, stride)
    return rushlight.empty_strided(size, stride, dtype=dtype, device="meta", requires_grad=requires_grad)


def rebuild_in_layout(
    name: str, size: Sequence[int], values: Tensor, structure: dict[str, Tensor], requires_grad: bool
) -> Tensor:
    """A tensor of an added layout, which checks the parts as it would any others."""
    _require(name, str, "the name of a layout")
    if name not in layouts.definitions:
        raise pickle.UnpicklingError(f"the layout {name} has not been defined")
    return _assembled(layouts.definitions[name], size, values, structure).requires_grad_(requires_grad)


def rebuild_sparse(layout: rushlight.layout, parts: Sequence[Any]) -> Tensor:
    """A sparse tensor from its indices, its values, its size and, for COO, whether it is coalesced."""
    from rushlight.sparse.layouts import definition, pattern_of
    from rushlight.sparse.patterns import COMPRESSED_NAMES

    _require(layout, rushlight.layout, "a layout")
    _require(parts, tuple | list, "the parts of a sparse tensor")
    names = COMPRESSED_NAMES.get(layout.name, ("indices",))
    values, size, *flag = parts[len(names) :]
    tensor = _assembled(definition(layout), size, values, dict(zip(names, parts, strict=False)))
    pattern = pattern_of(tensor)
    pattern.coalesced = tensor.is_sparse and bool(flag and flag[0])

    def check_claim() -> None:
        if pattern.coalesced and pattern.merging():
            raise RuntimeError("a sparse tensor was saved as coalesced, but its indices are not sorted and distinct")

    _when_filled(check_claim)
    return tensor


def _when_filled(check: Callable[[], None]) -> None:
    waiting = waiting_checks.get()
    check() if waiting is None else waiting.append(check)


def _assembled(definition: Any, size: Sequence[int], values: Tensor, structure: dict[str, Tensor]) -> Tensor:
    _require_integers(size)
    for part in (values, *structure.values()):
        if not isinstance(part, Tensor) or part.layout is not rushlight.strided or part.device is not values.device:
            raise pickle.UnpicklingError("expected the parts of a tensor to be strided tensors on one device")
    # A few bytes, expanded, must not cost hours of checking.
    if any(part.numel() > max(part.untyped_storage().nbytes(), 2**24) for part in structure.values()):
        raise pickle.UnpicklingError("a tensor's indices are far more than the file stores")
    if allowance := budget.running.get():
        allowance.spend_on_items(sum(part.numel() for part in structure.values()))
    _when_filled(lambda: definition.check(tuple(size), values, **structure))
    return definition.assemble(size, values.detach(), structure)


def rebuild_wrapper(
    kind: type[Tensor],
    dtype: rushlight.dtype,
    size: Sequence[int],
    stride: Sequence[int],
    offset: int,
    layout: rushlight.layout,
    device: rushlight.device,
    requires_grad: bool,
) -> Tensor:
    """A wrapper tensor, as yet without the attributes that hold its data."""
    if not (isinstance(kind, type) and issubclass(kind, Tensor)):
        raise pickle.UnpicklingError(f"expected a subclass of Tensor, got {type(kind).__name__}")
    _require_integers(size, stride, [offset])
    _require(device, rushlight.device, "a device")
    _require(layout, rushlight.layout, "a layout")
    return Tensor._make_wrapper_subclass(
        kind, size, stride, offset, dtype=dtype, layout=layout, device=device, requires_grad=requires_grad
    )


def rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object) -> Tensor:
    """An `nn.Parameter` over `data`."""
    from rushlight.nn.parameter import Parameter

    return Parameter(data, requires_grad)


def rebuild_parameter_with_state(data: Tensor, requires_grad: bool, hooks: object, attributes: Any) -> Tensor:
    """An `nn.Parameter` over `data`, with attributes."""
    return _set_attributes(rebuild_parameter(data, requires_grad, hooks), attributes)


def rebuild_from_type(rebuild: Callable[..., Tensor], kind: type[Tensor], arguments: Any, attributes: Any) -> Tensor:
    """A tensor of a subclass, or one with attributes."""
    known = (rebuild_tensor, rebuild_untyped_tensor, rebuild_meta_tensor, rebuild_wrapper)
    if rebuild not in (*known, rebuild_in_layout, rebuild_sparse) or not issubclass(kind, Tensor):
        raise pickle.UnpicklingError("expected the parts of a tensor: a function that rebuilds one, and its class")
    _require(arguments, tuple, "the arguments that rebuild a tensor")
    return _set_attributes(_as_kind(rebuild(*arguments), kind), attributes)


def _as_kind(tensor: Tensor, kind: type[Tensor]) -> Tensor:
    return tensor if type(tensor) is kind else Tensor._make_subclass(kind, tensor, tensor.requires_grad)


def _set_attributes(tensor: Tensor, state: Any) -> Tensor:
    """The reverse of `__getstate__`, which by default gives the instance dict, paired with any slots."""
    if hasattr(type(tensor), "__setstate__"):
        tensor.__setstate__(state)  # type: ignore[attr-defined]
        return tensor
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    for named in (attributes, slots):
        _require(named, dict | None, "a tensor's attributes")
    vars(tensor).update(attributes or {})
    for name, value in (slots or {}).items():
        if hasattr(Tensor, name):
            raise pickle.UnpicklingError(f"a saved attribute must not replace Tensor.{name}")
        setattr(tensor, name, value)
    return tensor


def _copy_elements(tensor: Tensor, memo: dict[int, Any]) -> Tensor:
    if tensor.layout is not rushlight.strided:
        return tensor.detach().clone()
    storage = copy.deepcopy(tensor.untyped_storage(), memo)
    twin = rushlight.empty(0, dtype=tensor.dtype, device=storage.device)
    twin.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    if tensor.is_conj() or tensor.is_neg():
        twin = _with_bits(twin, conj=tensor.is_conj(), neg=tensor.is_neg()).resolve_conj().resolve_neg()
    return twin


def deepcopy_tensor(tensor: Tensor, memo: dict[int, Any]) -> Tensor:
    """A copy of the whole storage, the gradient and the attributes. Tensors that shared memory still do."""
    if tensor.grad_fn is not None:
        raise RuntimeError(
            f"only a leaf tensor can be deep-copied, got a result of {tensor.grad_fn.name()}; use detach() or clone()"
        )
    twin = rebuild_wrapper(*_reduce_elements(tensor)[1]) if is_wrapper(tensor) else _copy_elements(tensor, memo)
    twin = memo[id(tensor)] = _as_kind(twin.requires_grad_(tensor.requires_grad), type(tensor))
    if tensor.grad is not None:
        twin.grad = copy.deepcopy(tensor.grad, memo)
    if attributes := tensor.__getstate__():
        _set_attributes(twin, copy.deepcopy(attributes, memo))
    return twin
