"""Page-locked memory, and copies between the host and a GPU."""

from __future__ import annotations

import collections
import ctypes
import functools
import weakref
from typing import Any

from cuda.bindings import driver

from rushlight.cuda.allocator import size_class
from rushlight.cuda.availability import OutOfMemoryError
from rushlight.cuda.context import Gpu, Mark, gpu_at
from rushlight.cuda.status import STREAM, call
from rushlight.declare import Tensor

# Up to this size an upload goes through our page-locked memory, since the driver may wait before it reads any other.
_MOST_STAGED = 4 << 20


class _Locked:
    """A block of page-locked memory, and the places in the streams up to which it is in use."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.address = int(call(driver.cuMemHostAlloc, size, driver.CU_MEMHOSTALLOC_PORTABLE))
        self.marks: dict[Gpu, Mark] = {}
        self.is_awaited = False  # whether a GPU may still be writing it

    def wait(self) -> None:
        for mark in self.marks.values():
            mark.wait()
        self.is_awaited = False

    def note_use(self, gpu: Gpu) -> None:
        if gpu in self.marks:
            self.marks[gpu].move()
        else:
            self.marks[gpu] = gpu.mark()

    def release(self) -> None:
        _spare[self.size].append(self)


_spare: dict[int, collections.deque[_Locked]] = collections.defaultdict(collections.deque)  # the oldest first


def _take(gpu: Gpu, nbytes: int) -> _Locked:
    """The host writes out of stream order, so it gets a block again only when the GPU has finished with it."""
    gpu.enter()  # which stops a forked child, whose spare blocks are its parent's too
    size = size_class(nbytes)
    try:
        block = _spare[size].popleft()
    except IndexError:
        pass
    else:
        if all(mark.is_passed() for mark in block.marks.values()):
            block.is_awaited = False
            return block
        _spare[size].appendleft(block)
    gpu.enter()
    try:
        return _Locked(size)
    except OutOfMemoryError:
        empty_cache(gpu)
        return _Locked(size)


def empty_cache(gpu: Gpu) -> None:
    """Gives back the page-locked memory that no tensor holds."""
    for spare in list(_spare.values()):
        while spare:
            block = spare.popleft()
            block.wait()
            gpu.enter()
            call(driver.cuMemFreeHost, block.address)


class _Buffer(ctypes.Array[ctypes.c_ubyte]):
    """The bytes of a block, for a storage to borrow."""

    _type_, _length_ = ctypes.c_ubyte, 0
    block: _Locked


@functools.lru_cache(256)
def _buffer_type(nbytes: int) -> Any:
    return type("PageLocked", (_Buffer,), {"_length_": nbytes})


def locked_buffer(gpu: Gpu, nbytes: int) -> Any:
    """A buffer of page-locked memory, which goes back to the cache when it dies."""
    block = _take(gpu, max(nbytes, 1))
    buffer = _buffer_type(nbytes).from_address(block.address)
    buffer.block = block
    weakref.finalize(buffer, block.release).atexit = False
    return buffer


def block_of(tensor: Tensor) -> _Locked | None:
    """The page-locked block that a CPU tensor lies in, if it does."""
    owner = tensor.untyped_storage().owner
    return owner.block if isinstance(owner, _Buffer) else None


def start_copy(to: Tensor, source: Tensor) -> bool:
    """Queues a copy between contiguous twins, if the one on the CPU is page-locked, and says whether it did."""
    host, far = (source, to) if source.is_cpu else (to, source)
    if (block := block_of(host)) is None:
        return False
    gpu = gpu_at(far.get_device())
    gpu.enter()
    copy = driver.cuMemcpyHtoDAsync if source.is_cpu else driver.cuMemcpyDtoHAsync
    call(copy, to.data_ptr(), source.data_ptr(), to.nbytes, STREAM)
    block.note_use(gpu)
    block.is_awaited |= to.is_cpu
    return True


def finish_copy(tensor: Tensor) -> None:
    """An upload is read by the host at once, and yet must come after a download that is still in the stream."""
    if (block := block_of(tensor)) and block.is_awaited:
        block.wait()


def upload_bytes(gpu: Gpu, to: int, source: int | bytes, nbytes: int) -> None:
    """Queues a copy of bytes, or of the memory at a host address, which may change as soon as this returns."""
    block = _take(gpu, nbytes)
    ctypes.memmove(block.address, source, nbytes)
    gpu.enter()
    call(driver.cuMemcpyHtoDAsync, to, block.address, nbytes, STREAM)
    block.note_use(gpu)
    block.release()


def upload(to: Tensor, source: Tensor) -> None:
    gpu = gpu_at(to.get_device())
    if to.nbytes <= _MOST_STAGED:
        upload_bytes(gpu, to.data_ptr(), source.data_ptr(), to.nbytes)
        return
    gpu.enter()
    call(driver.cuMemcpyHtoDAsync, to.data_ptr(), source.data_ptr(), to.nbytes, STREAM)
    call(driver.cuStreamSynchronize, STREAM)  # the source may have been locked by anyone, and then it is read late


def download(to: Tensor, source: Tensor) -> None:
    gpu = gpu_at(source.get_device())
    gpu.enter()
    call(driver.cuMemcpyDtoHAsync, to.data_ptr(), source.data_ptr(), to.nbytes, STREAM)
    gpu.synchronize()
