"""The profiler, with PyTorch's interface. See `docs/explain.md`."""

from rushlight.profiler.events import DeviceType
from rushlight.profiler.labels import record_function
from rushlight.profiler.profiler import (
    ProfilerAction,
    ProfilerActivity,
    _ExperimentalConfig,
    kineto_available,
    profile,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "DeviceType",
    "ProfilerAction",
    "ProfilerActivity",
    "_ExperimentalConfig",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]
