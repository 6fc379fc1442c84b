"""Reverse-mode automatic differentiation."""

from rushlight.autograd import graph
from rushlight.autograd.engine import backward, grad
from rushlight.autograd.function import Function
from rushlight.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from rushlight.autograd.gradcheck import gradcheck, gradgradcheck
from rushlight.lazy import submodule_loader

__getattr__ = submodule_loader(
    __name__,
    {
        "detect_anomaly": ".anomaly_mode",
        "set_detect_anomaly": ".anomaly_mode",
        "Variable": ".variable",
        "ProfilerActivity": "rushlight.profiler",
        "kineto_available": "rushlight.profiler",
        "DeviceType": "rushlight.profiler.events",
    },
)
