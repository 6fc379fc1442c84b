"""The building blocks of models: `Module`, the layers and the losses."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rushlight.nn import functional, init, modules
from rushlight.nn._on_demand import on_demand
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

__all__ = [
    "Buffer",
    "DataParallel",
    "Module",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "functional",
    "init",
    "utils",
]
__all__ += modules.__all__

if TYPE_CHECKING:
    from rushlight.nn import utils
    from rushlight.nn.modules import *  # noqa: F403
    from rushlight.nn.parallel import DataParallel
else:
    __getattr__, __dir__ = on_demand(
        __name__, {"modules": " ".join(modules.__all__), "parallel": "DataParallel", "common_types": "", "utils": ""}
    )
