"""New devices, dtypes and layouts, written in Python and with no rebuild. `docs/extending.md` is the guide."""

from rushlight._core import describe_launch
from rushlight.declare.kernel_table import register_cell
from rushlight.extending.checks import check_device
from rushlight.extending.devices import REQUIRED_KERNELS, Backend, register_device
from rushlight.extending.dtypes import define_dtype
from rushlight.extending.layouts import LayoutDefinition

__all__ = [
    "REQUIRED_KERNELS",
    "Backend",
    "LayoutDefinition",
    "check_device",
    "define_dtype",
    "describe_launch",
    "register_cell",
    "register_device",
]
