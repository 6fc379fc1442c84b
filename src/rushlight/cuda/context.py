"""One GPU: its context, its memory, its stream and the errors that its kernels report."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from rushlight import _core
from rushlight.cuda.allocator import Allocator
from rushlight.cuda.availability import OutOfMemoryError, refuse_forked_child, require_gpu
from rushlight.cuda.status import STREAM, call, is_done

# `Fault` and `ErrorKind` in kernels/types.cuh.
_FAULT = struct.Struct("2i2q232s")
_ERRORS = (RuntimeError, ValueError, IndexError, TypeError, NotImplementedError, OverflowError)
MOST_ARGUMENT_BYTES = 4096


class _Thread(threading.local):
    """What each thread needs for launching. The driver has copied a launch's arguments by the time that it returns."""

    def __init__(self) -> None:
        self.entered: Gpu | None = None
        self.arguments = (ctypes.c_int64 * (MOST_ARGUMENT_BYTES // 8))()
        self._pointer = ctypes.c_void_p(ctypes.addressof(self.arguments))
        self.parameters = ctypes.addressof(self._pointer)


thread = _Thread()


class Gpu:
    """Its primary context, which is shared with any other library in the process, is made when first needed."""

    def __init__(self, index: int) -> None:
        self.index, self.device = index, _core.device("cuda", index)
        self.allocator = Allocator(self._obtain, self._give_back)
        self.is_started = False

    def attribute(self, name: str) -> int:
        """The value of `CU_DEVICE_ATTRIBUTE_<name>`."""
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call(driver.cuDeviceGetAttribute, attribute, self.handle)

    @functools.cached_property
    def handle(self) -> Any:
        refuse_forked_child()
        return call(driver.cuDeviceGet, self.index)

    @functools.cached_property
    def capability(self) -> tuple[int, int]:
        return self.attribute("COMPUTE_CAPABILITY_MAJOR"), self.attribute("COMPUTE_CAPABILITY_MINOR")

    def name(self) -> str:
        return call(driver.cuDeviceGetName, 256, self.handle).partition(b"\0")[0].decode()

    def total_memory(self) -> int:
        return call(driver.cuDeviceTotalMem, self.handle)

    def memory_info(self) -> tuple[int, int]:
        self.enter()
        return call(driver.cuMemGetInfo)

    @functools.cached_property
    def _context(self) -> Any:
        self.is_started = True
        return call(driver.cuDevicePrimaryCtxRetain, self.handle)

    def enter(self) -> None:
        """Makes this the GPU that the thread's calls of the driver are for."""
        if thread.entered is self:
            return
        refuse_forked_child()
        call(driver.cuCtxSetCurrent, self._context)
        # With several GPUs, another library may choose another at any time.
        thread.entered = self if require_gpu() == 1 else None

    def _obtain(self, size: int) -> int:
        self.enter()
        return int(call(driver.cuMemAlloc, size))

    def _give_back(self, addresses: list[int]) -> None:
        if addresses:
            self.enter()
            call(driver.cuStreamSynchronize, STREAM)
        for address in addresses:
            call(driver.cuMemFree, address)

    def with_room(self, action: Callable[[], Any]) -> Any:
        """Does something for which the driver itself needs memory, emptying the cache if that is what it takes."""
        try:
            return action()
        except OutOfMemoryError:
            self.allocator.empty_cache()
            return action()

    @functools.cached_property
    def fault(self) -> int:
        """The address of the record in which kernels leave an error."""
        address = self.with_room(lambda: self._obtain(_FAULT.size))
        call(driver.cuMemsetD8Async, address, 0, _FAULT.size, STREAM)
        return vars(self).setdefault("fault", address)  # threads that race here must agree

    @functools.cached_property
    def _fault_on_host(self) -> int:
        return vars(self).setdefault("_fault_on_host", int(call(driver.cuMemHostAlloc, _FAULT.size, 0)))

    def mark(self, timed: bool = False, blocking: bool = False) -> Mark:
        """The place behind all the work that is queued now."""
        flags = driver.CUevent_flags
        return Mark(self, (not timed) * flags.CU_EVENT_DISABLE_TIMING + bool(blocking) * flags.CU_EVENT_BLOCKING_SYNC)

    def is_idle(self) -> bool:
        self.enter()
        return is_done(driver.cuStreamQuery, STREAM)

    def synchronize(self) -> None:
        """Waits for the stream, and raises the first error that a kernel met. The GPU stays usable after that."""
        self.enter()
        call(driver.cuMemcpyDtoHAsync, self._fault_on_host, self.fault, _FAULT.size, STREAM)
        call(driver.cuStreamSynchronize, STREAM)
        kind, has_numbers, *numbers, text = _FAULT.unpack(ctypes.string_at(self._fault_on_host, _FAULT.size))
        if kind:
            call(driver.cuMemsetD8Async, self.fault, 0, _FAULT.size, STREAM)
            message = text.rstrip(b"\0").decode(errors="replace")
            message = message.format(*numbers) if has_numbers else message
            raise _ERRORS[kind - 1](f"{message} (in an earlier kernel on {self.device})")


class Mark:
    """A place in a GPU's stream: one of the driver's events."""

    handle = None

    def __init__(self, gpu: Gpu, flags: int) -> None:
        self.gpu, self._process = gpu, os.getpid()
        gpu.enter()
        self.handle = call(driver.cuEventCreate, flags)
        self.move()

    def move(self) -> None:
        """Puts it behind all the work that is queued now."""
        self.gpu.enter()
        call(driver.cuEventRecord, self.handle, STREAM)

    def is_passed(self) -> bool:
        self.gpu.enter()
        return is_done(driver.cuEventQuery, self.handle)

    def wait(self) -> None:
        self.gpu.enter()
        call(driver.cuEventSynchronize, self.handle)

    def hold_back(self, gpu: Gpu, stream: Any = STREAM) -> None:
        """Makes later work on a stream of `gpu` wait for it."""
        gpu.enter()
        call(driver.cuStreamWaitEvent, stream, self.handle, 0)

    def milliseconds_until(self, later: Mark) -> float:
        self.gpu.enter()
        return call(driver.cuEventElapsedTime, self.handle, later.handle)

    def __del__(self, finalizing: Any = sys.is_finalizing) -> None:
        if self.handle is not None and not finalizing() and os.getpid() == self._process:
            call(driver.cuEventDestroy, self.handle)


@functools.cache
def gpu_at(index: int) -> Gpu:
    """The GPU of that number."""
    if not 0 <= index < require_gpu():
        raise RuntimeError(f"expected a CUDA device index below {require_gpu()}, got {index}")
    return _gpus.setdefault(index, Gpu(index))


_gpus: dict[int, Gpu] = {}  # so that two threads that race get the same one


os.register_at_fork(after_in_child=lambda: setattr(thread, "entered", None))
