"""The driver's functions, for two imaginary GPUs. NVIDIA's real bindings call them, through `runtime.cpp`.

Device memory cannot be read or written by the host, no work is done until something waits for it, and a call that
breaks a documented rule gets the documented status.
"""

import bisect
import collections
import ctypes
import mmap
import threading
import time
import traceback

from cuda.bindings.driver import CUdevice_attribute, CUresult

from tests.stand_in import prototypes

GPUS, CAPACITY, ADDRESS_SPACE = 2, 16 << 30, 1 << 38
_ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "MULTIPROCESSOR_COUNT": 4,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "WARP_SIZE": 32,
    "L2_CACHE_SIZE": 1 << 20,
}
_MOST_POISONED = 1 << 20
_NO_RESERVE, _DISABLE_TIMING = 0x4000, 2

libc = ctypes.CDLL(None)
libc.mmap.restype, libc.mmap.argtypes = ctypes.c_void_p, [ctypes.c_size_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_long]
libc.mprotect.argtypes = libc.madvise.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]


class Refusal(Exception):
    """Ends a call with a status."""


def require(condition, name="INVALID_VALUE"):
    if not condition:
        raise Refusal(int(getattr(CUresult, f"CUDA_ERROR_{name}")))


def put(address, value, kind=ctypes.c_size_t):
    kind.from_address(address).value = value


def _reserve(nbytes, protection):
    return libc.mmap(0, nbytes, protection, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE, -1, 0)


class Event:
    def __init__(self, gpu, flags):
        self.gpu, self.flags = gpu, flags
        self.place, self.time = None, None


