"""Installing the shim in the current environment, and removing it."""

from __future__ import annotations

import contextlib
import importlib.metadata
import sys
import sysconfig
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path

from rushlight.compat import SITE_FOLDER
from rushlight.compat.shim import shim_files


class LinkError(Exception):
    """Says why the environment was left as it is."""


def _installed() -> list[importlib.metadata.Distribution]:
    path = [entry for entry in sys.path if entry != SITE_FOLDER]
    return list(importlib.metadata.distributions(name="torch", path=path))


def _is_shim(distribution: importlib.metadata.Distribution) -> bool:
    return (distribution.metadata["Version"] or "").endswith("+rushlight")


def _site_packages() -> Path:
    return Path(sysconfig.get_path("purelib"))


def _home(distribution: importlib.metadata.Distribution) -> Path:
    return Path(str(distribution.locate_file("")))


def _is_own(distribution: importlib.metadata.Distribution) -> bool:
    """Whether it is in this environment, as opposed to one that it inherits from."""
    return _home(distribution).resolve() == _site_packages().resolve()


def _own_shims() -> list[importlib.metadata.Distribution]:
    return [each for each in _installed() if _is_shim(each) and _is_own(each)]


def describe() -> str:
    """What plain `import torch` finds here."""
    for distribution in _installed():
        state = "linked" if _is_shim(distribution) else f"not linked; PyTorch {distribution.version} is installed"
        return f"{state}, in {_home(distribution)}"
    return "not linked"


def _remove(root: Path, names: Iterable[str]) -> None:
    """Removes files, their bytecode, and the folders that this empties."""
    folders = set()
    for name in names:
        path = root / name
        bytecode = (path.parent / "__pycache__").glob(f"{path.stem}.*.pyc") if path.suffix == ".py" else ()
        for file in (path, *bytecode):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                file.unlink()
            folders |= {folder for folder in file.parents if root in folder.parents}
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):  # it holds something that is not ours
            folder.rmdir()


def unlink() -> bool:
    """Removes the shim, however it was installed. Returns whether there was one."""
    shims = _own_shims()
    # Not every installer removes the shim before it puts PyTorch in the same place.
    taken = {
        str(file) for other in _installed() if not _is_shim(other) and _is_own(other) for file in other.files or ()
    }
    for shim in shims:
        if shim.files is None:
            raise LinkError(f"the link in {_home(shim)} has lost its RECORD; delete `torch` and `torch-*` there")
        _remove(_home(shim), [str(file) for file in shim.files if str(file) not in taken])
    return bool(shims)


def link() -> Path:
    """Installs the shim, in place of any earlier one, and returns the folder that holds it."""
    root = _site_packages()
    for distribution in _installed():
        if not _is_shim(distribution):
            raise LinkError(
                f"PyTorch {distribution.version} is installed in {_home(distribution)}. Uninstall it first, "
                "or leave it and start programs with `rushlight run`"
            )
    # An uninstalled PyTorch may leave folders behind. They have no origin, and can stay.
    other = PathFinder.find_spec("torch", [str(root)])
    if other and other.origin and not _own_shims():
        raise LinkError(f"{other.origin} is in the way; remove it first")
    if sys.prefix == sys.base_prefix and Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():
        raise LinkError("this Python's packages are managed by the system; link in a virtual environment")
    files = shim_files(installer="rushlight")
    unlink()
    written = []
    try:
        for name, contents in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            with open(root / name, "xb") as file:
                written.append(name)
                file.write(contents)
    except BaseException:
        _remove(root, written)
        raise
    return root
