"""Forward-mode differentiation with dual tensors, which carry a tangent beside their value."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from rushlight import _core
from rushlight.declare import Tensor
from rushlight.transforms import Batch, Forward
from rushlight.transforms.levels import is_inexact

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]

_open: list[Forward] = []  # one level at most, which all threads share


class UnpackedDualTensor(NamedTuple):
    """What `unpack_dual` returns."""

    primal: Tensor
    tangent: Tensor | None


def enter_dual_level() -> int:
    """Opens the level inside which tensors can have tangents, and returns its number."""
    if _open:
        raise RuntimeError("nested forward mode AD is not supported by dual_level; nest func.jvp instead")
    _open.append(Forward())
    return 0


def _level(caller: str, number: int | None) -> Forward:
    if not _open or number not in (None, 0):
        raise RuntimeError(f"{caller}(): no such level of forward AD exists; call it inside `with dual_level():`")
    return _open[0]


def exit_dual_level(*, level: int | None = None) -> None:
    """Closes the level, which drops every tangent."""
    _level("exit_dual_level", level)
    _open.pop().__exit__()


@contextlib.contextmanager
def dual_level() -> Iterator[int]:
    """Inside the block, dual tensors can be made, and operators carry their tangents along."""
    number = enter_dual_level()
    try:
        yield number
    finally:
        exit_dual_level(level=number)


def _inner_vmap(level: Forward, *tensors: Tensor) -> Any:
    """The level of a `vmap` inside the dual level, if it batches any of the tensors."""
    top = _core.top_level(tensors)
    if top is None or top.order <= level.order:
        return None
    if not isinstance(top, Batch):
        raise RuntimeError("dual tensors cannot be made or unpacked inside func.grad or func.jvp; use func.jvp instead")
    return top


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of `tensor` that has this tangent. Writing to it updates `tangent` too, if that is laid out alike."""
    current = _level("make_dual", level)
    for name, value in (("primal", tensor), ("tangent", tangent)):
        if not is_inexact(value):
            raise ValueError(
                f"make_dual(): expected the {name} to be floating point or complex, "
                f"got {value.dtype if isinstance(value, Tensor) else type(value).__name__}"
            )
    if tangent.shape != tensor.shape:
        raise RuntimeError(f"make_dual(): expected a tangent of size {list(tensor.shape)}, got {list(tangent.shape)}")
    if batch := _inner_vmap(current, tensor, tangent):
        return batch.wrap(make_dual(batch.spread(tensor), batch.spread(tangent)))
    if unpack_dual(tangent).tangent is not None:
        raise RuntimeError("make_dual(): a tangent cannot itself have a tangent at the same level")
    return current.paired(tensor, tangent.to(tensor.device, tensor.dtype), lent=True)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """A view of the tensor that has no tangent, and the tangent, or None if it has none."""
    if not _open and level is None:
        return UnpackedDualTensor(tensor, None)
    current = _level("unpack_dual", level)
    if batch := _inner_vmap(current, tensor):
        primal, tangent = unpack_dual(batch.unwrap(tensor))
        return UnpackedDualTensor(batch.wrap(primal), None if tangent is None else batch.wrap(tangent))
    with current.suspended():
        tangent = None if _core.is_inference_mode_enabled() else current.lend(tensor)
    return UnpackedDualTensor(current.paired(tensor, None), tangent)
