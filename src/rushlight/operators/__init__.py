"""Every operator, a file for each family. A file is read when one of its operators is first used.

The build's index says which names each file declares. One that is not in it, or has changed since, is read at once.
"""

import os

from rushlight.declare.registry import reserve
from rushlight.operators._index import NAMES_BY_FILE

_at_once = []
for _file in sorted(os.scandir(__path__[0]), key=lambda file: file.name):
    if _file.name.endswith(".py") and _file.name[0].isalpha():
        _module = f"{__name__}.{_file.name[:-3]}"
        _size, _names = NAMES_BY_FILE.get(_file.name, (None, ()))
        if _size == _file.stat().st_size:
            reserve(_module, _names)
        else:
            _at_once.append(_module)
for _module in _at_once:
    __import__(_module)
