"""The parts of Tensor, storages, dtypes and devices that are plain Python. Importing this attaches them all."""

import importlib
import os

_LOADED_ON_USE = {"legacy_storages.py", "printing.py", "storage_conversions.py", "typed_storages.py"}

for _file in sorted(os.listdir(__path__[0])):
    if _file.endswith(".py") and _file[0].isalpha() and _file not in _LOADED_ON_USE:
        importlib.import_module(f"{__name__}.{_file[:-3]}")
