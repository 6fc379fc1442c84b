"""PyTorch's small private functions. `names.ALIASES` says where each appears."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import rushlight
from rushlight import Tensor


def require(condition: object, message: str) -> None:
    """An `assert` that `python -O` keeps."""
    if not condition:
        raise AssertionError(message)


def check_with(error_type: type[Exception], cond: object, message: Callable[[], str] | None = None) -> None:
    """Raises, with the text that `message` returns, unless the condition holds; for a tensor, in every element."""
    if not (cond.all() if isinstance(cond, Tensor) else cond):
        raise error_type("a condition that was checked is false" if message is None else message())


def softmax_backward(grad_output: Tensor, output: Tensor, dim: int, input_dtype: rushlight.dtype) -> Tensor:
    """The gradient of a softmax's input, from that of its result."""
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


def parse_to(*args: Any, **kwargs: Any) -> tuple[Any, Any, bool, Any]:
    """The device, dtype, `non_blocking` and memory format among the arguments of `to`."""
    given = {"device": None, "dtype": None, "non_blocking": False, "memory_format": None} | kwargs
    for argument in (*args, kwargs.get("tensor")):
        if isinstance(argument, Tensor):
            given.update(device=argument.device, dtype=argument.dtype)
        elif argument is not None:
            given[{bool: "non_blocking", rushlight.dtype: "dtype"}.get(type(argument), "device")] = argument
    device = None if given["device"] is None else rushlight.device(given["device"])
    return device, given["dtype"], bool(given["non_blocking"]), given["memory_format"]


def check(cond: object, message: Callable[[], str] | None = None) -> None:
    """`check_with`, for a `RuntimeError`."""
    check_with(RuntimeError, cond, message)


def hint(*args: object, **kwargs: object) -> None:
    """Advice to a graph compiler, which has no effect on code that runs eagerly."""


def keep(*args: object, **kwargs: object) -> Callable[[Any], Any]:
    """A decorator, with any arguments, that prepares a function for an exporter and so changes nothing here."""
    return lambda function: function


def is_compile_supported(device_type: str) -> bool:
    """Whether `compile` fuses operators on that type of device."""
    return device_type in ("cpu", "cuda")


def is_autocast_cpu_enabled() -> bool:
    """The older spelling of `is_autocast_enabled("cpu")`."""
    return bool(rushlight.is_autocast_enabled("cpu"))


def get_autocast_cpu_dtype() -> Any:
    """The older spelling of `get_autocast_dtype("cpu")`."""
    return rushlight.get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> Any:
    """The older spelling of `get_autocast_dtype("cuda")`."""
    return rushlight.get_autocast_dtype("cuda")


class DispatchKey:
    """The names of those of PyTorch's layers that libraries mention as they are imported."""

    AutocastCPU, AutocastCUDA, AutocastXPU = "AutocastCPU", "AutocastCUDA", "AutocastXPU"


def dispatch_key_set(key: str) -> frozenset[str]:
    """A set of one key, which `|` joins with others."""
    return frozenset([key])


# In annotations: one value, or as many as the name says.
BroadcastingList = list


class Placement:
    """How a DTensor would lie on its ranks. Libraries write their plans in these even when they shard nothing."""


@dataclass(frozen=True)
class Replicate(Placement):
    pass


@dataclass(frozen=True)
class Shard(Placement):
    dim: int


@dataclass(frozen=True)
class Partial(Placement):
    reduce_op: str = "sum"


class BatchedSubscripts(nullcontext[None]):
    """Lets a batched position be a subscript inside the block, which here it can be anywhere."""
