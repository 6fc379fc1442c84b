"""An object as a pickle that carries PyTorch's names, with its storages kept apart."""

from __future__ import annotations

import io
import pickle
from typing import Any, NamedTuple

import rushlight
from rushlight import Tensor, UntypedStorage
from rushlight.serialization import names
from rushlight.serialization.tensors import reduce_tensor
from rushlight.tensors.typed_storages import TypedStorage

_NUMBERS = {type(None), bool, int, float}
_PLAIN = {str, bytes, tuple, list, dict}


class Pickled(NamedTuple):
    """A pickle, and the storages that it refers to, by key."""

    data: bytes
    storages: dict[str, TypedStorage]


def pickle_apart(obj: object, pickle_module: Any, protocol: int, *, legacy: bool) -> Pickled:
    """Pickle `obj`. No tensor's data is copied."""
    # The C pickler insists that a name can be imported and gives the same object, which PyTorch's names need not.
    base = pickle._Pickler if pickle_module in (None, pickle) else pickle_module.Pickler
    stream = io.BytesIO()
    pickler = type("Pickler", (_CheckpointPickler, base), {})(stream, protocol, legacy)
    pickler.dump(obj)
    return Pickled(stream.getvalue(), pickler.storages)


class _CheckpointPickler:
    """Mixed into a pickler class."""

    def __init__(self: Any, stream: io.BytesIO, protocol: int, legacy: bool) -> None:
        super().__init__(stream, protocol=protocol)  # type: ignore[call-arg]
        if protocol in range(4):  # these have no frames, so there is nothing to buffer
            self.write = stream.write
        self.legacy = legacy
        self.storages: dict[str, TypedStorage] = {}
        self.keys: dict[int, str] = {}

    def save(self: Any, obj: object, save_persistent_id: bool = True) -> None:
        # A tensor is some twenty small objects, so the common kinds skip the general method's search.
        kind = type(obj)
        if kind in _NUMBERS:
            return self.dispatch[kind](self, obj)
        if known := self.memo.get(id(obj)):
            return self.write(self.get(known[0]))
        if kind in _PLAIN:
            return self.dispatch[kind](self, obj)
        if type(obj) is Tensor:
            return self.save_reduce(*reduce_tensor(obj), obj=obj)
        if name := names.pytorch_name(obj):
            self.write(pickle.GLOBAL + "{}\n{}\n".format(*name).encode())
            return self.memoize(obj)
        if isinstance(obj, rushlight.layout):
            return self.save_reduce(names.layout_named, (f"torch.{obj.name}",), obj=obj)
        return super().save(obj, save_persistent_id)  # type: ignore[misc]

    def persistent_id(self, obj: object) -> tuple[Any, ...] | None:
        kind: object
        if type(obj) is TypedStorage:
            typed, kind = obj, names.STORAGE_CLASSES[obj.dtype.name]
        elif type(obj) is UntypedStorage:
            typed, kind = TypedStorage(wrap_storage=obj, dtype=rushlight.uint8), UntypedStorage
        else:
            return None
        storage, dtype = typed.untyped(), typed.dtype
        if storage.device.type == "meta":
            raise RuntimeError("a storage on the meta device has no data to save")
        # The format gives each key one dtype. Empty storages have nothing to share, so each gets its own key.
        key = str(len(self.storages))
        if storage.nbytes():
            key = self.keys.setdefault(id(storage), key)
        if (first := self.storages.setdefault(key, typed).dtype) != dtype:
            raise RuntimeError(f"cannot save tensors that view one storage as both {first} and {dtype}; clone one")
        identity = ("storage", kind, key, str(storage.device), storage.nbytes() // dtype.itemsize)
        return (*identity, None) if self.legacy else identity


def bytes_of(typed: TypedStorage) -> memoryview:
    """The whole elements of a storage, which is copied only if it is not on the CPU."""
    storage = typed.untyped() if typed.device.type == "cpu" else typed.untyped().cpu()
    return memoryview(storage)[: storage.nbytes() - storage.nbytes() % typed.dtype.itemsize]
