"""Apple's Metal kernels, which this build does not use."""

from rushlight.accelerator import is_available

is_built = is_available
