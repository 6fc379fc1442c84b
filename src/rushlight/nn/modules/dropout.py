"""Layers that drop a random part of their input in training, and do nothing otherwise."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import shows

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


class _DropoutNd(Module):
    _function: str

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"p must be a probability, got {p}")
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        return getattr(F, self._function)(input, self.p, self.training, self.inplace)

    extra_repr = shows("p", "inplace")


class Dropout(_DropoutNd):
    """Zeroes each element with probability `p`, and scales the rest to keep the mean."""

    _function = "dropout"


class Dropout1d(_DropoutNd):
    """Drops whole channels of sequences."""

    _function = "dropout1d"


class Dropout2d(_DropoutNd):
    """Drops whole channels of images."""

    _function = "dropout2d"


class Dropout3d(_DropoutNd):
    """Drops whole channels of volumes."""

    _function = "dropout3d"


class AlphaDropout(_DropoutNd):
    """The dropout for SELU networks, which keeps both mean and variance."""

    _function = "alpha_dropout"


class FeatureAlphaDropout(_DropoutNd):
    """`AlphaDropout` of whole channels."""

    _function = "feature_alpha_dropout"
