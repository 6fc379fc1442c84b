"""The zip format: a pickle, and an entry for each storage. Data moves between file and storage with no copy between."""

from __future__ import annotations

import contextlib
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from rushlight import UntypedStorage
from rushlight.serialization import MapLocation
from rushlight.serialization.files import PIECE_BYTES, BadCheckpoint, Sink, Source
from rushlight.serialization.pickler import Pickled, bytes_of
from rushlight.serialization.storages import Reference, place, target_device
from rushlight.serialization.unpickler import Unpickle

SIGNATURE = b"PK\x03\x04"
ALIGNMENT = 64
# The signature, and the lengths of the name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_PADDING_HEADER = struct.Struct("<2sH")
_ENCRYPTED = 1
_ZIP64_BYTES = 20  # the extra field that holds a large entry's two sizes
# Nothing that saves checkpoints compresses them, but people zip them again. They may then unpack to this many times
# the file's length, and some bytes more. A byte of pickle costs far more than one of data.
MOST_EXPANSION, FREE_DATA_BYTES, FREE_PICKLE_BYTES = 10, 1 << 26, 1 << 18


def write(sink: Sink, folder: str, pickled: Pickled) -> None:
    """Write a whole archive."""
    with zipfile.ZipFile(sink, "w") as archive:  # type: ignore[call-overload]

        def add(name: str, data: bytes | memoryview) -> None:
            entry = zipfile.ZipInfo(f"{folder or 'archive'}/{name}")
            entry.file_size, entry.CRC = len(data), 0
            is_large = len(data) * 1.05 > zipfile.ZIP64_LIMIT
            # Padding puts the data on a boundary, so that a mapped tensor is aligned.
            header_bytes = _LOCAL_HEADER.size + len(entry.filename) + _PADDING_HEADER.size + _ZIP64_BYTES * is_large
            padding = -(sink.tell() + header_bytes) % ALIGNMENT
            entry.extra = _PADDING_HEADER.pack(b"FB", padding) + b"Z" * padding
            with archive.open(entry, "w", force_zip64=is_large) as stream:
                for start in range(0, len(data), PIECE_BYTES):
                    stream.write(data[start : start + PIECE_BYTES])
            entry.extra = b""

        add("data.pkl", pickled.data)
        add(".storage_alignment", b"%d" % ALIGNMENT)
        add("byteorder", b"little")
        for key, typed in pickled.storages.items():
            add(f"data/{key}", bytes_of(typed))
        add("version", b"3\n")


def read(source: Source, unpickle: Unpickle, map_location: MapLocation, *, mapped: bool) -> Any:
    """The object in an archive."""
    archive = _Archive(source, mapped)
    if "byteorder" in archive.entries and archive.read("byteorder") != b"little":
        raise BadCheckpoint(f"{source.name} was saved on a big-endian machine, which is not supported")
    storages: dict[str, UntypedStorage] = {}

    def persistent_load(identity: Any) -> Any:
        reference = Reference.parse(identity, source)
        if reference.key not in storages:
            device = target_device(reference.location, map_location)
            if device is not None and device.type == "meta":
                storages[reference.key] = UntypedStorage(reference.nbytes, device=device)
            else:
                storages[reference.key] = place(archive.storage(reference), reference.location, map_location)
        return reference.wrap(storages[reference.key])

    return unpickle(io.BytesIO(archive.read("data.pkl")), persistent_load)


