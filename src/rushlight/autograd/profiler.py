"""PyTorch's older face of the profiler."""

from __future__ import annotations

import contextlib
import os
from typing import Any, Self

from rushlight import profiler
from rushlight.profiler import record_function
from rushlight.profiler.events import EventList, FunctionEvent, FunctionEventAvg

__all__ = ["EventList", "FunctionEvent", "emit_itt", "emit_nvtx", "profile", "record_function"]


def emit_nvtx(enabled: bool = True, record_shapes: bool = False) -> contextlib.nullcontext[None]:
    """Marks for a vendor's profiler are not made, so this is refused unless it is switched off."""
    if enabled:
        raise NotImplementedError("emit_nvtx() and emit_itt() are not supported; use profiler.profile")
    return contextlib.nullcontext()


emit_itt = emit_nvtx


class profile:
    """As `profiler.profile`, without schedules. If it is not `enabled`, the block gets None."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        use_cpu: bool = True,
        use_kineto: bool = False,  # chooses between two implementations, of which there is one
        **options: Any,
    ) -> None:
        wanted = {profiler.ProfilerActivity.CPU: use_cpu, profiler.ProfilerActivity.CUDA: use_cuda or use_device}
        self.enabled = enabled
        self._profile = profiler.profile(activities=filter(wanted.get, wanted), **options)

    @classmethod
    def _over(cls, newer: profiler.profile) -> Self:
        face = cls()
        face._profile = newer
        return face

    def __enter__(self) -> Self | None:
        if not self.enabled:
            return None
        self._profile.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._profile.stop()

    def __str__(self) -> str:
        return self.table()

    @property
    def function_events(self) -> EventList:
        return self._profile.events()

    @property
    def self_cpu_time_total(self) -> float:
        return self.function_events.self_cpu_time_total

    def table(self, *args: Any, **kwargs: Any) -> str:
        return self.function_events.table(*args, **kwargs)

    def key_averages(self, *args: Any, **kwargs: Any) -> EventList:
        return self._profile.key_averages(*args, **kwargs)

    def total_average(self) -> FunctionEventAvg:
        return self.function_events.total_average()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        self._profile.export_chrome_trace(path)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        self._profile.export_stacks(path, metric)
