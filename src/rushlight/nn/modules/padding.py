"""Layers that widen their input. `padding` is one size for all, or before and after from the last dimension on."""

from __future__ import annotations

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import Sizes, repeated, shows

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _Pad(Module):
    _dims: int
    _mode: str
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = repeated(2 * self._dims, padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)

    extra_repr = shows("{padding}")


class _ConstantPadNd(_Pad):
    _mode = "constant"

    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    extra_repr = shows("padding", "value")


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    extra_repr = shows("{padding}")


class ConstantPad1d(_ConstantPadNd):
    """Surrounds a sequence with `value`."""

    _dims = 1


class ConstantPad2d(_ConstantPadNd):
    """Surrounds an image with `value`."""

    _dims = 2


class ConstantPad3d(_ConstantPadNd):
    """Surrounds a volume with `value`."""

    _dims = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Surrounds a sequence with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Surrounds an image with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Surrounds a volume with zeros."""


class ReflectionPad1d(_Pad):
    """Extends a sequence by mirroring it at its edges."""

    _dims, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Extends an image by mirroring it at its edges."""

    _dims, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Extends a volume by mirroring it at its edges."""

    _dims, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Extends a sequence by repeating its edges."""

    _dims, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Extends an image by repeating its edges."""

    _dims, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Extends a volume by repeating its edges."""

    _dims, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Extends a sequence by wrapping it round."""

    _dims, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """Extends an image by wrapping it round."""

    _dims, _mode = 2, "circular"


class CircularPad3d(_Pad):
    """Extends a volume by wrapping it round."""

    _dims, _mode = 3, "circular"
