"""Runs the system's C++ compiler, with the flags of the CPU back end that is loaded."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rushlight import _core
from rushlight.declare.kernel_table import instruction_set
from rushlight.toolchain import code_cache

INCLUDE = Path(_core.__file__).parent / "include"
_FLAGS = ["-std=c++20", "-O3", "-fPIC", "-fwrapv", "-fvisibility=hidden", "-Wno-psabi"]
_INCLUDES = re.compile(r"#\s*include|-include|-imacros")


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


def _toolchain(compiler: list[str]) -> list[object]:
    """Changes with the compiler's files, the processor or our headers."""
    programs = [os.stat(path) for path in map(shutil.which, compiler) if path]
    headers = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(INCLUDE.rglob("*.h")))).hexdigest()
    stamps = [(status.st_size, status.st_mtime_ns) for status in programs]
    return [compiler, stamps, instruction_set, sys.platform, os.uname().machine, headers]


def _linked_files(flags: list[str]) -> list[Path]:
    """The objects and archives that the flags name, whose code is copied into the library."""
    folders = [flag[2:] or after for flag, after in zip(flags, [*flags[1:], ""], strict=False) if flag[:2] == "-L"]
    archives = [Path(folder, f"lib{flag[2:]}.a") for flag in flags if flag[:2] == "-l" for folder in folders]
    return [path for path in (*map(Path, flags), *archives) if os.path.isfile(path)]


def library(
    name: str,
    prelude: str,
    source: str,
    cflags: Sequence[str] = (),
    ldflags: Sequence[str] = (),
    root: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> Path:
    """The shared library of `source`, from the cache if it is there. `prelude` includes only our own headers."""
    compiler = _compiler()
    flags = [*_FLAGS, *(INCLUDE / f"{instruction_set}.flags").read_text().split(), f"-I{INCLUDE}", *cflags]
    with tempfile.TemporaryDirectory(prefix="rushlight-") as work:
        main, built = Path(work, "_main.cpp"), Path(work, "library.so")
        Path(work, f"{name}.cpp").write_text(source, encoding="utf-8")
        main.write_text(f'{prelude}#include "{name}.cpp"\n', encoding="utf-8")
        key = [*_toolchain(compiler), prelude, source, flags, list(ldflags)]
        key += [hashlib.sha256(path.read_bytes()).hexdigest() for path in _linked_files([*cflags, *ldflags])]
        if _INCLUDES.search(" ".join([source, *cflags])):  # other files have a say too
            key.append(_run([*compiler, *flags, "-E", "-P", "-w", str(main)], work, name).replace(work, ""))

        def build() -> bytes:
            command = [*compiler, *flags, "-shared", str(main), "-o", str(built), *ldflags]
            if verbose:
                print(shlex.join(command), file=sys.stderr)
            _run(command, work, name)
            return built.read_bytes()

        return code_cache.cached(f"{name}.so", key, build, root)[0]
