"""Compiling C++ kernels while a program runs. `docs/extending.md` says how they are written."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import types
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import rushlight
from rushlight import _core
from rushlight.declare.kernel_table import instruction_set

__all__ = ["CUDA_HOME", "get_default_build_root", "include_paths", "load", "load_inline"]

CUDA_HOME = None
_INCLUDE = Path(_core.__file__).parent / "include"
_FLAGS = ["-std=c++20", "-O3", "-fPIC", "-fwrapv", "-fvisibility=hidden", "-Wno-psabi"]
_PRELUDE = '#include "rushlight.h"\nusing namespace rushlight;\nusing namespace rushlight::cpu;\n'
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LIBTORCH = re.compile(r'#\s*include\s*[<"](?:torch|ATen|c10)/[^>"]*[>"]|\b(?:torch|at|c10)::\w+|\bTORCH_LIBRARY\b')
_INCLUDES = re.compile(r"#\s*include|-include|-imacros")
# PyTorch's other options, with the only values that describe what is done here. Any left out must be empty or false.
_FIXED_OPTIONS = {"is_python_module": True, "with_pytorch_error_handling": True}


def include_paths() -> list[str]:
    """Where the headers for kernels are."""
    return [str(_INCLUDE)]


def get_default_build_root() -> str:
    """The cache of compiled kernels: `$RUSHLIGHT_EXTENSIONS_DIR`, or else a folder in the user's cache."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("RUSHLIGHT_EXTENSIONS_DIR") or os.path.join(caches, "rushlight", "extensions")


def _private_folder(root: str | os.PathLike[str]) -> Path:
    """What lies there gets run, so nobody else may be able to write to it."""
    Path(root).mkdir(parents=True, exist_ok=True)
    folder = Path(root).resolve() / f"user{os.geteuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if folder.is_symlink() or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"{folder} holds compiled kernels, so it must be yours and writable by nobody else")
    return folder


def _compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX") or "c++")
    if not (command and shutil.which(command[0])):
        raise RuntimeError(f"no C++ compiler was found as `{shlex.join(command)}`; install one, or name it in $CXX")
    return command


def _run(command: list[str], work: str, name: str) -> str:
    finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    remarks = re.sub(r"In file included from \S*main\.cpp:\d+:\n", "", finished.stderr).replace(work + os.sep, "")
    if finished.returncode:
        raise RuntimeError(f"the kernels of `{name}` did not compile:\n\n{remarks or finished.stdout}")
    sys.stderr.write(remarks)
    return finished.stdout


def _fingerprint(compiler: list[str], parts: list[str]) -> str:
    """Changes whenever the compiled code might: with these parts, the compiler's files or our headers."""
    programs = [os.stat(path) for path in map(shutil.which, compiler) if path]
    facts = [parts, compiler, [(status.st_size, status.st_mtime_ns) for status in programs]]
    facts += [[rushlight.__version__, instruction_set, sys.platform, os.uname().machine]]
    headers = b"".join(path.read_bytes() for path in sorted(_INCLUDE.rglob("*.h")))
    return hashlib.sha256(repr(facts).encode() + headers).hexdigest()[:32]


def _linked_files(flags: list[str]) -> list[Path]:
    """The objects and archives that the flags name, whose code is copied into the library."""
    folders = [flag[2:] or after for flag, after in zip(flags, [*flags[1:], ""], strict=False) if flag[:2] == "-L"]
    archives = [Path(folder, f"lib{flag[2:]}.a") for flag in flags if flag[:2] == "-l" for folder in folders]
    return [path for path in (*map(Path, flags), *archives) if os.path.isfile(path)]


def _library(name: str, source: str, cflags: list[str], ldflags: list[str], folder: Path, verbose: bool) -> Path:
    """The compiled library, from the cache if it is there."""
    compiler = _compiler()
    flags = [*_FLAGS, *(_INCLUDE / f"{instruction_set}.flags").read_text().split(), f"-I{_INCLUDE}", *cflags]
    with tempfile.TemporaryDirectory(dir=folder) as work:
        main, built = Path(work, "_main.cpp"), Path(work, "library.so")
        Path(work, f"{name}.cpp").write_text(source, encoding="utf-8")
        main.write_text(f'{_PRELUDE}#include "{name}.cpp"\n', encoding="utf-8")
        parts = [name, source, *flags, *ldflags]
        parts += [hashlib.sha256(path.read_bytes()).hexdigest() for path in _linked_files([*cflags, *ldflags])]
        if _INCLUDES.search(" ".join([source, *cflags])):  # other files have a say too
            parts.append(_run([*compiler, *flags, "-E", "-P", "-w", str(main)], work, name).replace(work, ""))
        cached = folder / f"{name}-{_fingerprint(compiler, parts)}.so"
        if not cached.exists():
            command = [*compiler, *flags, "-shared", str(main), "-o", str(built), *ldflags]
            if verbose:
                print(shlex.join(command), file=sys.stderr)
            _run(command, work, name)
            with built.open("rb") as file:
                os.fsync(file.fileno())
            # Processes that race each compile a copy, and nobody ever sees half of one.
            built.replace(cached)
    return cached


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
    folder = _private_folder(build_directory or get_default_build_root())
    path = str(_library(name, source, cflags, ldflags, folder, verbose))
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
