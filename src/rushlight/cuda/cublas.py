"""The few functions of cuBLAS that products need. NVIDIA's bindings leave that library out, so they come by ctypes."""

from __future__ import annotations

import ctypes
import functools
from ctypes import c_int, c_int64, c_longlong, c_void_p
from typing import Any

from rushlight.cuda import availability
from rushlight.cuda.availability import OutOfMemoryError
from rushlight.cuda.context import Gpu

CUBLAS_STATUS_ALLOC_FAILED = 3
CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLAS_GEMM_DEFAULT = -1
CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 70, 77
CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_C_32F, CUDA_C_64F, CUDA_R_16BF = 0, 1, 2, 4, 5, 14


def _gemm_parameters(size: Any) -> tuple[Any, ...]:
    matrix = c_void_p, c_int, size, c_longlong  # the address, type, leading dimension and distance to the next
    return c_void_p, c_int, c_int, size, size, size, c_void_p, *matrix, *matrix, c_void_p, *matrix, size, c_int, c_int


PROTOTYPES = {
    "cublasCreate_v2": (c_void_p,),
    "cublasSetMathMode": (c_void_p, c_int),
    "cublasGemmStridedBatchedEx": _gemm_parameters(c_int),
    "cublasGemmStridedBatchedEx_64": _gemm_parameters(c_int64),
}


@functools.cache
def function(name: str) -> Any:
    """It returns a status, for `check`. Calls keep the GIL, so threads cannot interleave on a handle's workspace."""
    found = getattr(availability.library("cublas"), name)
    found.argtypes, found.restype = PROTOTYPES[name], c_int
    return found


def check(name: str, status: int) -> None:
    if status:
        kind = OutOfMemoryError if status == CUBLAS_STATUS_ALLOC_FAILED else RuntimeError
        raise kind(f"cuBLAS error: {name} returned the status {status}")


def _call(name: str, *arguments: Any) -> None:
    check(name, function(name)(*arguments))


@functools.cache
def handle_for(gpu: Gpu) -> c_void_p:
    """A new handle is on the default stream, and takes its factors from the host's memory."""
    handle = c_void_p()
    gpu.enter()
    gpu.with_room(lambda: _call("cublasCreate_v2", ctypes.byref(handle)))
    _call("cublasSetMathMode", handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
    return handle
