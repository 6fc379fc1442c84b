"""New tensors: uninitialised, filled with one value, made from data, or joined from others."""

from __future__ import annotations

from typing import Any, Unpack

from rushlight.declare import (
    Ints,
    MemoryFormat,
    Options,
    Scalar,
    Shape,
    Tensor,
    Tensors,
    composite,
    get_default_dtype,
    primitive,
)


@primitive(native=True, forms="function out", aten=".memory_format", aten_out=".out")
def empty(size: Shape, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor whose elements are whatever its memory held."""


@primitive(native=True, forms="function")
def empty_strided(size: Ints, stride: Ints, **options: Unpack[Options]) -> Tensor:
    """An uninitialised tensor with the given strides."""


@primitive(native=True, forms="function out")
def zeros(size: Shape, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""


@primitive(native=True, forms="function out")
def ones(size: Shape, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""


@primitive(native=True, forms="function out")
def full(size: Ints, fill_value: Scalar, **options: Unpack[Options]) -> Tensor:
    """A tensor in which every element is `fill_value`, whose type decides the default dtype."""


@composite(forms="function")
def scalar_tensor(s: Scalar, **options: Unpack[Options]) -> Tensor:
    """A tensor with no dimensions, of the default dtype whatever the number's type."""
    return full((), s, **options | {"dtype": options["dtype"] or get_default_dtype()})


@composite(native=True, forms="function")
def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of `data`: a number, an array, a tensor, or sequences of them nested up to 64 deep."""


@primitive(native=True, forms="function")
def empty_like(input: Tensor, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]) -> Tensor:
    """An uninitialised tensor with the shape of `input` and, by default, its dtype, device and order in memory."""


@primitive(native=True, forms="function")
def zeros_like(input: Tensor, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]) -> Tensor:
    """Zeros, in a tensor such as `empty_like` gives."""


@primitive(native=True, forms="function")
def ones_like(input: Tensor, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]) -> Tensor:
    """Ones, in a tensor such as `empty_like` gives."""


@primitive(native=True, forms="function")
def full_like(
    input: Tensor, fill_value: Scalar, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]
) -> Tensor:
    """`fill_value` throughout a tensor such as `empty_like` gives."""


def _like(input: Tensor, options: Options) -> Options:
    options["dtype"] = options["dtype"] or input.dtype
    options["device"] = options["device"] or input.device
    return options


@primitive(native=True, forms="method")
def new_empty(input: Tensor, size: Shape, **options: Unpack[Options]) -> Tensor:
    """`empty`, with this tensor's dtype and device by default."""


@composite(forms="method")
def new_empty_strided(input: Tensor, size: Ints, stride: Ints, **options: Unpack[Options]) -> Tensor:
    """`empty_strided`, with this tensor's dtype and device by default."""
    return empty_strided(size, stride, **_like(input, options))


@primitive(native=True, forms="method")
def new_zeros(input: Tensor, size: Shape, **options: Unpack[Options]) -> Tensor:
    """`zeros`, with this tensor's dtype and device by default."""


@primitive(native=True, forms="method")
def new_ones(input: Tensor, size: Shape, **options: Unpack[Options]) -> Tensor:
    """`ones`, with this tensor's dtype and device by default."""


@primitive(native=True, forms="method")
def new_full(input: Tensor, size: Ints, fill_value: Scalar, **options: Unpack[Options]) -> Tensor:
    """`full`, with this tensor's dtype and device by default."""


@composite(forms="method", namespace="rushlight")
def new_tensor(input: Tensor, data: Any, **options: Unpack[Options]) -> Tensor:
    """`tensor`, with this tensor's dtype and device by default."""
    return tensor(data, **_like(input, options))


def _cat_grad(grad: Tensor, tensors_shape: tuple[Ints, ...], dim: int) -> Tensors:
    if (0,) not in tensors_shape:
        return grad.split_with_sizes([shape[dim] for shape in tensors_shape], dim)
    # A tensor of shape (0,) was passed over, whatever the others' shapes.
    sizes = [shape[dim] for shape in tensors_shape if shape != (0,)]
    pieces = iter(grad.split_with_sizes(sizes, dim) if sizes else ())
    return [grad.new_zeros(0) if shape == (0,) else next(pieces) for shape in tensors_shape]


@primitive(
    native=True,
    forms="function out",
    aliases=("concat", "concatenate"),
    refuses_overlap=True,
    autocast="widest",
    grads={"tensors": _cat_grad},
)
def cat(tensors: Tensors, dim: int = 0) -> Tensor:
    """The tensors, joined along a dimension that they all have."""
