"""Downloading weights into the cache that PyTorch uses, so that the two share what either has fetched."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import uuid
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlparse

import rushlight

# A file called `resnet18-f37072fd.pth` says how its SHA-256 begins.
HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
_CHUNK_BYTES = 1 << 20
_chosen_dir: str | None = None


class _NoProgress:
    """Stands in for a progress bar where tqdm is not installed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def update(self, count: float = 1) -> None:
        pass


def tqdm(**options: Any) -> Any:
    """A progress bar, which shows nothing unless the package tqdm is installed."""
    try:
        return __import__("tqdm").tqdm(**options)
    except ModuleNotFoundError:
        return _NoProgress()


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.path.expanduser(os.environ.get("TORCH_HOME") or os.path.join(cache, "torch"))


def get_dir() -> str:
    """Where downloads are kept: what `set_dir` was given, or `hub` in `$TORCH_HOME`, by default `~/.cache/torch`."""
    return _chosen_dir or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Sets where downloads are kept."""
    global _chosen_dir
    _chosen_dir = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Saves what is at `url`. The file appears only when it is whole, and its SHA-256 starts with `hash_prefix`."""
    from urllib.request import Request, urlopen

    target = Path(dst).expanduser()
    partial = target.with_name(f"{target.name}.{uuid.uuid4().hex}.partial")
    digest = hashlib.sha256()
    try:
        with urlopen(Request(url, headers={"User-Agent": "rushlight.hub"})) as response, open(partial, "xb") as file:
            size = int(response.headers.get("Content-Length") or 0)
            with tqdm(total=size or None, disable=not progress, unit="B", unit_scale=True) as bar:
                while chunk := response.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    bar.update(file.write(chunk))
            if file.tell() < size:
                raise ConnectionError(f"the download of {url} ended after {file.tell()} of {size} bytes")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(f"expected the SHA-256 of {url} to start with {hash_prefix}, got {digest.hexdigest()}")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """Loads the checkpoint at `url`, downloading it only if `model_dir` lacks it. `check_hash` reads its name."""
    name = file_name or os.path.basename(urlparse(url).path)
    if name in ("", ".", ".."):
        raise ValueError(f"expected a URL that ends in a file's name, or a file_name, got {url!r}")
    path = Path(model_dir or os.path.join(get_dir(), "checkpoints"), name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        print(f"Downloading {url} to {path}", file=sys.stderr)
        found = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, found[1] if found else None, progress)
    return rushlight.load(path, map_location=map_location, weights_only=weights_only)
