"""Checkpoints in PyTorch's format: `save`, `load`, and the list of what `load` may build.

The modules behind them load on first use, so that merely copying a tensor does not import `zipfile`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import IO, Any

import rushlight

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]

DEFAULT_PROTOCOL = 2

FileLike = str | os.PathLike[str] | IO[bytes]
MapLocation = str | rushlight.device | dict[str, str] | Callable[[rushlight.UntypedStorage, str], Any] | None
# A class or function, alone or with the dotted name under which files know it.
SafeGlobal = Callable[..., Any] | tuple[Callable[..., Any], str]

_safe_globals: list[SafeGlobal] = []


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = None,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write `obj`, and the tensors in it, to a path or a binary stream. PyTorch can read the result.

    A file is replaced only once the new one is complete.
    """
    from rushlight.serialization import archive, files, legacy, pickler

    pickled = pickler.pickle_apart(obj, pickle_module, pickle_protocol, legacy=not _use_new_zipfile_serialization)
    with files.writing(f) as (stream, stem):
        if _use_new_zipfile_serialization:
            archive.write(stream, stem, pickled)
        else:
            legacy.write(stream, pickled)


def load(
    f: FileLike,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` wrote, here or in PyTorch, from a path or a seekable binary stream.

    By default the file can hold only tensors, plain data and what `safe_globals` allows, and none of its code runs.
    With `weights_only=False`, or a `pickle_module`, it can run anything. `map_location` moves tensors: it is a device,
    a dict from saved devices to new ones, or a function of a storage and its saved device. With `mmap`, data is read
    from the file when first touched, and writes stay in memory.
    """
    from rushlight.serialization import archive, files, legacy, unpickler

    if weights_only and pickle_module is not None:
        raise RuntimeError("weights_only=True uses its own unpickler, so it cannot take a pickle_module")
    if not (isinstance(map_location, str | rushlight.device | dict | None) or callable(map_location)):
        raise TypeError(f"map_location must be a device, a dict or a function, got {type(map_location).__name__}")
    if mmap and not files.is_path(f):
        raise ValueError(f"mmap=True needs a path, got {type(f).__name__}")
    restricted = pickle_module is None if weights_only is None else weights_only
    allowed = get_safe_globals() if restricted else None
    with files.reading(f) as source:
        unpickle = unpickler.choose(allowed, pickle_module, pickle_load_args, source.end - source.start)
        if source.head.startswith(archive.SIGNATURE):
            return archive.read(source, unpickle, map_location, mapped=bool(mmap))
        if not legacy.recognises(source.head):
            raise source.wrong_kind()
        if mmap:
            raise RuntimeError(f"{source.name} is in the older format, which cannot be mapped; leave out mmap=True")
        return legacy.read(source, unpickle, map_location)


def default_restore_location(storage: rushlight.UntypedStorage, location: str) -> rushlight.UntypedStorage:
    """The storage on the device `location`, for use in a `map_location` function."""
    from rushlight.serialization import storages

    return storages.place(storage, location, None)


def add_safe_globals(safe_globals: Iterable[SafeGlobal]) -> None:
    """Let the default `load` call these classes and functions, with whatever arguments a file holds."""
    _safe_globals.extend(safe_globals)


def get_safe_globals() -> list[SafeGlobal]:
    """What has been allowed beyond the built-in list."""
    return list(dict.fromkeys(_safe_globals))


def clear_safe_globals() -> None:
    """Go back to the built-in list."""
    _safe_globals.clear()


class safe_globals:
    """`add_safe_globals` for the length of a `with` block."""

    def __init__(self, safe_globals: Iterable[SafeGlobal]) -> None:
        self.safe_globals = list(safe_globals)

    def __enter__(self) -> None:
        add_safe_globals(self.safe_globals)

    def __exit__(self, *exception: object) -> None:
        for entry in self.safe_globals:
            if entry in _safe_globals:
                _safe_globals.remove(entry)