class _Archive:
    """The entries of a checkpoint's folder. Every length is checked against the file before memory is taken."""

    def __init__(self, source: Source, mapped: bool) -> None:
        self.source = source
        with self._reporting("its zip directory, which comes last, cannot be read"):
            self.zip = zipfile.ZipFile(source.stream)
        everything = self.zip.infolist()
        if min((entry.header_offset for entry in everything), default=0) != source.start:
            raise source.damaged("its zip directory does not describe the archive that it starts with")
        if sum(entry.compress_size for entry in everything) > source.end - source.start:
            raise source.damaged("its entries claim more bytes than it has")
        pickles = [entry for entry in everything if entry.filename.endswith(".pkl")]
        for entries, free in ((everything, FREE_DATA_BYTES), (pickles, FREE_PICKLE_BYTES)):
            if sum(entry.file_size for entry in entries) > MOST_EXPANSION * (source.end - source.start) + free:
                raise source.damaged(
                    f"it claims to unpack to over {MOST_EXPANSION} times its length. If it does, zip it with -0"
                )
        folder = self._find_folder([entry.filename for entry in everything])
        self.entries = {
            entry.filename[len(folder) :]: entry for entry in everything if entry.filename.startswith(folder)
        }
        if "constants.pkl" in self.entries:
            raise BadCheckpoint(f"{source.name} is a TorchScript program; save the model's state_dict() instead")
        # PyTorch can be told to leave checksums out, and then writes zeros.
        self.has_checksums = any(entry.CRC for entry in everything)
        self.mapping = UntypedStorage.from_file(source.path, False, source.end) if mapped else None

    def _find_folder(self, names: list[str]) -> str:
        for name in names:
            if name.rpartition("/")[2] == "data.pkl":
                return name.removesuffix("data.pkl")
        kind = "a NumPy archive; read it with numpy.load" if names[0].endswith(".npy") else f"a zip of {names[:3]}"
        raise BadCheckpoint(f"{self.source.name} is not a checkpoint, as it has no data.pkl: it is {kind}")

    @contextlib.contextmanager
    def _reporting(self, detail: str) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, NotImplementedError) as error:
            raise self.source.damaged(f"{detail} ({error})") from None

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if name not in self.entries:
            raise self.source.damaged(f"it has no entry {name}")
        entry = self.entries[name]
        # Python unpacks the other methods without a limit on the size of one piece.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or entry.flag_bits & _ENCRYPTED:
            raise self.source.damaged(f"{name} is encrypted, or compressed by another method than deflate")
        if entry.compress_type == zipfile.ZIP_STORED and entry.file_size > entry.compress_size:
            raise self.source.damaged(f"{name} claims more bytes than it can hold")
        return entry

    def _seek_data(self, entry: zipfile.ZipInfo) -> int:
        self.source.stream.seek(min(entry.header_offset, self.source.end))
        header = self.source.stream.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        signature, *lengths = _LOCAL_HEADER.unpack(header)
        start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
        if signature != SIGNATURE or start + entry.compress_size > self.source.end:
            raise self.source.damaged(f"{entry.filename} is not where the zip directory says")
        self.source.stream.seek(start)
        return start

    def _read_into(self, destination: memoryview, entry: zipfile.ZipInfo) -> None:
        checksum = 0
        self._seek_data(entry)
        is_stored = entry.compress_type == zipfile.ZIP_STORED
        with self._reporting(f"{entry.filename} cannot be unpacked"):
            for piece in self.source.fill(destination, None if is_stored else self.zip.open(entry)):
                checksum = zlib.crc32(piece, checksum) if self.has_checksums else 0
        if checksum != entry.CRC:
            raise self.source.damaged(f"the checksum of {entry.filename} does not match its data")

    def read(self, name: str) -> bytearray:
        entry = self._entry(name)
        data = bytearray(entry.file_size)
        self._read_into(memoryview(data), entry)
        return data

    def storage(self, reference: Reference) -> UntypedStorage:
        entry = self._entry(f"data/{reference.key}")
        if entry.file_size < reference.nbytes:
            raise self.source.damaged(f"{entry.filename} has {entry.file_size} bytes, not {reference.nbytes}")
        if self.mapping is not None and entry.compress_type == zipfile.ZIP_STORED:
            start = self._seek_data(entry)
            return self.mapping[start : start + entry.file_size]
        storage = UntypedStorage(entry.file_size, device="cpu")
        self._read_into(memoryview(storage), entry)
        return storage
