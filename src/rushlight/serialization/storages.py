"""The references to storages in a checkpoint's pickle, and the devices that they go to."""

from __future__ import annotations

from typing import Any, NamedTuple

import rushlight
from rushlight import UntypedStorage
from rushlight.serialization import MapLocation
from rushlight.serialization.files import Source
from rushlight.serialization.names import StorageClass
from rushlight.tensors.typed_storages import TypedStorage


class Reference(NamedTuple):
    """What a pickle says about a storage. `dtype` is None for an untyped one."""

    key: str
    dtype: rushlight.dtype | None
    location: str
    nbytes: int

    @classmethod
    def parse(cls, identity: Any, source: Source) -> Reference:
        """Check a persistent id."""
        match identity:
            case ("storage", kind, str(key), str(location), int(count), *_) if count >= 0:
                if kind is UntypedStorage:
                    return cls(key, None, location, count)
                if type(kind) is StorageClass:
                    return cls(key, kind.dtype, location, count * kind.dtype.itemsize)
        raise source.damaged("its pickle refers to something that is not a storage")

    @property
    def item_size(self) -> int:
        """The bytes in each of the elements that the file counts."""
        return 1 if self.dtype is None else self.dtype.itemsize

    def wrap(self, storage: UntypedStorage) -> TypedStorage | UntypedStorage:
        """What the pickle expects in the place of this reference."""
        return storage if self.dtype is None else TypedStorage(wrap_storage=storage, dtype=self.dtype)


def target_device(location: str, map_location: MapLocation) -> rushlight.device | None:
    """Where a storage that was saved on `location` goes; None if only a function can tell."""
    if callable(map_location):
        return None
    wanted = map_location.get(location, location) if isinstance(map_location, dict) else map_location or location
    try:
        return UntypedStorage(0, device=wanted).device
    except (RuntimeError, AssertionError) as error:
        raise RuntimeError(
            f"cannot put a tensor that was saved on '{location}' on '{wanted}', which is not available here; "
            "pass map_location='cpu'"
        ) from error


def place(storage: UntypedStorage, location: str, map_location: Any) -> UntypedStorage:
    """Move a storage from the CPU to where `map_location` wants it."""
    device = target_device(location, map_location)
    if device is None:
        moved = map_location(storage, location)
        return place(storage, location, None) if moved is None else moved.untyped()
    return storage if device.type == "cpu" else UntypedStorage(storage.nbytes(), device=device).copy_(storage)
