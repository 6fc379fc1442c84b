"""Added dtypes. Their elements are moved as bits, and are decoded to a built-in dtype for arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import rushlight
from rushlight import _core
from rushlight.declare import Device, DType, Tensor, kernel_table, ops
from rushlight.extending.staging import as_bits, run_staged
from rushlight.operators.gathering import REPLACE
from rushlight.tensors.dtypes import BUILT_IN, compute_dtypes


class _Codec(NamedTuple):
    stored: DType
    decoded: DType
    decode: Callable[[Tensor], Tensor]
    encode: Callable[[Tensor], Tensor]


_codecs: dict[DType, _Codec] = {}


def define_dtype(
    name: str,
    *,
    stored: DType,
    decoded: DType,
    decode: Callable[[Tensor], Tensor],
    encode: Callable[[Tensor], Tensor],
    arithmetic: bool = True,
) -> DType:
    """Adds the dtype `rushlight.<name>`, which has the size of `stored` and is the same kind of number as `decoded`.

    `decode` takes a tensor of `stored` to one of `decoded`, element by element, and `encode` goes back. With
    `arithmetic`, a kernel that has no cell for the dtype runs on decoded copies, and its results are encoded.
    """
    if not name.isidentifier() or hasattr(rushlight, name):
        raise ValueError(f"define_dtype(): expected an identifier that is not yet a name in rushlight, got {name!r}")
    if stored not in BUILT_IN or decoded not in BUILT_IN or decoded is _core.bool:
        raise TypeError(f"define_dtype(): expected built-in dtypes that decode to numbers, got {stored} and {decoded}")
    category = 3 if decoded.is_complex else 2 if decoded.is_floating_point else 1
    dtype = _core.new_dtype(name, stored.itemsize, category)
    _codecs[dtype] = _Codec(stored, decoded, decode, encode)
    if arithmetic:
        compute_dtypes[dtype] = decoded
    setattr(rushlight, name, dtype)
    return dtype


def _decoded(value: Any) -> Any:
    """The built-in counterpart of a tensor of an added dtype, or of the dtype itself."""
    if isinstance(value, Tensor) and (codec := _codecs.get(value.dtype)):
        return codec.decode(value.view(codec.stored)).to(codec.decoded)
    return compute_dtypes.get(value, value) if isinstance(value, DType) else value


def _convert(to: Tensor, source: Tensor) -> None:
    source = _decoded(source)
    if codec := _codecs.get(to.dtype):
        to.view(codec.stored).copy_(codec.encode(source.to(codec.decoded)))
    else:
        to.copy_(source)


def _only_moves(kernel: _core.Kernel, args: tuple[Any, ...]) -> bool:
    if kernel.name in ("copy", "gather", "flip") or (kernel.name == "scatter" and args[-1] == REPLACE):
        return args[0].dtype is args[1].dtype
    return False


def _stand_in(kernel: _core.Kernel, device: Device, dtype: DType, args: tuple[Any, ...]) -> bool:
    added = {dtype, *(argument.dtype for argument in args if isinstance(argument, Tensor))}.difference(BUILT_IN)
    if not added:
        return False
    if _only_moves(kernel, args):
        to, source = as_bits(args[0]), as_bits(args[1])
        if kernel.name == "copy":
            to.copy_(source)
        else:
            kernel(to, source, *args[2:])
    elif kernel.name == "copy" and added & _codecs.keys():
        _convert(*args)
    elif kernel.name == "fill" and dtype in _codecs:
        value = ops.full((), args[1], dtype=_codecs[dtype].decoded, device=_core.cpu)
        args[0].fill_(value.to(dtype))
    elif added <= compute_dtypes.keys() and kernel.cpu_dtypes:
        run_staged(kernel, args, _decoded)
    else:
        return False
    return True


kernel_table.stand_ins.insert(0, _stand_in)  # before the devices', which then see only built-in dtypes
