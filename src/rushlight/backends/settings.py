"""Permissions to trade exactness for speed. The CPU's kernels make use of none of them."""

from __future__ import annotations

from types import SimpleNamespace

_PRECISIONS = ("highest", "high", "medium")
_settings = SimpleNamespace(deterministic=False, warn_only=False, precision="highest")


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Asks for results that are the same in every run. Only a GPU's scatters are otherwise not."""
    _settings.deterministic, _settings.warn_only = bool(mode), bool(warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """The `mode` last given to `use_deterministic_algorithms`."""
    return _settings.deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` last given to `use_deterministic_algorithms`."""
    return _settings.warn_only


def get_deterministic_debug_mode() -> int:
    """Both settings of `use_deterministic_algorithms` as a number: 0 for off, 1 to warn, 2 to raise."""
    return _settings.deterministic * (2 - _settings.warn_only)


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms`, by that number or as "default", "warn" or "error"."""
    names = ("default", "warn", "error")
    if debug_mode not in (0, 1, 2, *names):
        raise RuntimeError(f"set_deterministic_debug_mode(): expected 0, 1, 2 or one of {names}, got {debug_mode!r}")
    use_deterministic_algorithms(debug_mode not in (0, "default"), warn_only=debug_mode in (1, "warn"))


def set_float32_matmul_precision(precision: str) -> None:
    """Sets the least precision that float32 products may have. Below "highest", a GPU uses TensorFloat-32."""
    if precision not in _PRECISIONS:
        raise ValueError(f"set_float32_matmul_precision(): expected one of {_PRECISIONS}, got {precision!r}")
    _settings.precision = precision


def get_float32_matmul_precision() -> str:
    """The precision last set."""
    return _settings.precision
