"""The type of `torch.__version__`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

# How the part after the numbers sorts; a plain release is 0.
_STAGES = {"dev": -4, "a": -3, "b": -2, "rc": -1, "": 0, "post": 1}


def _sort_key(version: Any) -> tuple[Any, ...] | None:
    """What orders a string, a tuple of numbers or a `packaging` version; None if it is not a version."""
    import re

    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    found = re.fullmatch(r"v?(\d+(?:\.\d+)*?)(?:\.0+)*(?:\.?(dev|a|b|rc|post)(\d*))?(?:\+(.+))?", text)
    if not found:
        return None
    release, stage, count, local = found.groups("")
    return [int(part) for part in release.split(".")], _STAGES[stage], int(count or 0), local


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    def method(self: str, other: Any) -> bool:
        theirs = _sort_key(other)
        return compare(str(self), other) if theirs is None else compare(_sort_key(self), theirs)

    return method


class TorchVersion(str):
    """A string that compares as a version, so that "2.13.0" is above "2.8"."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
