"""The one disk cache of compiled code: extensions, fused kernels and CUDA modules.

An entry is one file that ends in a digest of the rest, so damage shows. It appears by a rename, so processes that race
each build a copy and nobody sees half of one.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import rushlight

_DIGEST_BYTES = 32
_DEFAULT_MEGABYTES = 256
_ABANDONED_SECONDS = 24 * 3600


def default_root() -> str:
    """`$RUSHLIGHT_EXTENSIONS_DIR`, or else a folder in the user's cache."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("RUSHLIGHT_EXTENSIONS_DIR") or os.path.join(caches, "rushlight", "extensions")


def private_folder(root: str | os.PathLike[str] | None = None) -> Path:
    """What lies there gets run, so nobody else may be able to write to it."""
    parent = Path(root or default_root())
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent.resolve() / f"user{os.geteuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if folder.is_symlink() or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"{folder} holds compiled kernels, so it must be yours and writable by nobody else")
    return folder


def _digest(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(path.name) + code).digest()


def _read(path: Path) -> bytes | None:
    """An entry's code, if it is there and whole. Its time of access says when it was last wanted."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):  # a read-only cache still serves what it has
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
    code = contents[:-_DIGEST_BYTES]
    return code if contents[-_DIGEST_BYTES:] == _digest(path, code) else None


def _write(path: Path, code: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        with open(draft := Path(work, path.name), "wb") as file:
            file.write(code + _digest(path, code))
        draft.replace(path)


def _limit() -> float:
    text = os.environ.get("RUSHLIGHT_CACHE_MB") or _DEFAULT_MEGABYTES
    try:
        return float(text) * 2**20
    except ValueError:
        raise ValueError(f"RUSHLIGHT_CACHE_MB must be a number of megabytes, got {text!r}") from None


def _trim(newest: Path) -> None:
    """Drops the entries unused for longest, and the work folders of processes that were killed."""
    entries = []
    for path in newest.parent.iterdir():
        with contextlib.suppress(OSError):  # another process may be trimming too
            status = path.lstat()
            if not path.is_dir():
                entries.append((path == newest, status.st_atime_ns, status.st_size, path))
            elif status.st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(path)
    excess = sum(size for _, _, size, _ in entries) - _limit()
    for _, _, size, path in sorted(entries)[:-1]:
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size


def cached(
    name: str, key: object, build: Callable[[], bytes], root: str | os.PathLike[str] | None = None
) -> tuple[Path, bytes]:
    """The file and the code of an entry, which `build` makes if it is absent or damaged.

    `name` is like "kernel.so". The `repr` of `key` must change whenever the code might: with the source, the options,
    the compiler or the processor. The version of rushlight is added to it.
    """
    stem, suffix = os.path.splitext(name)
    fingerprint = hashlib.sha256(repr((rushlight.__version__, key)).encode()).hexdigest()[:32]
    path = private_folder(root) / f"{stem}-{fingerprint}{suffix}"
    code = _read(path)
    if code is None:
        _write(path, code := build())
        _trim(path)
    return path, code
