"""Optimizers, learning-rate schedulers and weight averaging. Each is loaded when it is first named."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rushlight.lazy import submodule_loader

if TYPE_CHECKING:
    from rushlight.optim import lr_scheduler, swa_utils
    from rushlight.optim.adadelta import Adadelta
    from rushlight.optim.adafactor import Adafactor
    from rushlight.optim.adagrad import Adagrad
    from rushlight.optim.adam import Adam
    from rushlight.optim.adamax import Adamax
    from rushlight.optim.adamw import AdamW
    from rushlight.optim.asgd import ASGD
    from rushlight.optim.lbfgs import LBFGS
    from rushlight.optim.muon import Muon
    from rushlight.optim.nadam import NAdam
    from rushlight.optim.optimizer import Optimizer
    from rushlight.optim.radam import RAdam
    from rushlight.optim.rmsprop import RMSprop
    from rushlight.optim.rprop import Rprop
    from rushlight.optim.sgd import SGD
    from rushlight.optim.sparse_adam import SparseAdam

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
    "swa_utils",
]

# A class lives in the module that has its name in lower case.
_HOMES = {name: f".{name.lower()}" for name in __all__ if not name.islower()} | {"SparseAdam": ".sparse_adam"}
__getattr__ = submodule_loader(__name__, _HOMES)
