"""Shared memory as files without names, which the system frees when the last process lets go of them."""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
from multiprocessing import reduction
from typing import Any

from rushlight import UntypedStorage

# Python's own mmap object would hold a second descriptor for every mapping.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_libc.mmap.restype = ctypes.c_void_p
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_MAP_FAILED = ctypes.c_void_p(-1).value

# By device and inode, so that memory which arrives twice has one address and overlaps can be seen.
_mappings: weakref.WeakValueDictionary[tuple[int, int, int], Any] = weakref.WeakValueDictionary()


def _release_with(owner: object, release: Any, *arguments: Any) -> None:
    # Not at exit: tensors may be used after that, and the system releases everything anyway.
    weakref.finalize(owner, release, *arguments).atexit = False


def _new_descriptor() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("rushlight")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class SharedFile:
    """A new file in memory, or the owner of `descriptor`. `multiprocessing` hands the same file to other processes."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = _new_descriptor() if descriptor is None else descriptor
        _release_with(self, os.close, self.descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received_file, (reduction.DupFd(self.descriptor),)

    def __len__(self) -> int:
        return os.fstat(self.descriptor).st_size

    def resize(self, nbytes: int) -> None:
        """Cut or extend the file."""
        os.ftruncate(self.descriptor, nbytes)

    def write(self, data: Any, offset: int) -> None:
        """Copy the bytes of `data` to `offset`."""
        left = memoryview(data)
        while left:
            written = os.pwrite(self.descriptor, left, offset)
            left, offset = left[written:], offset + written

    def read_into(self, target: Any, offset: int) -> Any:
        """Fill `target` with the bytes at `offset`, and return it."""
        left = memoryview(target)
        while left:
            count = os.preadv(self.descriptor, [left], offset)
            if not count:
                raise EOFError(f"shared memory ends at byte {offset}, {len(left)} short of what was expected")
            left, offset = left[count:], offset + count
        return target

    def mapping(self, nbytes: int) -> Any:
        """A writable buffer over the start of the file. It keeps the file, as `shared_file`."""
        status = os.fstat(self.descriptor)
        key = (status.st_dev, status.st_ino, nbytes)
        if (known := _mappings.get(key)) is not None:
            return known
        length = max(nbytes, 1)
        address = _libc.mmap(None, length, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, self.descriptor, 0)
        if address == _MAP_FAILED:
            raise RuntimeError(f"cannot map {nbytes} bytes of shared memory: {os.strerror(ctypes.get_errno())}")
        buffer: Any = (ctypes.c_ubyte * nbytes).from_address(address)
        buffer.shared_file = self
        _release_with(buffer, _libc.munmap, address, length)
        _mappings[key] = buffer
        return buffer


def _received_file(handle: Any) -> SharedFile:
    return SharedFile(handle.detach())


def share(storage: UntypedStorage) -> SharedFile:
    """The file that holds `storage`, which is first moved into one if need be."""
    if not storage.is_shared():
        if storage.device.type != "cpu":
            raise RuntimeError(f"only CPU memory can be shared, got a storage on {storage.device}")
        try:
            file = SharedFile()
            file.resize(storage.nbytes())
        except OSError as error:
            raise RuntimeError(
                f"cannot share {storage.nbytes()} bytes (each shared storage holds a file descriptor): {error}"
            ) from error
        storage._move_to_buffer(file.mapping(storage.nbytes()))
    return storage.owner.shared_file
