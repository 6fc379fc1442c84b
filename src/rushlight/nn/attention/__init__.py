"""Choosing among PyTorch's attention kernels."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Sequence

from rushlight.backends.cuda import sdp_kernel as _sdp_kernel
from rushlight.lazy import submodule_loader

SDPBackend = enum.IntEnum(
    "SDPBackend", "ERROR MATH FLASH_ATTENTION EFFICIENT_ATTENTION CUDNN_ATTENTION OVERRIDEABLE", start=-1
)


def sdpa_kernel(
    backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False
) -> contextlib.AbstractContextManager[None]:
    """A block in which only those kernels may run. Ours stands for them all, and has higher derivatives too."""
    chosen = backends if isinstance(backends, Sequence) else [backends]
    for backend in chosen:
        if not isinstance(backend, SDPBackend):
            raise TypeError(f"sdpa_kernel(): expected members of SDPBackend, got {backend!r}")
    kernels = "FLASH_ATTENTION", "MATH", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"
    return _sdp_kernel(*(SDPBackend[kernel] in chosen for kernel in kernels))


__getattr__ = submodule_loader(__name__)
