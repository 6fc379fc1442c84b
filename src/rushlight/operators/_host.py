"""Results that NumPy works out on the CPU, whichever device they are for."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Tensor, journal


def in_numpy(routine: str, input: Tensor) -> journal.span:
    """Shows a block to `explain` and the profiler as a kernel."""
    return journal.span(f"{routine} in NumPy", "kernel", device="cpu", dtype=input.dtype.name)


def store_array(out: Tensor, array: Any) -> None:
    """Fills `out` from a NumPy array of its shape."""
    host = out if out.is_cpu else out.new_empty(out.shape, device="cpu")
    host.numpy()[...] = array
    if host is not out:
        out.copy_(host)
