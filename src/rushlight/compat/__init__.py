"""Standing in for PyTorch: after `install()`, each `torch.x` is the same module object as `rushlight.x`."""

from __future__ import annotations

import os
import sys

import rushlight
from rushlight.compat.finder import AliasFinder, adopt
from rushlight.tensors.naming import set_package_name
from rushlight.torch_version import TorchVersion

PYTORCH_VERSION = "2.13.0+rushlight"
# Holds a `torch` module that calls `install`, and the distribution metadata that libraries look for.
SITE_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")


def python_path() -> str:
    """The PYTHONPATH under which a process's `import torch` gives rushlight."""
    others = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", SITE_FOLDER)]
    return os.pathsep.join([SITE_FOLDER, *others])


def install() -> None:
    """Make `import torch` give rushlight in this process. The launcher arranges the call."""
    if not any(isinstance(finder, AliasFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, AliasFinder())
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "rushlight":
            adopt(name, module)
    set_package_name("torch")
    rushlight.__version__ = TorchVersion(PYTORCH_VERSION)
