"""Training on several processes, which is not available."""

from __future__ import annotations


def is_available() -> bool:
    """Whether this build can join a group of processes."""
    return False


def is_initialized() -> bool:
    """Whether this process has joined a group."""
    return False
