"""PyTorch's small private functions. `names.ALIASES` says where each appears."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import rushlight
from rushlight import Tensor, _core
from rushlight.interception.dispatch_modes import TorchDispatchMode
from rushlight.tensors import printing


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


def check_async(input: Tensor, assert_msg: str = "an assertion about a tensor failed") -> None:
    """Raises unless the only element is true."""
    check(bool(input), lambda: assert_msg)


def shape_as_tensor(input: Tensor) -> Tensor:
    """The sizes, as integers on the CPU."""
    return rushlight.tensor(input.shape, dtype=rushlight.int64, device="cpu")


def flatten_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """All their elements, as one vector."""
    return rushlight.cat([tensor.reshape(-1) for tensor in tensors])


def unflatten_tensors(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Views of what `flatten_tensors` gave, in the shapes of `tensors`."""
    starts = itertools.accumulate((tensor.numel() for tensor in tensors), initial=0)
    return tuple(flat.narrow(0, at, like.numel()).view_as(like) for like, at in zip(tensors, starts, strict=False))


def group_tensors(tensorlistlist: Sequence[Sequence[Any]], with_indices: bool = False) -> dict[Any, Any]:
    """Parallel lists, divided by the device and dtype of the first one's tensors, each group with its positions."""
    places: dict[Any, list[int]] = {}
    for index, tensor in enumerate(tensorlistlist[0]):
        places.setdefault((tensor.device, tensor.dtype), []).append(index)
    return {
        kind: ([[each[i] for i in indices if each] for each in tensorlistlist], indices if with_indices else [])
        for kind, indices in places.items()
    }


def compress_indices(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    """Where each of `size` rows starts, and the last ends, among sorted row numbers."""
    return rushlight.searchsorted(input, rushlight.arange(size + 1, device=input.device), out_int32=out_int32)


def expand_indices(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    """The row and the column of each entry of a compressed matrix."""
    pair = [rushlight.repeat_interleave(crow_indices.diff()), col_indices]
    return rushlight.stack(pair[::-1] if transpose else pair).to(rushlight.int32 if out_int32 else rushlight.int64)


def elements_text(tensor: Tensor, indent: int) -> str:
    """The part of `repr(tensor)` that is in square brackets."""
    return printing._format_elements(tensor.detach(), indent) if tensor.numel() else "[]"


def with_notes(text: str, suffixes: Sequence[str], indent: int, force_newline: bool) -> str:
    """The rest of it."""
    return printing._append_notes(text, iter(suffixes), indent, force_newline) + ")"


def default_device_type() -> str:
    """The type of the device on which factories make tensors."""
    return rushlight.get_default_device().type


def is_transformed(tensor: Tensor) -> bool:
    """Whether one of the function transforms follows it."""
    return _core.any_transformed((tensor,))


def count_dispatch_modes() -> int:
    """How many this thread has entered."""
    return len(TorchDispatchMode._stack.modes)


CollateFunction = Callable[[list[Any]], Any]
TensorMeta = type(Tensor)
