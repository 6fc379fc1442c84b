"""Events and streams. Each GPU has one stream, so a program that uses several runs them in the order it queues them."""

from __future__ import annotations

from typing import Any

from rushlight.cuda.devices import device as chosen_device
from rushlight.cuda.devices import gpu_of


class Stream:
    """A name for a GPU's stream. `priority` has nothing to choose between."""

    cuda_stream = 0  # the driver's handle

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self._gpu, self.priority = gpu_of(device), priority
        self.device = self._gpu.device
        self._blocks: list[StreamContext] = []

    def synchronize(self) -> None:
        """Waits for all its work."""
        self._gpu.synchronize()

    def query(self) -> bool:
        """Whether all its work is done."""
        return self._gpu.is_idle()

    def record_event(self, event: Event | None = None) -> Event:
        """Records `event`, or a new one, behind the work that is queued now."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Makes later work wait for `event`."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Makes later work wait for what is queued on `stream` now."""
        if stream != self:
            self.wait_event(stream.record_event())

    def __enter__(self) -> Stream:
        self._blocks.append(StreamContext(self))
        self._blocks[-1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._blocks.pop().__exit__()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.device is self.device

    def __hash__(self) -> int:
        return hash(self.device)

    def __repr__(self) -> str:
        return f"<cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class StreamContext(chosen_device):
    """Makes a stream, and so its GPU, the current one for a block. None changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        super().__init__(None if stream is None else stream.device)


def current_stream(device: Any = None) -> Stream:
    """A GPU's stream."""
    return Stream(device)


stream, default_stream = StreamContext, current_stream


class Event:
    """A place in a stream, to wait for or to time. With `blocking`, a waiting thread sleeps instead of spinning."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False, external: bool = False
    ) -> None:
        if interprocess or external:
            raise NotImplementedError("Event(): there are no events for other processes or for CUDA graphs")
        self._timed, self._blocking = enable_timing, blocking
        self._mark: Any = None

    @property
    def device(self) -> Any:
        """The GPU that it was first recorded on, or None."""
        return self._mark and self._mark.gpu.device

    def record(self, stream: Stream | None = None) -> None:
        """Puts it behind the work that is queued now."""
        gpu = gpu_of(stream and stream.device)
        if self._mark is None:
            self._mark = gpu.mark(self._timed, self._blocking)
        elif self._mark.gpu is gpu:
            self._mark.move()
        else:
            raise RuntimeError(f"an event of {self.device} cannot be recorded on {gpu.device}")

    def wait(self, stream: Stream | None = None) -> None:
        """Makes later work on a stream wait for it."""
        if self._mark:
            self._mark.hold_back(gpu_of(stream and stream.device))

    def query(self) -> bool:
        """Whether the work before it is done."""
        return self._mark is None or self._mark.is_passed()

    def synchronize(self) -> None:
        """Waits until the work before it is done."""
        if self._mark:
            self._mark.wait()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        if not (self._timed and end_event._timed):
            raise ValueError("elapsed_time(): both events must be made with enable_timing=True")
        if not (self._mark and end_event._mark):
            raise ValueError("elapsed_time(): both events must have been recorded")
        if not (self.query() and end_event.query()):
            raise RuntimeError("elapsed_time(): both events must have been reached; synchronize first")
        return self._mark.milliseconds_until(end_event._mark)
