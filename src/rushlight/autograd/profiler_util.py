"""The profiler's types, where PyTorch keeps them."""

from rushlight.profiler.events import EventList, FunctionEvent, FunctionEventAvg, Interval, Kernel

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "Interval", "Kernel"]
