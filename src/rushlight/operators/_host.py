"""Results that NumPy works out on the CPU, whichever device they are for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.declare import Tensor, journal


@functools.cache
def _numpy() -> Any:
    import numpy

    return numpy


def _as_array(numpy: Any, tensor: Tensor) -> Any:
    """`tensor.numpy(force=True)`, whose generality takes as long as LAPACK does over a small matrix."""
    plain = type(tensor) is Tensor and tensor.is_cpu and not (tensor.is_conj() or tensor.is_neg())
    if plain and tensor.is_contiguous() and (count := tensor.numel()):
        start = tensor.storage_offset() * tensor.element_size()
        return numpy.frombuffer(tensor.untyped_storage(), tensor.dtype.name, count, start).reshape(tensor.shape)
    return tensor.numpy(force=True)


def _fill(outs: Sequence[Tensor], routine: Callable[..., Any], inputs: Sequence[Tensor]) -> None:
    numpy = _numpy()
    with numpy.errstate(all="ignore"):
        arrays = routine(numpy, *[_as_array(numpy, tensor) for tensor in inputs])
        for out, array in zip(outs, arrays if len(outs) > 1 else [arrays], strict=True):
            host = out if out.is_cpu else out.new_empty(out.shape, device="cpu")
            _as_array(numpy, host)[...] = array
            if host is not out:
                out.copy_(host)


def fill_by_numpy(name: str, outs: Sequence[Tensor], routine: Callable[..., Any], inputs: Sequence[Tensor]) -> None:
    """Fills new tensors from `routine(numpy, *arrays)`, which `explain` and the profiler show as a kernel."""
    if inputs[0].is_meta or not any(map(Tensor.numel, outs)):
        return
    if journal.is_open():
        with journal.span(f"{name} in NumPy", "kernel", device="cpu", dtype=inputs[0].dtype.name):
            _fill(outs, routine, inputs)
    else:
        _fill(outs, routine, inputs)
