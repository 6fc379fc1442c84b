"""The switch of PyTorch's second implementation of `MultiheadAttention`. There is only one here."""

_is_enabled = True


def set_fastpath_enabled(value: bool) -> None:
    """Allows or forbids it."""
    global _is_enabled
    _is_enabled = value


def get_fastpath_enabled() -> bool:
    """The value last set."""
    return _is_enabled
