"""Weighted sums over windows, and the helpers that operators on images and volumes share."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight._core import suggests_channels_last
from rushlight.declare import (
    Device,
    DType,
    Ints,
    MemoryFormat,
    Tensor,
    channels_last,
    channels_last_3d,
    contiguous_format,
    float32,
    float64,
    int32,
    int64,
    kernels,
    ops,
    output,
    primitive,
)
from rushlight.operators._precision import in_full_precision

LARGEST_WINDOW_SIZE = 2**31 - 1
CPU = "cpu"
_MOST_KEPT_ELEMENTS = 1 << 15
_MOST_KEPT_CALLS = 8
_MEMORY_ORDERS = {4: (0, 2, 3, 1), 5: (0, 2, 3, 4, 1)}

# A result's shape and format, the kernel's arguments after the tensors, and the windows' own divisors.
_Sums = tuple[Ints, MemoryFormat | None, tuple[Any, ...], Tensor | None]

# For what depends only on shapes and options. A model asks for the same few again and again, and working one out takes
# longer than a small call itself.
remembered = functools.lru_cache(maxsize=128, typed=True)


def per_dimension(sizes: Ints, rank: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One size for each of `rank` spatial dimensions, from one for all or one for each."""
    if len(sizes) not in (1, rank):
        raise RuntimeError(f"expected {name} to have one number or {rank}, got {list(sizes)}")
    if min(sizes) < least or max(sizes) > LARGEST_WINDOW_SIZE:
        raise RuntimeError(f"expected {name} to be at least {least} and below 2**31, got {list(sizes)}")
    return tuple(sizes) * (rank // len(sizes))


def check_images(shape: Ints, rank: int) -> None:
    """Require channels and `rank` spatial dimensions, none of them empty, after an optional batch dimension."""
    if len(shape) not in (rank + 1, rank + 2) or 0 in shape[-rank - 1 :]:
        raise RuntimeError(f"expected {rank + 1} dimensions, none empty, or a batch of those, got shape {list(shape)}")


class Pooling:
    """The windows of a pooling call, checked, with one number for each spatial dimension in every attribute."""

    def __init__(
        self,
        shape: Ints,
        rank: int,
        kernel: Ints,
        stride: Ints | None,
        padding: Ints,
        dilation: Ints,
        ceil_mode: bool,
    ) -> None:
        self.kernel = per_dimension(kernel, rank, "kernel_size")
        self.stride = per_dimension(stride, rank, "stride") if stride else self.kernel
        self.padding = per_dimension(padding, rank, "padding", 0)
        self.dilation = per_dimension(dilation, rank, "dilation")
        check_images(shape, rank)
        self.counts = tuple(self._count(shape[axis], axis, ceil_mode) for axis in range(-rank, 0))

    def _count(self, size: int, axis: int, ceil_mode: bool) -> int:
        kernel, stride, padding, dilation = (
            self.kernel[axis],
            self.stride[axis],
            self.padding[axis],
            self.dilation[axis],
        )
        if 2 * padding > kernel:
            raise RuntimeError(f"expected padding of at most half the kernel size {kernel}, got {padding}")
        span = (kernel - 1) * dilation + 1
        count = (size + 2 * padding - span + (stride - 1 if ceil_mode else 0)) // stride + 1
        if (count - 1) * stride >= size + padding:
            count -= 1  # no window starts in the padding on the right
        if count < 1:
            raise RuntimeError(f"a window that spans {span} does not fit in a length of {size} padded by {padding}")
        starts_in_padding = range(-padding, min(0, count * stride - padding), stride)
        if dilation > size and any(start % dilation >= size for start in starts_in_padding):
            raise RuntimeError(f"with a dilation of {dilation}, a window holds nothing of a length of {size}")
        return count


def adaptive_sizes(shape: Ints, rank: int, output_size: Any) -> tuple[int, ...]:
    """The sizes that adaptive pooling is asked for: one for all dimensions, or one for each, where `None` keeps it."""
    listed = isinstance(output_size, (tuple, list))
    sizes = output_size if listed else (output_size,) * rank
    if listed and rank > 1 and len(shape) <= len(sizes):
        raise ValueError(f"expected more than {len(sizes)} dimensions, got shape {list(shape)}")
    if len(sizes) != rank or len(shape) not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"expected {rank} output sizes and {rank + 1} or {rank + 2} dimensions, "
            f"got {output_size} and shape {list(shape)}"
        )
    wanted = [own if size is None else operator.index(size) for size, own in zip(sizes, shape[-rank:], strict=True)]
    return per_dimension(tuple(wanted), rank, "output_size", 0)


