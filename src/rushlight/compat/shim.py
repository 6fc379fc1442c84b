"""The small `torch` distribution that stands for rushlight: one module, stubs that editors follow, and metadata."""

from __future__ import annotations

import base64
import hashlib
import pkgutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

import rushlight
from rushlight.compat import PYTORCH_VERSION, SITE_FOLDER

DIST_INFO = f"torch-{PYTORCH_VERSION}.dist-info"
_WHEEL = "Wheel-Version: 1.0\nGenerator: rushlight\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
# Modules that PyTorch has no counterpart of.
_OUR_OWN = {"commands", "compat", "declare", "explaining", "extending", "formulas", "interception", "lazy", "observing"}
_OUR_OWN |= {"operators", "queries", "rank_variables", "tensors", "toolchain", "transforms"}


def _stubs(folder: Path, parts: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """For a package and each module in it, the path and text of a stub that passes its names on."""
    module = ".".join(("rushlight", *parts))
    lines = ["from typing import Any", f"from {module} import *"]
    for _, name, is_package in sorted(pkgutil.iter_modules([str(folder)]), key=lambda found: found.name):
        if name.startswith("_") or (not parts and name in _OUR_OWN):
            continue
        lines.append(f"from . import {name} as {name}")
        if is_package:
            yield from _stubs(folder / name, (*parts, name))
        else:
            yield "/".join(("torch", *parts, f"{name}.pyi")), f"from {module}.{name} import *\n"
    if not parts:
        lines += [f"from rushlight{home} import {name} as {name}" for name, home in rushlight._LAZY.items()]
    lines.append("def __getattr__(name: str) -> Any: ...\n")
    yield "/".join(("torch", *parts, "__init__.pyi")), "\n".join(lines)


def shim_files(installer: str | None = None) -> dict[str, bytes]:
    """Each file's contents, by its path within site-packages. The last is the record of them all."""
    site = Path(SITE_FOLDER)
    texts = {"torch/py.typed": "", **dict(_stubs(Path(rushlight.__file__).parent, ())), f"{DIST_INFO}/WHEEL": _WHEEL}
    if installer:
        texts[f"{DIST_INFO}/INSTALLER"] = f"{installer}\n"
    files = {path: text.encode() for path, text in texts.items()}
    files["torch/__init__.py"] = (site / "torch.py").read_bytes()
    # The launcher's copy of the metadata has the older layout, because wheel builders leave `.dist-info` folders out.
    for name, source in (("METADATA", "PKG-INFO"), ("top_level.txt", "top_level.txt")):
        files[f"{DIST_INFO}/{name}"] = (site / "torch.egg-info" / source).read_bytes()
    rows = [f"{path},sha256={_digest(contents)},{len(contents)}\n" for path, contents in files.items()]
    return files | {f"{DIST_INFO}/RECORD": "".join([*rows, f"{DIST_INFO}/RECORD,,\n"]).encode()}


def _digest(contents: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("=")


def write_wheel(folder: Path) -> Path:
    """Writes the shim as a wheel, which has the same bytes each time so that a lock file's hash holds."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"torch-{PYTORCH_VERSION}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, contents in shim_files().items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            wheel.writestr(member, contents)
    return path
