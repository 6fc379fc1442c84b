"""Tools for testing code that uses tensors."""

from rushlight.testing.closeness import assert_close
from rushlight.testing.creation import make_tensor

__all__ = ["assert_close", "make_tensor"]
