"""Caps on memory, and what cannot hold under AddressSanitizer."""

import contextlib
import os
import resource

import pytest

IS_SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
needs_reuse = pytest.mark.skipif(IS_SANITIZED, reason="a sanitized build reuses no memory, and is larger")


def cap_memory(size):
    """AddressSanitizer reserves terabytes, so `.ci/variant` caps each allocation under it instead."""
    if not IS_SANITIZED:
        with contextlib.suppress(ValueError):  # not every system can cap it
            resource.setrlimit(resource.RLIMIT_AS, (size, size))
