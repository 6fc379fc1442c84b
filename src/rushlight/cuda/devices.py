"""Which GPUs there are, and which is current."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight import _core
from rushlight.cuda import availability
from rushlight.declare import Tensor
from rushlight.tensors.devices import backend_of, backends

if TYPE_CHECKING:
    from rushlight.cuda.context import Gpu

_loading = threading.RLock()


def load_backend() -> None:
    """Registers the back end, or says what is missing. It makes no context."""
    availability.require_gpu()
    from rushlight.cuda.backend import CudaBackend
    from rushlight.extending.devices import register_device

    with _loading:
        if "cuda" not in backends:
            register_device("cuda", CudaBackend())


def index_of(device: Any = None) -> int:
    """The number of the GPU that a device, a name, a number or None stands for."""
    if device is not None and not isinstance(device, int):
        device = _core.device(device)
        if device.name != "cuda":
            raise ValueError(f"expected a CUDA device, got {device}")
        device = device.index
    return current_device() if device is None else device


def gpu_of(device: Any = None) -> Gpu:
    """The same GPU itself."""
    return backend_of("cuda").gpu_at(index_of(device))


def is_available() -> bool:
    """Whether there is a GPU, its driver and the `cuda` extra."""
    return device_count() > 0


def device_count() -> int:
    """How many GPUs can be used."""
    return availability.survey().gpus


def init() -> None:
    """Starts the current GPU now, instead of at its first use."""
    gpu_of().enter()


def is_initialized() -> bool:
    """Whether this process has used a GPU."""
    return "cuda" in backends and any(gpu_of(index).is_started for index in range(device_count()))


def current_device() -> int:
    """The GPU that "cuda" stands for, on this thread."""
    return backend_of("cuda").current_device


def set_device(device: Any) -> None:
    """Makes a GPU the current one, on this thread. A negative number changes nothing."""
    if (index := index_of(device)) >= 0:
        backend_of("cuda").chosen.index = gpu_of(index).index


class device:
    """Makes a GPU the current one for a block. None or a negative number changes nothing."""

    def __init__(self, device: Any) -> None:
        self.idx = -1 if device is None else index_of(device)
        self.prev_idx = -1

    def __enter__(self) -> None:
        if self.idx >= 0:
            self.prev_idx = current_device()
            set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        if self.idx >= 0:
            set_device(self.prev_idx)


class device_of(device):
    """The same for the GPU that a tensor is on, if it is on one."""

    def __init__(self, obj: Tensor) -> None:
        super().__init__(obj.device if obj.is_cuda else None)


def synchronize(device: Any = None) -> None:
    """Waits for all the work on a GPU, and raises the first error that a kernel met."""
    gpu_of(device).synchronize()


class DeviceProperties(NamedTuple):
    """What `get_device_properties` tells."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    warp_size: int
    L2_cache_size: int


def get_device_properties(device: Any = None) -> DeviceProperties:
    """A GPU's name and sizes."""
    gpu = gpu_of(device)
    names = "MULTIPROCESSOR_COUNT", "MAX_THREADS_PER_MULTIPROCESSOR", "WARP_SIZE", "L2_CACHE_SIZE"
    return DeviceProperties(gpu.name(), *gpu.capability, gpu.total_memory(), *map(gpu.attribute, names))


def get_device_name(device: Any = None) -> str:
    """The name that the driver gives a GPU."""
    return gpu_of(device).name()


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """A GPU's major and minor compute capability."""
    return gpu_of(device).capability


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current GPU multiplies matrices of bfloat16."""
    return is_available() and get_device_capability() >= (8, 0)


def is_current_stream_capturing() -> bool:
    """Whether work is being recorded in a graph instead of run, which it never is."""
    return False
