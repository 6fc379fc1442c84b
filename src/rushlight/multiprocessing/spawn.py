"""Running one function in several processes, as a group that fails together."""

from __future__ import annotations

import multiprocessing
import os
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

import rushlight
from rushlight.multiprocessing.lifetime import describe_exit, end_all, exit_with_parent, signal_name
from rushlight.multiprocessing.shared_memory import SharedFile

_DEFAULT_GRACE_SECONDS = 30


class ProcessException(Exception):
    """The failure of process number `error_index` of a group."""

    def __init__(self, msg: str, error_index: int, error_pid: int | None, *details: Any) -> None:
        super().__init__(msg, error_index, error_pid, *details)
        self.msg, self.error_index, self.error_pid, self.pid = msg, error_index, error_pid, error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """The function raised an exception. The message holds its traceback."""


class ProcessExitedException(ProcessException):
    """A process was killed by a signal, or exited with a code other than zero."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int | None, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid, exit_code, signal_name)
        self.exit_code, self.signal_name = exit_code, signal_name


class ProcessContext:
    """A group of running processes."""

    def __init__(self, processes: list[BaseProcess], reports: list[SharedFile]) -> None:
        self.processes, self._reports = processes, reports

    def pids(self) -> list[int | None]:
        """The id of each process."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait up to `timeout` seconds for a process to end. Returns whether all have.

        If one has failed, the others get `grace_period` seconds to end, are then stopped, and its error is raised.
        """
        running = {process.sentinel: process for process in self.processes if process.exitcode is None}
        if running and not any(process.exitcode for process in self.processes):
            ended = wait(list(running), timeout)
            for sentinel in running.keys() & set(ended):
                running[sentinel].join()
        codes = [process.exitcode for process in self.processes]
        for index, code in enumerate(codes):
            if code:
                end_all(
                    self.processes, grace_period or 0, _DEFAULT_GRACE_SECONDS if grace_period is None else grace_period
                )
                raise self._failure(index, code)
        return None not in codes

    def _failure(self, index: int, code: int) -> ProcessException:
        pid, report = self.processes[index].pid, self._reports[index]
        if text := report.read_into(bytearray(len(report)), 0).decode(errors="replace"):
            return ProcessRaisedException(f"process {index} raised an exception:\n{text}", index, pid)
        return ProcessExitedException(f"process {index} {describe_exit(code)}", index, pid, code, signal_name(code))


SpawnContext = ProcessContext


def _run(fn: Callable[..., Any], index: int, args: Sequence[Any], report: SharedFile, start_method: str) -> None:
    exit_with_parent(start_method)
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent gets it too, and reports it once
    except Exception:
        report.write(traceback.format_exc().encode(errors="backslashreplace"), 0)
        raise SystemExit(1) from None


def start_processes(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(index, *args)` in each of `nprocs` new processes. Waits for them if `join`, or else returns them.

    If `rushlight launch` has started that many ranks, and they are yet to join, each makes its own call instead.
    """
    launched = "RUSHLIGHT_LAUNCHED" in os.environ and multiprocessing.parent_process() is None
    is_all_ranks = launched and (nprocs > 1 or join) and os.environ.get("LOCAL_WORLD_SIZE") == str(nprocs)
    if is_all_ranks and not rushlight.distributed.is_initialized():  # a rank that has joined wants helpers
        fn(int(os.environ["LOCAL_RANK"]), *args)
        return None if join else ProcessContext([], [])
    context: Any = multiprocessing.get_context(start_method)
    group = ProcessContext([], [SharedFile() for _ in range(nprocs)])
    try:
        for index, report in enumerate(group._reports):
            process = context.Process(
                target=_run, args=(fn, index, args, report, context.get_start_method()), daemon=daemon
            )
            process.start()
            group.processes.append(process)
    except BaseException:
        end_all(group.processes, 0, _DEFAULT_GRACE_SECONDS)
        raise
    if not join:
        return group
    while not group.join():
        pass
    return None


spawn = start_processes
