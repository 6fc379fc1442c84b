"""Wrappers that spread a model's work over devices."""

from rushlight.nn.parallel.data_parallel import DataParallel

__all__ = ["DataParallel"]
