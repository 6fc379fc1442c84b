"""Paths and streams: saving all or nothing, and saying what a file is when it is not a checkpoint."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import pickle
import re
import stat
from collections.abc import Iterator
from typing import IO, Any

# Small enough that a piece is still in cache when its checksum is taken.
PIECE_BYTES = 1 << 20

# Files that people mistake for checkpoints, by how they start. The first match wins.
_OTHER_KINDS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`",
    rb".{4}\0{4}\{": "a safetensors file; read it with safetensors.torch.load_file",
    rb"(\xef\xbb\xbf)?\s*<": "an HTML or XML page, probably the error page of a failed download",
    rb"GGUF": "a GGUF model",
    rb"\x93NUMPY": "a NumPy array; read it with numpy.load",
    rb"\x89HDF": "an HDF5 file",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed; decompress it first",
    rb".{257}ustar": "a tar archive. If it is a checkpoint from before PyTorch 0.2, load and save it again in PyTorch",
    rb"\x80[\x02-\x05]": "a plain pickle that save() did not write; if you trust it, read it with pickle.load",
    rb"\0+\Z": "all zero bytes at its start, as an interrupted download leaves it",
    rb"(\xef\xbb\xbf)?\s*[\[{]": "JSON text",
    rb"[^\0-\x08\x0e-\x1f]+\Z": "text",
}


class BadCheckpoint(RuntimeError, pickle.UnpicklingError):
    """A file is damaged or of the wrong kind. PyTorch raises one or the other of the base classes."""


def is_path(file: object) -> bool:
    """Whether `file` names a file, rather than being a stream."""
    return isinstance(file, str | os.PathLike)


class Source:
    """A checkpoint being read: the rest of a seekable stream."""

    def __init__(self, stream: IO[bytes], path: str | None) -> None:
        self.stream = stream
        self.path = path
        self.name = "the stream" if path is None else repr(path)
        self.start = stream.tell()
        self.head = stream.read(512)
        stream.seek(0, os.SEEK_END)
        self.end = stream.tell()
        stream.seek(self.start)

    def damaged(self, detail: str) -> BadCheckpoint:
        """The error for a checkpoint that is not whole."""
        return BadCheckpoint(f"{self.name} is truncated or damaged: {detail}")

    def wrong_kind(self) -> Exception:
        """The error for a file that does not start as a checkpoint does."""
        if not self.head:
            return EOFError(f"{self.name} is empty" if self.start == 0 else "the stream is at its end; seek(0) first")
        for pattern, kind in _OTHER_KINDS.items():
            if re.match(pattern, self.head, re.DOTALL):
                return BadCheckpoint(f"{self.name} is not a checkpoint: it is {kind}")
        return BadCheckpoint(f"{self.name} is not a checkpoint: it starts with {self.head[:16]!r}")

    def fill(self, destination: memoryview, stream: Any = None) -> Iterator[memoryview]:
        """Read until `destination` is full, and yield each piece as it arrives."""
        stream = stream or self.stream
        while destination:
            piece = destination[:PIECE_BYTES]
            if hasattr(stream, "readinto"):
                count = stream.readinto(piece)
            else:
                count = len(data := stream.read(len(piece)))
                piece[:count] = data
            if not count:
                raise self.damaged(f"it ends {len(destination)} bytes before a tensor's data does")
            yield piece[:count]
            destination = destination[count:]


@contextlib.contextmanager
def reading(file: Any) -> Iterator[Source]:
    """Open a path, or check a stream."""
    if is_path(file):
        with open(file, "rb") as stream:
            yield Source(stream, os.fspath(file))
        return
    if isinstance(file, io.TextIOBase):
        raise TypeError("expected a binary stream, got one opened as text; open it with 'rb'")
    if not (hasattr(file, "read") and hasattr(file, "seek")):
        raise AttributeError(f"expected a path, or a stream with read and seek, got {type(file).__name__}")
    if hasattr(file, "seekable") and not file.seekable():
        raise io.UnsupportedOperation("expected a stream that can seek; read this one into an io.BytesIO first")
    yield Source(file, None)


class Sink:
    """A stream that only goes forward, counts from where the checkpoint starts, and finishes partial writes."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.position = 0
        self.is_raw = isinstance(stream, io.RawIOBase)

    def write(self, data: bytes | memoryview) -> int:
        count = self.stream.write(data)
        # Only a raw stream may take less than it is given; what others return varies.
        while self.is_raw and (count := count or 0) < len(data):
            count += self.stream.write(memoryview(data)[count:]) or 0
        self.position += len(data)
        return len(data)

    def tell(self) -> int:
        return self.position

    def flush(self) -> None:
        if hasattr(self.stream, "flush"):
            self.stream.flush()


@contextlib.contextmanager
def writing(file: Any) -> Iterator[tuple[Sink, str]]:
    """Where to write a checkpoint, and the name for the folder inside it."""
    if is_path(file):
        path = os.fsdecode(file)
        stem = os.path.splitext(os.path.basename(path))[0]
        with _replacing(path) as stream:
            yield Sink(stream), stem if stem.isascii() and stem.isprintable() else "archive"
        return
    if isinstance(file, io.TextIOBase):
        raise TypeError("expected a binary stream, got one opened as text; open it with 'wb'")
    if not hasattr(file, "write"):
        raise AttributeError(f"expected a path, or a stream with write, got {type(file).__name__}")
    yield Sink(file), "archive"


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` if the block succeeds, and is removed if not."""
    earlier = os.stat(path) if os.path.exists(path) else None
    if earlier and not stat.S_ISREG(earlier.st_mode):  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            yield stream
        return
    if earlier and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    if not os.path.isdir(folder) or path.endswith(os.sep):
        raise RuntimeError(f"cannot save to {path!r}: the folder {os.path.dirname(path) or folder!r} does not exist")
    temporary = os.path.join(folder, f".{name[:50]}.{os.urandom(6).hex()}.partial")
    try:
        with open(temporary, "xb") as stream:
            if earlier:
                with contextlib.suppress(OSError):  # not every user or file system can
                    os.fchown(stream.fileno(), earlier.st_uid, earlier.st_gid)
                with contextlib.suppress(OSError):
                    os.fchmod(stream.fileno(), stat.S_IMODE(earlier.st_mode))
            yield stream
            if earlier:  # a power cut must not cost both the old file and the new
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
