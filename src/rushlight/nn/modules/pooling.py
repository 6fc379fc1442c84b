"""Layers that sum up each window of their input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import Sizes, repeated, shows

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Module):
    """Calls the function of `nn.functional` that `_function` names, over `_dims` dimensions."""

    _function: str
    _dims: int
    stride: Sizes | None

    def _set_window(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, as_tuples: bool = False) -> None:
        window = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = (repeated(self._dims, s) if as_tuples else s for s in window)


class _MaxPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self._set_window(kernel_size, stride, padding)
        self.dilation, self.return_indices, self.ceil_mode = dilation, return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return getattr(F, self._function)(input, *window, self.ceil_mode, self.return_indices)

    extra_repr = shows("kernel_size", "stride", "padding", "dilation", "ceil_mode")


class _MaxUnpoolNd(_Pool):
    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self._set_window(kernel_size, stride, padding, as_tuples=True)

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return getattr(F, self._function)(input, indices, self.kernel_size, self.stride, self.padding, output_size)

    extra_repr = shows("kernel_size", "stride", "padding")


class _AvgPoolNd(_Pool):
    divisor_override: int | None = None

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self._set_window(kernel_size, stride, padding, as_tuples=self._dims == 1)
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        divisor = () if self.divisor_override is None else (self.divisor_override,)
        return getattr(F, self._function)(input, *window, self.count_include_pad, *divisor)

    extra_repr = shows("kernel_size", "stride", "padding")


class _LPPoolNd(_Pool):
    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return getattr(F, self._function)(input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)

    extra_repr = shows("norm_type", "kernel_size", "stride", "ceil_mode")


class _AdaptiveAvgPoolNd(_Pool):
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return getattr(F, self._function)(input, self.output_size)

    extra_repr = shows("output_size")


class _AdaptiveMaxPoolNd(_Pool):
    def __init__(self, output_size: int | Sequence[int | None], return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return getattr(F, self._function)(input, self.output_size, self.return_indices)

    extra_repr = shows("output_size")


class _FractionalMaxPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        if (output_size is None) == (output_ratio is None):
            raise ValueError(f"give either output_size or output_ratio, got {output_size} and {output_ratio}")
        self.kernel_size, self.return_indices = repeated(self._dims, kernel_size), return_indices
        self.output_size = None if output_size is None else repeated(self._dims, output_size)
        self.output_ratio = None if output_ratio is None else repeated(self._dims, output_ratio)
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(f"output_ratio must lie between 0 and 1, got {output_ratio}")
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return getattr(F, self._function)(input, *sizes, self.return_indices, _random_samples=self._random_samples)


class MaxPool1d(_MaxPoolNd):
    """The largest element in each window of a sequence."""

    _dims, _function = 1, "max_pool1d"


class MaxPool2d(_MaxPoolNd):
    """The largest element in each window of an image."""

    _dims, _function = 2, "max_pool2d"


class MaxPool3d(_MaxPoolNd):
    """The largest element in each window of a volume."""

    _dims, _function = 3, "max_pool3d"


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts pooled maxima back where they lay in a sequence, among zeros."""

    _dims, _function = 1, "max_unpool1d"


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts pooled maxima back where they lay in an image, among zeros."""

    _dims, _function = 2, "max_unpool2d"


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts pooled maxima back where they lay in a volume, among zeros."""

    _dims, _function = 3, "max_unpool3d"


class AvgPool1d(_AvgPoolNd):
    """The mean of each window of a sequence."""

    _dims, _function = 1, "avg_pool1d"


class AvgPool2d(_AvgPoolNd):
    """The mean of each window of an image."""

    _dims, _function = 2, "avg_pool2d"


class AvgPool3d(_AvgPoolNd):
    """The mean of each window of a volume."""

    _dims, _function = 3, "avg_pool3d"


class LPPool1d(_LPPoolNd):
    """The norm of each window of a sequence."""

    _dims, _function = 1, "lp_pool1d"


class LPPool2d(_LPPoolNd):
    """The norm of each window of an image."""

    _dims, _function = 2, "lp_pool2d"


class LPPool3d(_LPPoolNd):
    """The norm of each window of a volume."""

    _dims, _function = 3, "lp_pool3d"


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Shrinks a sequence to `output_size` by means."""

    _dims, _function = 1, "adaptive_avg_pool1d"


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Shrinks an image to `output_size` by means."""

    _dims, _function = 2, "adaptive_avg_pool2d"


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Shrinks a volume to `output_size` by means."""

    _dims, _function = 3, "adaptive_avg_pool3d"


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Shrinks a sequence to `output_size` by maxima."""

    _dims, _function = 1, "adaptive_max_pool1d"


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Shrinks an image to `output_size` by maxima."""

    _dims, _function = 2, "adaptive_max_pool2d"


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Shrinks a volume to `output_size` by maxima."""

    _dims, _function = 3, "adaptive_max_pool3d"


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Shrinks an image by the maxima of randomly spaced windows."""

    _dims, _function = 2, "fractional_max_pool2d"


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Shrinks a volume by the maxima of randomly spaced windows."""

    _dims, _function = 3, "fractional_max_pool3d"
