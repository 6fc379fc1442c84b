"""The building blocks of models: `Module`, the layers and the losses."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rushlight.lazy import submodule_loader
from rushlight.nn import functional, init, modules
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

if TYPE_CHECKING:
    from rushlight.nn import utils
    from rushlight.nn.modules import *
    from rushlight.nn.parallel import DataParallel
else:
    # Type checkers cannot read a computed __all__, and would pass on none of the layers.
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
    __getattr__ = submodule_loader(__name__, dict.fromkeys(modules.__all__, ".modules") | {"DataParallel": ".parallel"})
