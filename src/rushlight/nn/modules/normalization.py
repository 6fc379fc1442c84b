"""Normalisations that look at one sample at a time and keep no statistics."""

from __future__ import annotations

from typing import Any

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import Sizes, add_parameter, repeated, shows

__all__ = ["CrossMapLRN2d", "GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class _Rescaled(Module):
    """A normalisation that may be followed by a learnt scale and shift."""

    def _add_scale_and_shift(self, shape: Sizes, scale: bool, shift: bool, device: Any, dtype: Any) -> None:
        add_parameter(self, "weight", shape, device, dtype, wanted=scale)
        add_parameter(self, "bias", shape, device, dtype, wanted=scale and shift)

    def reset_parameters(self) -> None:
        """Return to a scale of one and a shift of zero."""
        if self.weight is not None:
            init.ones_(self.weight)
        if getattr(self, "bias", None) is not None:
            init.zeros_(self.bias)


class LayerNorm(_Rescaled):
    """Gives zero mean and unit variance over the last dimensions, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = repeated(1, normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._add_scale_and_shift(self.normalized_shape, elementwise_affine, bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    extra_repr = shows("{normalized_shape}", "eps", "elementwise_affine", "bias")


class RMSNorm(_Rescaled):
    """Divides by the root mean square over the last dimensions, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = repeated(1, normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        add_parameter(self, "weight", self.normalized_shape, device, dtype, wanted=elementwise_affine)
        self.reset_parameters()

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    extra_repr = shows("{normalized_shape}", "eps", "elementwise_affine")


class GroupNorm(_Rescaled):
    """Gives zero mean and unit variance over each of `num_groups` runs of channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels cannot be split into {num_groups} groups")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self._add_scale_and_shift(num_channels, affine, bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    extra_repr = shows("{num_groups}, {num_channels}", "eps", "affine", "bias")


class LocalResponseNorm(Module):
    """Divides by `(k + alpha * m) ** beta`, where `m` is the mean square over `size` neighbouring channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    extra_repr = shows("{size}", "alpha", "beta", "k")


class CrossMapLRN2d(LocalResponseNorm):
    """`LocalResponseNorm` for batches of images, under its older name."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1) -> None:
        super().__init__(size, alpha, beta, k)