def is_plain(option: Any) -> bool:
    """Whether an unchecked argument can be `remembered`: it cannot change, and is equal to nothing of another type."""
    return option is None or type(option) is int or (type(option) is tuple and set(map(type, option)) <= {int})


def format_for(ndim: int, interleaved: bool) -> MemoryFormat:
    """The memory format that has the channels last, or else the usual one."""
    return contiguous_format if not interleaved else channels_last if ndim == 4 else channels_last_3d


def format_of(input: Tensor) -> MemoryFormat:
    """The memory format that the order of `input`'s strides suggests."""
    return format_for(input.ndim, True) if suggests_channels_last(input) else contiguous_format


def laid_out(grad: Tensor, interleaved: bool) -> Tensor:
    """`grad` with its channels last or not, so that what is made of it lies as the operator's input did."""
    if suggests_channels_last(grad) == interleaved or grad.ndim not in _MEMORY_ORDERS:
        return grad
    return grad.to(memory_format=format_for(grad.ndim, interleaved))


def as_pooled(result: Tensor, input: Tensor, rank: int) -> Tensor:
    """`result` with the strides of PyTorch's pooling, which keeps the channels last in signals but not in volumes."""
    if rank == 3:
        return result.contiguous()
    if rank == 1 and input.stride(-1) != 1 and suggests_channels_last(input.unsqueeze(-2)):
        return result.mT.contiguous().mT
    return result


class Windows(NamedTuple):
    """Along one dimension, the stretches from `starts` to below `stops`. Only rising ones can be transposed.

    Each may have a row of `weights`, and one of `divisors`. All are on the CPU.
    """

    starts: Tensor
    stops: Tensor
    weights: Tensor | None = None
    divisors: Tensor | None = None

    def transposed(self, size: int) -> Windows:
        """For each of `size` positions, the run of windows that cover it, and its weights in them."""
        positions = ops.arange(size, device=CPU)
        starts, stops = (ops.searchsorted(ends, positions, right=True) for ends in (self.stops, self.starts))
        if self.weights is None:
            return Windows(starts, stops)
        count, taps = self.weights.shape
        covering = (starts.unsqueeze(1) + ops.arange(int((stops - starts).max()), device=CPU)).clamp_max(count - 1)
        places = (positions.unsqueeze(1) - self.starts[covering]).clamp(0, taps - 1)
        return Windows(starts, stops, self.weights[covering, places])


