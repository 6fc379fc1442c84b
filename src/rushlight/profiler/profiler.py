"""`profile`, and the schedules that switch it on and off."""

from __future__ import annotations

import dataclasses
import enum
import json
import os
import socket
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable
from typing import Any, Self

from rushlight import cuda
from rushlight.declare import journal
from rushlight.profiler import traces
from rushlight.profiler.conversion import Converter, Options, Stretch
from rushlight.profiler.events import EventList
from rushlight.profiler.labels import record_function


class ProfilerActivity(enum.Enum):
    """What to record. Any but `CPU` stands for the kernels of every device that has a clock."""

    CPU = 0
    XPU = 1
    CUDA = 2
    HPU = 3
    MTIA = 4
    PrivateUse1 = 5


class ProfilerAction(enum.Enum):
    """What a schedule asks for in one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


_RECORDING = ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE


class _ExperimentalConfig:
    """Programs pass `verbose=True` to have a stack on each event, which `with_stack` alone gives here."""

    def __init__(self, *, verbose: bool = False, **others: Any) -> None:
        if asked := [name for name, value in others.items() if value]:
            raise NotImplementedError(f"_ExperimentalConfig(): only verbose is supported, got {', '.join(asked)}")
        self.verbose = verbose


def supported_activities() -> set[ProfilerActivity]:
    """The CPU, CUDA if it is available, and the devices that have been registered."""
    if cuda.is_available():
        cuda.load_backend()
    devices = {ProfilerActivity.CUDA if name == "cuda" else ProfilerActivity.PrivateUse1 for name in journal.clocks}
    return {ProfilerActivity.CPU, *devices}


def kineto_available() -> bool:
    """True, since programs ask this before they use `profile`, which is always there."""
    return True


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, `repeat` cycles (or without end) of idle, warming and recorded steps."""
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        given = f"{wait=}, {warmup=}, {active=}, {repeat=}, {skip_first=}"
        raise AssertionError(f"schedule(): expected a positive `active` and no negative count, got {given}")

    def action_at(step: int) -> ProfilerAction:
        if step < skip_first:
            return ProfilerAction.NONE
        cycle, position = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if 0 < repeat <= cycle or position < wait:
            return ProfilerAction.NONE
        if position < wait + warmup:
            return ProfilerAction.WARMUP
        return _RECORDING[position == wait + warmup + active - 1]

    return action_at


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """For `on_trace_ready`: writes each cycle's Chrome trace into a folder."""

    def write(profiler: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        profiler.export_chrome_trace(os.path.join(dir_name, name))

    return write


def _switch(options: Options, activities: Iterable[ProfilerActivity], on: bool) -> Options:
    for activity in activities:
        if not isinstance(activity, ProfilerActivity):
            raise TypeError(f"profile(): expected members of ProfilerActivity, got {activity!r}")
        options = dataclasses.replace(options, **{"on_host" if activity is ProfilerActivity.CPU else "on_devices": on})
    return options


class profile:
    """Records this thread's operators inside a `with` block, or between `start` and `stop`."""

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: Any = None,
        execution_trace_observer: Any = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
    ) -> None:
        if not isinstance(experimental_config, _ExperimentalConfig | None):
            raise TypeError(f"profile(): expected an _ExperimentalConfig, got {experimental_config!r}")
        if execution_trace_observer is not None:
            raise NotImplementedError("profile(): execution_trace_observer is not supported")
        self.activities = supported_activities() if activities is None else set(activities)
        self.schedule, self.on_trace_ready, self.acc_events = schedule, on_trace_ready, acc_events
        self.record_shapes, self.profile_memory, self.with_stack = record_shapes, profile_memory, with_stack
        self.with_flops, self.with_modules = with_flops, with_modules
        self.custom_trace_id_callback = custom_trace_id_callback
        everything = activities is None
        options = Options(record_shapes, profile_memory, with_stack, with_flops, with_modules, everything, everything)
        self._options = _switch(options, self.activities, True)
        if use_cuda is not None:
            warnings.warn("use_cuda is deprecated; use activities", FutureWarning, stacklevel=2)
            self._options.on_devices = use_cuda
        self.step_num = 0
        self.current_action = self._action()
        self._running = self._in_cycle = False
        self._stretches: list[Stretch] | None = None
        self._current: Stretch | None = None
        self._label: record_function | None = None
        self._events: EventList | None = None
        self._metadata: dict[str, Any] = {}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        if self._running:
            raise RuntimeError("this profiler is already running")
        self._running = True
        self._begin_step()

    def stop(self) -> None:
        if self._running:
            self._running = False
            self._end_step()
            self._end_cycle()

    def step(self) -> None:
        """Says that the next step begins."""
        self._end_step()
        finished, self.step_num = self.current_action, self.step_num + 1
        self.current_action = self._action()
        if finished is ProfilerAction.RECORD_AND_SAVE or self.current_action not in _RECORDING:
            self._end_cycle()
        if self._running:
            self._begin_step()

    def toggle_collection_dynamic(self, enable: bool, activities: Iterable[ProfilerActivity]) -> None:
        """Starts or stops recording those activities, within a cycle."""
        self._options = _switch(self._options, activities, enable)
        if self._in_cycle:
            self._end_stretch()
            self._begin_stretch()

    def _action(self) -> ProfilerAction:
        return self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD

    def _begin_step(self) -> None:
        if self.current_action is ProfilerAction.WARMUP and self._stretches is None:
            self._stretches = []  # a run that ends while warming has no events, which is no error
        if self.current_action in _RECORDING and not self._in_cycle:
            self._in_cycle = True
            if self._stretches is None or not self.acc_events:
                self._stretches, self._events = [], None
            self._metadata["trace_id"] = (self.custom_trace_id_callback or (lambda: uuid.uuid4().hex))()
            self._begin_stretch()
        if self.schedule:
            self._label = record_function(f"ProfilerStep#{self.step_num}").__enter__()

    def _end_step(self) -> None:
        if self._label:
            self._label.__exit__()
            self._label = None

    def _begin_stretch(self) -> None:
        if self._options.on_host or self._options.on_devices:
            self._current = Stretch(threading.get_native_id(), self._options)
            self._current.recording.start()

    def _end_stretch(self) -> None:
        if self._current and self._stretches is not None:
            self._current.recording.stop()
            self._stretches.append(self._current)
            self._current = self._events = None

    def _end_cycle(self) -> None:
        if self._in_cycle:
            self._in_cycle = False
            self._end_stretch()
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def events(self) -> EventList:
        """Those of the last cycle, or of all with `acc_events`, in the order in which they began."""
        if self._stretches is None:
            raise AssertionError("the profiler has not recorded anything yet")
        if self._current and not self._stretches:
            raise RuntimeError("the profiler is still recording; ask after the block, or in on_trace_ready")
        if self._events is None:
            events = EventList(profile_memory=self.profile_memory, with_flops=self.with_flops)
            converter = Converter(events, self._stretches[0].recording.started if self._stretches else 0)
            for stretch in self._stretches:
                converter.add(stretch)
            converter.finish()
            self._events = events
        return self._events

    @property
    def profiler(self) -> Any:
        """The same results as an `autograd.profiler.profile`, or None if there are none yet."""
        from rushlight.autograd import profiler as older

        return None if self._stretches is None else older.profile._over(self)

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0, group_by_overload_name: bool = False
    ) -> EventList:
        """The events' sums by name."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n, group_by_overload_name)

    def time_shares(self) -> dict[str, float]:
        """The fractions of the host's time in "Python", "dispatch", "arithmetic" and with a "device"."""
        shares = self.events().shares
        return {name: time / (shares.total() or 1) for name, time in shares.items()}

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for Perfetto or chrome://tracing, compressed if its name ends in `.gz`."""
        traces.write_chrome_trace(self.events(), path, self._metadata)

    def export_stacks(self, path: str | os.PathLike[str], metric: str = "self_cpu_time_total") -> None:
        """Writes folded stacks, for a flame graph."""
        if not self.with_stack:
            raise AssertionError("export_stacks() needs with_stack=True")
        self.events().export_stacks(path, metric)

    def export_memory_timeline(self, path: str, device: str | None = None) -> None:
        """Always raises: `rushlight.explain` draws memory over time."""
        raise NotImplementedError("export_memory_timeline() is not supported; rushlight.explain draws memory over time")

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a string to the top level of Chrome traces."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Adds a value, given as JSON, to the top level of Chrome traces."""
        self._metadata[key] = json.loads(value)

    preset_metadata_json = add_metadata_json

    def get_trace_id(self) -> str | None:
        return self._metadata.get("trace_id")

    def set_custom_trace_id_callback(self, callback: Callable[[], str]) -> None:
        self.custom_trace_id_callback = callback