class Driver:
    def __init__(self, runtime, load_image):
        self.runtime, self.load_image = runtime, load_image
        runtime.run_kernel.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int]
        self.lock, self.thread = threading.RLock(), threading.local()
        self.is_present, self.is_started, self.version, self.capacity = True, False, 13000, CAPACITY
        self.calls = collections.Counter()
        self.failures = {}  # a status for the next call of a function, by its name
        self.crashes = []  # of the stand-in itself
        self.sticky = 0  # a kernel's fault, which every later wait returns
        self.work, self.done = collections.deque(), 0  # one queue, which is one of the orders that two GPUs allow
        self.start = self.top = _reserve(ADDRESS_SPACE, 0)
        self.owners = _reserve(ADDRESS_SPACE // 256, mmap.PROT_READ | mmap.PROT_WRITE)
        self.blocks, self.addresses, self.locked = {}, [], {}
        self.symbols, self.handles, self.entries = {}, {}, {}
        self.last_handle = 0x1000
        for name, value in {"owners": self.owners, "memory_start": self.start, "memory_bytes": ADDRESS_SPACE}.items():
            ctypes.c_size_t.in_dll(runtime, name).value = value
        self.finder = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(self.find_function)
        ctypes.c_void_p.in_dll(runtime, "find_function").value = ctypes.cast(self.finder, ctypes.c_void_p).value

    def entry(self, library, name, function):
        """A C function with the real one's prototype."""

        def call(*arguments):
            with self.lock:
                self.calls[name] += 1
                try:
                    require(self.is_started or name in ("cuInit", "cuDriverGetVersion"), "NOT_INITIALIZED")
                    return self.failures.pop(name, 0) or function(*(each or 0 for each in arguments)) or 0
                except Refusal as refusal:
                    return refusal.args[0]
                except BaseException:
                    self.crashes.append(traceback.format_exc())
                    return int(CUresult.CUDA_ERROR_UNKNOWN)

        return ctypes.CFUNCTYPE(ctypes.c_int, *prototypes.parameters(library, name))(call)

    def find_function(self, symbol):
        name = symbol.decode()
        if name.startswith("cu") and hasattr(self, name):
            if name not in self.entries:
                self.entries[name] = self.entry("driver", name, getattr(self, name))
            return ctypes.cast(self.entries[name], ctypes.c_void_p).value
        return None

    # Devices and contexts

    @property
    def gpu(self):
        """That of the thread's current context."""
        require(getattr(self.thread, "gpu", None) is not None, "INVALID_CONTEXT")
        return self.thread.gpu

    def new_handle(self, address, thing):
        self.last_handle += 16
        self.handles[self.last_handle] = thing
        put(address, self.last_handle)

    def held(self, handle, kind):
        require(isinstance(self.handles.get(handle), kind), "INVALID_HANDLE")
        return self.handles[handle]

    def cuInit(self, flags):
        require(flags == 0)
        require(self.is_present, "NO_DEVICE")
        self.is_started = True

    def cuDriverGetVersion(self, version):
        put(version, self.version, ctypes.c_int)

    def cuDeviceGetCount(self, count):
        put(count, GPUS, ctypes.c_int)

    def cuDeviceGet(self, device, ordinal):
        require(0 <= ordinal < GPUS, "INVALID_DEVICE")
        put(device, ordinal, ctypes.c_int)

    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, b"Stand-in\0", min(length, 9))

    def cuDeviceTotalMem(self, nbytes, device):
        put(nbytes, self.capacity)

    def cuDeviceGetAttribute(self, value, attribute, device):
        put(value, _ATTRIBUTES[CUdevice_attribute(attribute).name.removeprefix("CU_DEVICE_ATTRIBUTE_")], ctypes.c_int)

    def cuDevicePrimaryCtxRetain(self, context, device):
        self.new_handle(context, device)

    def cuCtxSetCurrent(self, context):
        self.thread.gpu = self.held(context, int)

    # The stream

    def queue(self, stream, action):
        require(stream in (0, 1), "INVALID_HANDLE")
        self.work.append(action)

    def drain(self, until=None):
        """Does the queued work. Only meanwhile can device memory be reached."""
        if self.work:
            libc.mprotect(self.start, self.top - self.start, mmap.PROT_READ | mmap.PROT_WRITE)
            while self.work and (until is None or self.done < until):
                action = self.work.popleft()
                self.sticky = self.sticky or action() or 0
                self.done += 1
            libc.mprotect(self.start, self.top - self.start, 0)
        return self.sticky

    def cuStreamSynchronize(self, stream):
        require(stream in (0, 1) and self.gpu >= 0, "INVALID_HANDLE")
        return self.drain()

    def cuStreamQuery(self, stream):
        require(self.gpu >= 0 and not self.work, "NOT_READY")

    def cuEventCreate(self, event, flags):
        require(flags < 4)
        self.new_handle(event, Event(self.gpu, flags))

    def cuEventDestroy(self, event):
        self.held(event, Event)
        del self.handles[event]

    def cuEventRecord(self, handle, stream):
        event = self.held(handle, Event)
        require(event.gpu == self.gpu, "INVALID_HANDLE")
        self.queue(stream, lambda: setattr(event, "time", time.perf_counter()))
        event.place = self.done + len(self.work)

    def cuEventQuery(self, event):
        require((self.held(event, Event).place or 0) <= self.done, "NOT_READY")

    def cuEventSynchronize(self, event):
        return self.drain(self.held(event, Event).place or 0)

    def cuEventElapsedTime(self, milliseconds, first, second):
        events = [self.held(handle, Event) for handle in (first, second)]
        require(all(each.place and not each.flags & _DISABLE_TIMING for each in events), "INVALID_HANDLE")
        require(all(each.place <= self.done for each in events), "NOT_READY")
        put(milliseconds, 1000 * (events[1].time - events[0].time), ctypes.c_float)

    def cuStreamWaitEvent(self, stream, event, flags):
        require(stream in (0, 1, 2) and self.gpu >= 0 and self.held(event, Event), "INVALID_HANDLE")

    # Memory. Addresses are never used twice, and a gap follows each block.

    def used(self):
        return sum(size for gpu, size in self.blocks.values() if gpu == self.gpu)

    def holds(self, address, nbytes):
        """Whether one block of the current GPU's has all those bytes."""
        start = self.addresses[bisect.bisect(self.addresses, address) - 1] if self.addresses else 0
        gpu, size = self.blocks.get(start, (None, 0))
        return gpu == self.gpu and start <= address and address + nbytes <= start + size

    def cuMemAlloc(self, pointer, nbytes):
        require(nbytes)
        require(self.used() + nbytes <= self.capacity, "OUT_OF_MEMORY")
        address, self.top = self.top, self.top + nbytes + -nbytes % mmap.PAGESIZE + mmap.PAGESIZE
        self.blocks[address] = self.gpu, nbytes
        self.addresses.append(address)
        ctypes.memset(self.owners + (address - self.start) // 256, self.gpu + 1, -(-nbytes // 256))
        poisoned = min(nbytes, _MOST_POISONED)  # fresh memory holds NaN, and no zeros to rely on
        libc.mprotect(address, poisoned, mmap.PROT_READ | mmap.PROT_WRITE)
        ctypes.memset(address, 0xFF, poisoned)
        libc.mprotect(address, poisoned, 0)
        put(pointer, address)

    def cuMemFree(self, address):
        """It does not wait, which the real one need not either, so work that still needs the block faults."""
        require(self.holds(address, 1) and address in self.blocks)
        _, nbytes = self.blocks.pop(address)
        ctypes.memset(self.owners + (address - self.start) // 256, 0, -(-nbytes // 256))
        libc.madvise(address, nbytes, mmap.MADV_DONTNEED)

    def cuMemGetInfo(self, free, total):
        put(free, self.capacity - self.used())
        put(total, self.capacity)

    def cuMemHostAlloc(self, pointer, nbytes, flags):
        require(nbytes and flags < 8 and self.gpu >= 0)
        require(nbytes <= CAPACITY, "OUT_OF_MEMORY")
        memory = mmap.mmap(-1, nbytes)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self.locked[address] = memory
        put(pointer, address)

    def cuMemFreeHost(self, address):
        require(self.gpu >= 0 and self.locked.pop(address, None) is not None)

    def is_locked(self, address, nbytes):
        return any(start <= address and address + nbytes <= start + len(each) for start, each in self.locked.items())

    def queue_move(self, stream, to, source, nbytes):
        self.queue(stream, lambda: ctypes.memmove(to, source, nbytes) and None)

    def cuMemcpyHtoDAsync(self, to, source, nbytes, stream):
        """Page-locked memory is read when the stream gets there. For any other, the driver may wait, and this does."""
        require(not self.start <= source < self.top and (self.holds(to, nbytes) or self.symbols.get(to) == nbytes))
        self.queue_move(stream, to, source, nbytes)
        return None if self.is_locked(source, nbytes) else self.drain()

    def cuMemcpyDtoHAsync(self, to, source, nbytes, stream):
        require(not self.start <= to < self.top and self.holds(source, nbytes))
        self.queue_move(stream, to, source, nbytes)

    def cuMemsetD8Async(self, to, byte, count, stream):
        require(self.holds(to, count))
        self.queue(stream, lambda: ctypes.memset(to, byte, count) and None)

    # Kernels

    def cuModuleLoadData(self, module, image):
        self.new_handle(module, (self.gpu, self.load_image(ctypes.string_at(image), self.gpu)))

    def symbol(self, module, name):
        gpu, library = self.held(module, tuple)
        require(gpu == self.gpu, "INVALID_HANDLE")
        require(hasattr(library, name), "NOT_FOUND")
        return ctypes.addressof(ctypes.c_char.in_dll(library, name))

    def cuModuleGetGlobal(self, pointer, nbytes, module, name):
        address = self.symbol(module, ctypes.string_at(name).decode())
        self.symbols[address] = 8
        put(pointer, address)
        put(nbytes, 8)

    def cuModuleGetFunction(self, function, module, name):
        name = ctypes.string_at(name).decode()
        address, size = (
            self.symbol(module, name),
            ctypes.c_long.from_address(self.symbol(module, f"{name}_bytes")).value,
        )
        self.new_handle(function, [self.gpu, address, size])

    def cuFuncGetParamInfo(self, function, position, offset, size):
        require(position == 0)
        put(offset, 0)
        put(size, self.held(function, list)[2])

    def cuLaunchKernel(self, function, *arguments):
        *sizes, shared_bytes, stream, parameters, extra = arguments
        gpu, address, nbytes = self.held(function, list)
        require(gpu == self.gpu, "INVALID_HANDLE")
        limits = 2**31 - 1, 65535, 65535, 1024, 1024, 64
        require(all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=True)))
        require(sizes[3] * sizes[4] * sizes[5] <= 256)  # the kernels' launch bounds
        require(parameters and not extra and not shared_bytes and nbytes <= 4096)
        copied = ctypes.create_string_buffer(ctypes.string_at(ctypes.c_size_t.from_address(parameters).value, nbytes))
        self.queue(stream, lambda: self.runtime.run_kernel(address, (ctypes.c_uint * 6)(*sizes), copied, gpu))
