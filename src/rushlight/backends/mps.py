"""Apple's Metal kernels, which this build does not use."""

from rushlight.xpu import is_available

is_built = is_available
