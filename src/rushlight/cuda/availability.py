"""Whether there is a GPU to use, found out without loading more than it takes."""

from __future__ import annotations

import functools
import importlib.util
import os
from typing import Any, NamedTuple

_LIBRARIES = ("nvrtc", "cublas")
_INSTALL = "the `cuda` extra is not installed (pip install 'rushlight[cuda]')"


class Unavailable(RuntimeError, AssertionError):
    """PyTorch raises the first when it finds no driver, and the second when it was built without CUDA."""


class OutOfMemoryError(RuntimeError):
    """A device has no room for a tensor."""


class Survey(NamedTuple):
    """How many GPUs can be used, and what stands in the way if none can."""

    gpus: int
    obstacle: str = ""
    process: int = 0  # that started the driver


def has_driver() -> bool:
    import ctypes

    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def has_bindings() -> bool:
    namespace = importlib.util.find_spec("cuda")
    folders = (namespace and namespace.submodule_search_locations) or ()
    return all(any(os.path.isdir(os.path.join(each, name)) for each in folders) for name in ("bindings", "pathfinder"))


def library(name: str) -> Any:
    """One of NVIDIA's libraries, from its wheel or else from a CUDA toolkit. Calls of it keep the GIL."""
    import ctypes

    from cuda import pathfinder

    return ctypes.PyDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)


@functools.cache
def survey() -> Survey:
    """Looks once. Without a driver it imports nothing."""
    missing = [] if has_driver() else ["no NVIDIA driver was found (libcuda.so.1)"]
    if missing := missing + ([] if has_bindings() else [_INSTALL]):
        return Survey(0, ", and ".join(missing))
    from cuda.bindings import driver

    (status,) = driver.cuInit(0)
    if not status:
        status, version = driver.cuDriverGetVersion()
    if not status:
        status, count = driver.cuDeviceGetCount()
    if status or not count:
        return Survey(0, f"the NVIDIA driver found no GPU that it can use ({status.name})")
    if version < driver.CUDA_VERSION // 1000 * 1000:
        found = f"{version // 1000}.{version % 1000 // 10}"
        return Survey(0, f"the NVIDIA driver is for CUDA {found}, but {driver.CUDA_VERSION // 1000}.0 is needed")
    for name in _LIBRARIES:
        try:
            library(name)
        except (RuntimeError, OSError) as error:
            return Survey(0, f"lib{name} cannot be loaded, so {_INSTALL}: {str(error).partition(chr(10))[0]}")
    return Survey(count, process=os.getpid())


def require_gpu() -> int:
    """The number of GPUs, if there are any."""
    count, obstacle, _ = survey()
    if not count:
        raise Unavailable(f"cannot use CUDA: {obstacle}")
    return count


def refuse_forked_child() -> None:
    """The driver does not survive a fork, even if it was only asked how many GPUs there are."""
    if survey().process not in (0, os.getpid()):
        raise RuntimeError(
            "CUDA cannot be used in a forked child of a process that has used it, or has called `cuda.is_available()`; "
            "use 'spawn'"
        )
