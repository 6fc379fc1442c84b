"""Compiling C++ kernels while a program runs. `docs/extending.md` says how they are written."""

from __future__ import annotations

import os
import re
import shlex
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rushlight import _core
from rushlight.toolchain import code_cache, cpp_compiler

__all__ = ["CUDA_HOME", "get_default_build_root", "include_paths", "load", "load_inline"]

CUDA_HOME = None
_PRELUDE = '#include "rushlight.h"\nusing namespace rushlight;\nusing namespace rushlight::cpu;\n'
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LIBTORCH = re.compile(r'#\s*include\s*[<"](?:torch|ATen|c10)/[^>"]*[>"]|\b(?:torch|at|c10)::\w+|\bTORCH_LIBRARY\b')
# PyTorch's other options, with the only values that describe what is done here. Any left out must be empty or false.
_FIXED_OPTIONS = {"is_python_module": True, "with_pytorch_error_handling": True}


def include_paths() -> list[str]:
    """Where the headers for kernels are."""
    return [str(cpp_compiler.INCLUDE)]


def get_default_build_root() -> str:
    """The cache of compiled kernels: `$RUSHLIGHT_EXTENSIONS_DIR`, or else a folder in the user's cache."""
    return code_cache.default_root()


def load_inline(
    name: str,
    cpp_sources: str | Sequence[str],
    cuda_sources: str | Sequence[str] | None = None,
    *,
    functions: str | Sequence[str] | None = None,
    extra_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[str] | None = None,
    build_directory: str | os.PathLike[str] | None = None,
    verbose: bool = False,
    **unsupported: Any,
) -> types.ModuleType:
    """Compiles C++ source, unless that has been done before, and returns a module of the kernels that it registers.

    They also enter the kernel table, as `<name>.<kernel>`. `functions` names kernels that must be among them.
    """
    source = cpp_sources if isinstance(cpp_sources, str) else "\n".join(cpp_sources)
    if found := _LIBTORCH.search(_COMMENTS.sub("", source)):
        raise RuntimeError(
            f"`{name}` is written against libtorch (it says `{found[0]}`), which rushlight does not have. "
            "Kernels here take `Dense`, `Strided` or `Accessor` operands: see docs/extending.md"
        )
    options = {"cuda_sources": cuda_sources, **unsupported}
    if refused := [key for key, value in options.items() if bool(value) != _FIXED_OPTIONS.get(key, False)]:
        raise NotImplementedError(f"kernels are compiled for the CPU and loaded in one way, so leave out {refused}")
    if not name.isidentifier() or name == "_main":
        raise ValueError(f"the name of an extension must be an identifier, got {name!r}")
    if any(isinstance(extra, str) for extra in (extra_cflags, extra_ldflags, extra_include_paths)):
        raise TypeError("extra flags and paths are given as lists of strings")
    cflags = [word for flag in extra_cflags or () for word in shlex.split(flag)]
    cflags += [f"-I{os.path.abspath(path)}" for path in extra_include_paths or ()]
    ldflags = [word for flag in extra_ldflags or () for word in shlex.split(flag)]
    path = str(cpp_compiler.library(name, _PRELUDE, source, cflags, ldflags, build_directory, verbose))
    kernels = _core.load_kernels(path, f"{name}.")
    missing = set([functions] if isinstance(functions, str) else functions or ()) - set(kernels)
    if missing or not kernels:
        what = ", ".join(sorted(missing)) or "any kernel"
        raise RuntimeError(f"`{name}` does not register {what}; write `RL_KERNEL(its_name, Floats);` after a kernel")
    module = types.ModuleType(name)
    vars(module).update(kernels, __file__=path)
    return module


def load(name: str, sources: str | Sequence[str], **options: Any) -> types.ModuleType:
    """As `load_inline`, for files. They are compiled together, as one."""
    paths = [Path(path).resolve() for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    source = "".join(f'#line 1 "{path}"\n{path.read_text(encoding="utf-8-sig", errors="replace")}\n' for path in paths)
    folders = [*(str(path.parent) for path in paths), *(options.pop("extra_include_paths", None) or ())]
    return load_inline(name, source, extra_include_paths=folders, **options)
