"""Shapes and strides as the structs of `kernels/quads.cuh`, and dtypes as kernels know them."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from rushlight import _core
from rushlight.cuda.context import gpu_at
from rushlight.cuda.transfers import upload_bytes
from rushlight.declare import DType, Ints, Tensor
from rushlight.extending import describe_launch
from rushlight.tensors.dtypes import BUILT_IN
from rushlight.toolchain.loops import Axis, ceil_div, compute_dtype

Form: TypeAlias = tuple[DType, Ints, Ints]  # a tensor's dtype, shape and strides: all that a launch is planned from
Plan = TypeVar("Plan")

CODES = {dtype: code for code, dtype in enumerate(BUILT_IN)}
_NEAR_AXES = 4

# Launches are planned once for each geometry, and this many of each kind are remembered.
_MOST_PLANS = 4096
planned = functools.lru_cache(_MOST_PLANS)


def by_geometry(planner: Callable[..., Plan]) -> Callable[..., tuple[Plan, list[Any]]]:
    """The same, from a tuple of a kernel's arguments and any other facts, to a plan and the addresses and numbers.

    `planner` gets the facts, the GPU's number, and then the form of each tensor and the type of each other argument.
    """
    plans: dict[Any, Plan] = {}

    def find(arguments: tuple[Any, ...], *facts: Any) -> tuple[Plan, list[Any]]:
        key, values = describe_launch(arguments)
        plan = plans.get((key, facts))
        if plan is None:
            if len(plans) >= _MOST_PLANS:
                plans.clear()
            if len(devices := {each.device for each in arguments if isinstance(each, Tensor)}) > 1:
                raise RuntimeError(
                    f"expected all tensors to be on the same device, got {' and '.join(map(str, devices))}"
                )
            forms = [(x.dtype, x.shape, x.stride()) if isinstance(x, Tensor) else type(x) for x in arguments]
            plan = plans[key, facts] = planner(*facts, arguments[0].get_device(), *forms)
        return plan, values

    return find


COMPUTE_TYPES = {dtype: compute_dtype(dtype) for dtype in BUILT_IN}


def array(tensor: Tensor | None) -> tuple[int, int]:
    """The fields of an `Array`, whose layout is "Pq"."""
    return (0, 0) if tensor is None else (tensor.data_ptr(), CODES[tensor.dtype])


def words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def byte_strides(form: Form, shape: Ints | None = None) -> list[int]:
    """A tensor's strides in bytes, once it is broadcast to `shape`."""
    dtype, sizes, strides = form
    own = [0 if size == 1 else stride * dtype.itemsize for size, stride in zip(sizes, strides, strict=True)]
    return [0] * (len(shape or sizes) - len(sizes)) + own


class _WithFarAxes(bytes):
    memory: _core.UntypedStorage


def walk(index: int, axes: Sequence[Axis], tensors: int, before: bytes = b"") -> bytes:
    """A `Walk` for the GPU of that number."""
    near, far = (b"".join(words(*axis) for axis in part) for part in (axes[:_NEAR_AXES], axes[_NEAR_AXES:]))
    count, near = math.prod(axis[0] for axis in axes), near.ljust(8 * _NEAR_AXES * (1 + tensors), b"\0")
    if not far:
        return before + words(count, 0) + near
    memory = _core.UntypedStorage(len(far), device=gpu_at(index).device)
    upload_bytes(gpu_at(index), memory.data_ptr(), far, len(far))
    packed = _WithFarAxes(before + words(count, memory.data_ptr()) + near)
    packed.memory = memory
    return packed


def quad_count(axes: Sequence[Axis]) -> int:
    return ceil_div(axes[0][0], 4) * math.prod(axis[0] for axis in axes[1:]) if axes else 1


def quads(index: int, axes: Sequence[Axis], tensors: int) -> bytes:
    """The same as `Quads`."""
    length, *steps = axes[0] if axes else (1, *[0] * tensors)
    return walk(index, axes[1:], tensors, words(quad_count(axes), length, ceil_div(length, 4), *steps))
