"""The names by which checkpoints know our objects. They are always PyTorch's, or PyTorch could not read the files."""

from __future__ import annotations

import importlib
import sys
from typing import Any, NamedTuple

import rushlight
from rushlight.serialization import tensors
from rushlight.torch_version import TorchVersion

Name = tuple[str, str]  # a module, and a name in it


class StorageClass(NamedTuple):
    """Stands for `torch.FloatStorage` and its kin, which in a file only say what a storage's elements are."""

    dtype: rushlight.dtype


def layout_named(name: str) -> rushlight.layout:
    """The layout that PyTorch prints as `name`."""
    layout = getattr(rushlight, name.removeprefix("torch."), None)
    if not isinstance(layout, rushlight.layout):
        raise RuntimeError(f"the layout {name} is not supported")
    return layout


STORAGE_CLASSES = {name: StorageClass(getattr(rushlight, name)) for name in tensors.STORAGE_NAMES}

# What the format itself is made of. An object with several names is saved under the first.
FORMAT: dict[Name, Any] = {
    ("torch._utils", "_rebuild_tensor_v2"): tensors.rebuild_tensor,
    ("torch._utils", "_rebuild_tensor"): tensors.rebuild_tensor,
    ("torch._utils", "_rebuild_tensor_v3"): tensors.rebuild_untyped_tensor,
    ("torch._utils", "_rebuild_meta_tensor_no_storage"): tensors.rebuild_meta_tensor,
    ("torch._utils", "_rebuild_wrapper_subclass"): tensors.rebuild_wrapper,
    ("torch._utils", "_rebuild_parameter"): tensors.rebuild_parameter,
    ("torch._utils", "_rebuild_parameter_with_state"): tensors.rebuild_parameter_with_state,
    ("torch._utils", "_rebuild_sparse_tensor"): tensors.rebuild_sparse,
    ("torch._utils", "_rebuild_in_layout"): tensors.rebuild_in_layout,  # ours alone, as the added layouts are
    ("torch._tensor", "_rebuild_from_type_v2"): tensors.rebuild_from_type,
    ("torch.serialization", "_get_layout"): layout_named,
    ("torch.storage", "UntypedStorage"): rushlight.UntypedStorage,
    ("torch", "Tensor"): rushlight.Tensor,
    ("torch", "Size"): rushlight.Size,
    ("torch", "device"): rushlight.device,
    ("torch.torch_version", "TorchVersion"): TorchVersion,
    **{
        (module, class_name): STORAGE_CLASSES[dtype]
        for module in ("torch", "torch.cuda")
        for dtype, class_name in tensors.STORAGE_NAMES.items()
    },
}
_FORMAT_NAMES = {id(value): name for name, value in reversed(FORMAT.items())}

# The classes of `nn` lie in files of the same names as PyTorch's. Anything else is named after the first of these
# packages that offers it.
_PACKAGES = (".nn.functional", ".optim", ".optim.lr_scheduler", ".optim.swa_utils", ".utils.data", "")
# Where PyTorch keeps the functions that it implements in C++.
_NATIVE_MODULES = {"torch._C._nn": "torch.nn.functional", "torch._C._linalg": "torch.linalg"}


def is_pytorch_module(module: str) -> bool:
    """Whether `module` is `torch` or lies inside it."""
    return module.partition(".")[0] == "torch"


def pytorch_name(value: object) -> Name | None:
    """PyTorch's name for one of our classes, functions or dtypes; None for any other object."""
    if id(value) in _FORMAT_NAMES:
        return _FORMAT_NAMES[id(value)]
    if isinstance(value, rushlight.dtype | rushlight.memory_format):
        return "torch", value.name
    name, module = getattr(value, "__name__", None) if callable(value) else None, getattr(value, "__module__", None)
    if not (isinstance(name, str) and isinstance(module, str)):
        return None
    root, dot, path = module.partition(".")
    if root not in ("rushlight", "torch"):
        return None
    is_layer = isinstance(value, type) and path.startswith("nn.")
    for package in (dot + path,) if is_layer else (*_PACKAGES, dot + path):
        if getattr(sys.modules.get("rushlight" + package), name, None) is value:
            return "torch" + package, name
    return None


def find(module: str, name: str) -> Any:
    """Our object for one of PyTorch's names. It is looked for in the module, then in the packages above that."""
    if (module, name) in FORMAT:
        return FORMAT[module, name]
    if (module, name) == ("torch._C", "_VariableFunctionsClass"):
        return rushlight
    path = _NATIVE_MODULES.get(module, module).split(".")[1:]
    for length in range(len(path), -1, -1):
        try:
            found: Any = importlib.import_module(".".join(["rushlight", *path[:length]]))
            for part in name.split("."):
                found = getattr(found, part)
        except (ModuleNotFoundError, AttributeError):
            continue
        return found
    raise AttributeError(f"the checkpoint needs {module}.{name}, which rushlight does not have")
