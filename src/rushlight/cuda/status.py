"""Turning the driver's status codes into exceptions. Every call of the driver goes through here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from cuda.bindings import driver

from rushlight.cuda.availability import OutOfMemoryError

# The legacy default stream, which PyTorch and CuPy also start on, so that tensors shared with them stay in order.
STREAM = driver.CUstream(driver.CU_STREAM_LEGACY)


def fail(name: str, status: Any) -> NoReturn:
    """Raises for the status that the function `name` returned."""
    kind = OutOfMemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
    raise kind(f"CUDA error: {name} returned {status.name}")


def call(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """What a function of the driver gives after its status: one value, or a tuple of several."""
    returned = function(*arguments)
    if returned[0]:
        fail(function.__name__, returned[0])
    return returned[1] if len(returned) == 2 else returned[1:]


def is_done(query: Callable[..., tuple[Any, ...]], handle: Any) -> bool:
    """The answer of `cuEventQuery` or `cuStreamQuery`."""
    (status,) = query(handle)
    if status and status != driver.CUresult.CUDA_ERROR_NOT_READY:
        fail(query.__name__, status)
    return not status
