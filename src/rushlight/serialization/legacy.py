"""The format from before PyTorch 1.6: five pickles in a row, then each storage after a count of its elements.

The fourth pickle is the object, and the fifth lists the keys of the storages in the order of their data. So tensors are
built first and filled afterwards. There are no checksums.
"""

from __future__ import annotations

import io
import pickle
import struct
from collections.abc import Callable
from typing import Any

from rushlight import UntypedStorage
from rushlight.serialization import MapLocation
from rushlight.serialization.files import BadCheckpoint, Sink, Source
from rushlight.serialization.pickler import Pickled, bytes_of
from rushlight.serialization.storages import Reference, place
from rushlight.serialization.tensors import waiting_checks
from rushlight.serialization.unpickler import Unpickle

MAGIC = 0x1950A86A20F9469CFC6C
VERSION = 1001
_MACHINE = {"protocol_version": VERSION, "little_endian": True, "type_sizes": {"short": 2, "int": 4, "long": 4}}
_COUNT = struct.Struct("<q")


def recognises(head: bytes) -> bool:
    """Whether a file starts with a pickle of the magic number, in any protocol."""
    return MAGIC.to_bytes(10, "little") in head[:24] or head.startswith(b"L%d" % MAGIC)


def write(sink: Sink, pickled: Pickled) -> None:
    """Write a whole checkpoint."""
    for header in (MAGIC, VERSION, _MACHINE):
        sink.write(pickle.dumps(header, 2))
    sink.write(pickled.data)
    sink.write(pickle.dumps(list(pickled.storages), 2))
    for typed in pickled.storages.values():
        data = bytes_of(typed)
        sink.write(_COUNT.pack(len(data) // typed.dtype.itemsize))
        sink.write(data)
    sink.flush()


def read(source: Source, unpickle: Unpickle, map_location: MapLocation) -> Any:
    """The object in a checkpoint. The stream is left at its end."""
    storages = _Storages(source, map_location)
    stream = _Bounded(source)
    checks: list[Callable[[], None]] = []
    token = waiting_checks.set(checks)
    try:
        _, version, _, result, keys = (unpickle(stream, storages.persistent_load) for _ in range(5))  # type: ignore[arg-type]
    finally:
        waiting_checks.reset(token)
    if type(version) is not int or version != VERSION:
        raise BadCheckpoint(f"{source.name} is not in version {VERSION} of the older format, the only one known")
    if type(keys) is not list or any(type(key) is not str for key in keys) or sorted(keys) != sorted(storages.unfilled):
        raise source.damaged("its list of storages is not what its tensors use")
    for key in keys:
        storages.fill(key)
    for check in checks:
        check()
    return result


class _Bounded:
    """A stream for the pickles that reports a read past the end, and takes no memory for a length that is not there."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def read(self, count: int) -> bytes:
        data = self.source.stream.read(count) if count <= self.source.end else b""
        if len(data) < count:
            raise self.source.damaged("it ends in the middle of a pickle")
        return data

    def readline(self) -> bytes:
        line = io.BytesIO()
        while (character := self.read(1)) != b"\n":
            line.write(character)
        return line.getvalue() + character


class _Storages:
    """The storages that the pickle has asked for, whose data is still to come."""

    def __init__(self, source: Source, map_location: MapLocation) -> None:
        self.source = source
        self.map_location = map_location
        self.room = source.end - source.start
        # Each has its reference, the memory to read into, and the storage that tensors were given.
        self.unfilled: dict[str, tuple[Reference, UntypedStorage, UntypedStorage]] = {}

    def persistent_load(self, identity: Any) -> Any:
        match identity:
            case ("module", module_class, _, _):  # the class of a saved module, with a copy of its source
                return module_class
        reference = Reference.parse(identity, self.source)
        if reference.key not in self.unfilled:
            self.room -= reference.nbytes
            if self.room < 0:
                raise self.source.damaged("its tensors need more bytes than it has")
            memory = UntypedStorage(reference.nbytes, device="cpu")
            self.unfilled[reference.key] = reference, memory, place(memory, reference.location, self.map_location)
        storage = self.unfilled[reference.key][2]
        match identity[5:]:
            case [(_, int(start), int(count))]:  # the oldest files may refer to a part of a storage
                size = reference.item_size
                storage = storage[start * size : (start + count) * size]
        return reference.wrap(storage)

    def fill(self, key: str) -> None:
        reference, memory, placed = self.unfilled.pop(key)
        (count,) = _COUNT.unpack(_Bounded(self.source).read(_COUNT.size))
        if count * reference.item_size != reference.nbytes:
            raise self.source.damaged(f"a storage of {reference.nbytes} bytes is recorded as {count} elements")
        for _ in self.source.fill(memoryview(memory)):
            pass
        if placed is not memory:
            placed.copy_(memory)
