"""Intel's MKL, which this build does not use."""

from rushlight.xpu import is_available

__all__ = ["is_available"]
