"""Results that NumPy works out on the CPU, whichever device they are for."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Tensor


def store_array(out: Tensor, array: Any) -> None:
    """Fills `out` from a NumPy array of its shape."""
    host = out if out.is_cpu else out.new_empty(out.shape, device="cpu")
    host.numpy()[...] = array
    if host is not out:
        out.copy_(host)
