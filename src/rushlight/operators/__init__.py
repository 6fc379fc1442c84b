"""Every operator, a file for each family. Importing this declares them all, in alphabetical order of file."""

import importlib
import os

for _file in sorted(os.listdir(__path__[0])):
    if _file.endswith(".py") and _file[0].isalpha():
        importlib.import_module(f"{__name__}.{_file[:-3]}")
