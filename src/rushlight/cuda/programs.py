"""CUDA source to launched kernel: NVRTC compiles it on first use, and the machine code is kept on disk."""

from __future__ import annotations

import functools
import struct
from pathlib import Path
from typing import Any

from cuda.bindings import driver, nvrtc

from rushlight.cuda.context import MOST_ARGUMENT_BYTES, Gpu, gpu_at, thread
from rushlight.cuda.status import STREAM, call, fail
from rushlight.cuda.transfers import upload_bytes
from rushlight.toolchain.code_cache import cached
from rushlight.toolchain.loops import ceil_div

FOLDER = Path(__file__).parent / "kernels"
MOST_THREADS = 256  # `kMostThreads` in kernels/types.cuh
# As on the CPU, a product and a sum are fused only where the source says `fma`.
_OPTIONS = ("--std=c++20", "--device-as-default-execution-space", "--fmad=false")


@functools.cache
def source_of(name: str) -> str:
    """The text of a file in `kernels/`."""
    return (FOLDER / name).read_text(encoding="utf-8")


@functools.cache
def _headers() -> dict[bytes, bytes]:
    return {path.name.encode(): path.read_bytes() for path in sorted(FOLDER.glob("*.cuh"))}


def _nvrtc(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise RuntimeError(f"NVRTC error: {function.__name__} returned {status.name}")
    return results[0] if len(results) == 1 else results


def _fetch(program: Any, size_of: Any, fill: Any) -> bytes:
    buffer = bytearray(_nvrtc(size_of, program))
    _nvrtc(fill, program, buffer)
    return bytes(buffer)


def compile_source(source: str, architecture: int) -> bytes:
    """The machine code for an architecture, such as 90 for sm_90. It needs no GPU."""
    headers = _headers()
    program = _nvrtc(
        nvrtc.nvrtcCreateProgram, source.encode(), b"kernels.cu", len(headers), [*headers.values()], [*headers]
    )
    try:
        options = [option.encode() for option in (*_OPTIONS, f"--gpu-architecture=sm_{architecture}")]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0")
            raise RuntimeError(f"NVRTC could not compile for sm_{architecture} ({status.name}):\n{log.decode()}")
        return _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        _nvrtc(nvrtc.nvrtcDestroyProgram, program)


def machine_code(source: str, architecture: int) -> bytes:
    """`compile_source`, by way of the cache on disk."""
    key = source, architecture, _OPTIONS, _headers(), _nvrtc(nvrtc.nvrtcVersion)
    return cached("kernel.cubin", key, lambda: compile_source(source, architecture))[1]


@functools.cache
def _module(gpu: Gpu, source: str) -> Any:
    major, minor = gpu.capability
    image = machine_code(source, 10 * major + minor)
    gpu.enter()
    module = gpu.with_room(lambda: call(driver.cuModuleLoadData, image))
    address, size = call(driver.cuModuleGetGlobal, module, b"fault")
    upload_bytes(gpu, int(address), struct.pack("P", gpu.fault), size)
    return module


@functools.cache
def _function(gpu: Gpu, source: str, name: str) -> tuple[Any, int]:
    """A kernel's handle, and the size of its struct."""
    module = _module(gpu, source)
    gpu.enter()
    function = gpu.with_room(lambda: call(driver.cuModuleGetFunction, module, name.encode()))
    return function, call(driver.cuFuncGetParamInfo, function, 0)[1]


class Launch:
    """A kernel on one GPU, with its grid and the fixed end of its arguments. Call it with the rest.

    `source` includes `types.cuh` or a header above it, and has `RL_KERNEL(name, SomeStruct)`. That struct is `layout`,
    in the notation of the module `struct`, and then the pieces of `fixed`. Make one for each geometry, and keep it.
    """

    def __init__(
        self,
        index: int,
        source: str,
        name: str,
        grid: tuple[int, int],
        block: tuple[int, int],
        layout: str,
        *fixed: bytes,
    ) -> None:
        self._gpu = gpu_at(index)
        self._pieces, self._fixed = fixed, b"".join(fixed)  # a piece may hold device memory
        packer = struct.Struct(f"{layout}{len(self._fixed)}s")
        function, size = _function(self._gpu, source, name)
        if not size == packer.size <= MOST_ARGUMENT_BYTES:
            raise ValueError(f"the kernel `{name}` takes {size} bytes of arguments, but is given {packer.size}")
        self._pack = packer.pack_into
        self._shape = (function, *grid, 1, *block, 1, 0, STREAM) if all(grid) else None

    def __call__(self, *values: Any) -> None:
        if self._shape is None:
            return
        if thread.entered is not self._gpu:
            self._gpu.enter()
        self._pack(thread.arguments, 0, *values, self._fixed)
        (status,) = driver.cuLaunchKernel(*self._shape, thread.parameters, 0)
        if status:
            fail("cuLaunchKernel", status)


def power_of_two(count: int, most: int) -> int:
    """The least that reaches `count`, but no more than `most`."""
    return min(1 << max(count - 1, 0).bit_length(), most)


def for_threads(count: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """A grid and a block that have at least `count` threads."""
    threads = power_of_two(max(count, 32), MOST_THREADS)
    return (ceil_div(count, threads), 1), (threads, 1)


def for_teams(count: int, size: int, parts: int = 1) -> tuple[tuple[int, int], tuple[int, int]]:
    """The same for `count` teams of `size` threads, as `kernels/teams.cuh` needs them."""
    teams = power_of_two(max(count, 32 // size), MOST_THREADS // size)
    return (ceil_div(count, teams), parts), (size, teams)
