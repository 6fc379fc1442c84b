"""Convolutions and their transposes, over one to three dimensions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.linear import reset_weight_and_bias
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import Sizes, _reverse_repeat_tuple, add_parameter, repeated, shows

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """The settings and parameters of a convolution. Sizes come as tuples, with an item for each dimension."""

    _dims: int
    _function: str

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, got {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode
        self.transposed, self.output_padding = transposed, output_padding
        self._reversed_padding_repeated_twice = self._margins()
        add_parameter(self, "weight", self._weight_shape(in_channels), device, dtype)
        add_parameter(self, "bias", out_channels, device, dtype, wanted=bias)
        self.reset_parameters()

    def _margins(self) -> Sequence[int]:
        """The padding as `F.pad` takes it."""
        if not isinstance(self.padding, str):
            return _reverse_repeat_tuple(self.padding, 2)
        if self.padding == "valid":
            return [0, 0] * len(self.kernel_size)
        if self.padding != "same":
            raise ValueError(f"padding must be sizes, 'valid' or 'same', got {self.padding!r}")
        if set(self.stride) != {1}:
            raise ValueError(f"padding='same' needs a stride of 1, got {self.stride}")
        spans = [step * (size - 1) for size, step in zip(self.kernel_size, self.dilation, strict=True)]
        return [margin for span in reversed(spans) for margin in (span // 2, (span + 1) // 2)]

    def _weight_shape(self, in_channels: int) -> tuple[int, ...]:
        if self.groups < 1 or in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{in_channels} and {self.out_channels} channels cannot be split into {self.groups} groups"
            )
        whole, split = (in_channels, self.out_channels) if self.transposed else (self.out_channels, in_channels)
        return whole, split // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        reset_weight_and_bias(self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.kernel_size), (1,) * len(self.kernel_size)
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1, "bias": True}
        always = "{in_channels}, {out_channels}", "kernel_size", "stride"
        return shows(*always, *usual.items(), ("padding_mode", "zeros"))(self)


class _ConvForward(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        window, step, spacing, none = (repeated(self._dims, size) for size in (kernel_size, stride, dilation, 0))
        margin = padding if isinstance(padding, str) else repeated(self._dims, padding)
        rest = groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, window, step, margin, spacing, False, none, *rest)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return getattr(F, self._function)(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(f"a transposed convolution pads by sizes, with zeros; got {padding!r}, {padding_mode!r}")
        sizes = kernel_size, stride, padding, dilation, output_padding
        window, step, margin, spacing, extra = (repeated(self._dims, size) for size in sizes)
        rest = groups, bias, padding_mode, device, dtype
        super().__init__(in_channels, out_channels, window, step, margin, spacing, True, extra, *rest)

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> Sequence[int]:
        """What to add at the far ends so that the result has `output_size`."""
        if output_size is None:
            return self.output_padding
        dims = num_spatial_dims
        if len(output_size) not in (dims, input.ndim):
            raise ValueError(f"output_size must have {dims} or {input.ndim} items, got {list(output_size)}")
        extras = []
        for axis in range(-dims, 0):
            span = (dilation[axis] if dilation else 1) * (kernel_size[axis] - 1) + 1
            least = (input.shape[axis] - 1) * stride[axis] + span - 2 * padding[axis]
            if not least <= output_size[axis] < least + stride[axis]:
                reach = f"from {least} to {least + stride[axis] - 1}"
                raise ValueError(f"dimension {axis} of the result can have a size {reach}, got {output_size[axis]}")
            extras.append(output_size[axis] - least)
        return extras

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        steps = self.stride, self.padding
        extra = self._output_padding(input, output_size, *steps, self.kernel_size, self._dims, self.dilation)
        return getattr(F, self._function)(input, self.weight, self.bias, *steps, extra, self.groups, self.dilation)


class _LazyConvXdMixin(LazyModuleMixin, _ConvNd):
    """Takes the arguments of the convolution that follows it among the bases, but for `in_channels`."""

    def __init__(self, out_channels: int, *args: Any, device: Any = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(0, out_channels, *args, device="meta", **kwargs)
        self._defer(device, dtype)

    def _infer_shapes(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        if input.ndim - self._dims not in (1, 2):
            raise RuntimeError(f"expected {self._dims + 1} or {self._dims + 2} dimensions, got {list(input.shape)}")
        return {"weight": self._weight_shape(input.shape[-1 - self._dims]), "bias": (self.out_channels,)}

    def _read_sizes(self) -> None:
        self.in_channels = self.weight.shape[0] if self.transposed else self.weight.shape[1] * self.groups


class Conv1d(_ConvForward):
    """Slides learnt filters over `([batch,] channels, length)`."""

    _dims, _function = 1, "conv1d"


class Conv2d(_ConvForward):
    """Slides learnt filters over `([batch,] channels, height, width)`."""

    _dims, _function = 2, "conv2d"


class Conv3d(_ConvForward):
    """Slides learnt filters over `([batch,] channels, depth, height, width)`."""

    _dims, _function = 3, "conv3d"


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of `Conv1d`: a stride enlarges the result."""

    _dims, _function = 1, "conv_transpose1d"


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of `Conv2d`: a stride enlarges the result."""

    _dims, _function = 2, "conv_transpose2d"


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of `Conv3d`: a stride enlarges the result."""

    _dims, _function = 3, "conv_transpose3d"


class LazyConv1d(_LazyConvXdMixin, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvXdMixin, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvXdMixin, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvXdMixin, ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvXdMixin, ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvXdMixin, ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
