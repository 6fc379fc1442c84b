"""Stepping round `__torch_dispatch__`, at the path where PyTorch's users look for it."""

from rushlight.interception.dispatch_modes import DisableTorchDispatch as no_dispatch

__all__ = ["no_dispatch"]