class Resampling:
    """How the last dimensions go from `sizes` to `counts`: by sums over windows, all divided by `divisor`.

    Each dimension has a function that makes its `Windows`, or `None` if it stays as it is. The kernel's tables are made
    when first needed, below every layer, and kept if they are small.
    """

    def __init__(
        self, sizes: Ints, counts: Ints, makers: Sequence[Callable[[], Windows] | None], divisor: int = 1
    ) -> None:
        self.sizes, self.counts, self.makers, self.divisor = tuple(sizes), tuple(counts), makers, divisor
        self.kept: dict[tuple[Any, ...], _Sums] = {}

    def tables(self, dtype: DType, device: Device, transposed: bool) -> tuple[list[Tensor | None], Tensor | None]:
        """The bounds and weights of three dimensions, and the windows' own divisors if they have any."""
        single = dtype.is_floating_point and dtype is not float64
        if single and max(*self.sizes, *self.counts) > LARGEST_WINDOW_SIZE:
            raise RuntimeError(f"expected lengths below 2**31, got {list(self.sizes)} and {list(self.counts)}")
        tables: list[Tensor | None] = [None, None] * (3 - len(self.sizes))
        divisors = None
        for axis, make in enumerate(self.makers, -len(self.sizes)):
            if make is None:
                tables += None, None
                continue
            windows = make()
            if windows.divisors is not None:
                own = windows.divisors.view(-1, *[1] * (-1 - axis)).to(device, float32 if single else dtype)
                divisors = own if divisors is None else divisors * own
            starts, stops, weights, _ = windows.transposed(self.sizes[axis]) if transposed else windows
            tables.append(ops.stack([starts, stops - starts]).to(device, int32 if single else int64))
            tables.append(
                None if weights is None else weights.t().contiguous().to(device, float32 if single else dtype)
            )
        return tables, divisors

    def prepare(self, input: Tensor, transposed: bool) -> _Sums:
        """What `window_sums` needs for inputs like this one."""
        tables, divisors = self.tables(input.dtype, input.device, transposed)
        shape, extents, layout = as_volumes(input, self.sizes if transposed else self.counts)
        if divisors is None:
            return shape, layout, (extents, self.divisor, *tables), None
        return shape, layout, (extents, 1, *tables), divisors * self.divisor

    def apply(self, input: Tensor, transposed: bool = False) -> Tensor:
        """The rule of `window_sums`."""
        dtype = input.dtype
        key = input.shape, dtype, input.device, suggests_channels_last(input), transposed
        if not (sums := self.kept.get(key)):
            sums = self.prepare(input, transposed)
            size = sum(table.numel() for table in (*sums[2], sums[3]) if isinstance(table, Tensor))
            if size <= _MOST_KEPT_ELEMENTS and len(self.kept) < _MOST_KEPT_CALLS:
                self.kept[key] = sums
        shape, layout, arguments, divisors = sums
        if divisors is not None:
            input = in_full_precision(input) / divisors if transposed else in_full_precision(input)
        out = output(shape, input.dtype, input, layout)
        if layout is None:
            kernels.window_sums(out, input, *arguments)
        else:
            kernels.window_sums(in_memory_order(out), in_memory_order(input), *arguments)
        if divisors is None:
            return out
        return (out if transposed else out.div_(divisors, rounding_mode="trunc" if dtype is int64 else None)).to(dtype)


@remembered
def _extents(shape: Ints, new_sizes: Ints, interleaved: bool) -> tuple[Ints, Ints]:
    """The shape of a result, and that of its input as [planes, depth, height, width, channels]."""
    leading, sizes = shape[: -len(new_sizes)], shape[-len(new_sizes) :]
    planes, channels = leading if interleaved else (math.prod(leading), 1)
    return (*leading, *new_sizes), (planes, *(1, 1, *sizes)[-3:], channels)


def as_volumes(input: Tensor, new_sizes: Ints) -> tuple[Ints, Ints, MemoryFormat | None]:
    """The two `_extents` of an operator that changes the last dimensions, and its format if the channels are last."""
    layout = format_of(input) if suggests_channels_last(input) and input.ndim == len(new_sizes) + 2 else None
    return *_extents(input.shape, new_sizes, layout is not None), layout


def in_memory_order(tensor: Tensor) -> Tensor:
    """A view of a batch of images or volumes with the channels as the last dimension."""
    return tensor.permute(_MEMORY_ORDERS[tensor.ndim])


def _window_sums_grad(grad: Tensor, plan: Any, transposed: bool, input_interleaved: bool) -> Tensor:
    return ops.window_sums(laid_out(grad, input_interleaved), plan, not transposed)


@primitive(forms="", grads={"input": _window_sums_grad})
def window_sums(input: Tensor, plan: Any, transposed: bool = False) -> Tensor:
    """`input` resampled as `plan`, a `Resampling`, says. The transpose adds each element over its window instead."""
    return plan.apply(input, transposed)
