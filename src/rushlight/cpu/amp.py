"""The older spellings of `amp.autocast("cpu")` and `amp.GradScaler("cpu")`."""

from __future__ import annotations

from typing import Any

from rushlight import amp, bfloat16
from rushlight.declare import DType


class autocast(amp.autocast):
    """`amp.autocast` for the CPU."""

    def __init__(self, enabled: bool = True, dtype: DType = bfloat16, cache_enabled: bool = True) -> None:
        super().__init__("cpu", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`amp.GradScaler` for the CPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cpu", *args, **kwargs)
