"""Ending child processes: when their parent has gone, and when they will not stop by themselves."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterable
from multiprocessing.process import BaseProcess

_SECONDS_BETWEEN_CHECKS = 0.25


def exit_with_parent(start_method: str) -> None:
    """Make this child process end soon after its parent, whatever it is doing then."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        # The pipe behind `is_alive` stays open in any sibling forked later, so it alone is not enough.
        while parent.is_alive() and (start_method == "forkserver" or os.getppid() == parent.pid):
            time.sleep(_SECONDS_BETWEEN_CHECKS)
        os._exit(1)

    threading.Thread(target=watch, name="exit with parent", daemon=True).start()


def join_all(processes: Iterable[BaseProcess], seconds: float) -> None:
    """Wait for the processes to end, for `seconds` in all."""
    deadline = time.monotonic() + seconds
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))


def end_all(processes: list[BaseProcess], patience: float, after_warning: float) -> None:
    """Wait `patience` seconds, send SIGTERM to those left, and `after_warning` seconds later SIGKILL."""
    try:
        join_all(processes, patience)
        for process in processes:
            process.terminate()
        join_all(processes, after_warning)
    finally:
        for process in processes:
            process.kill()
            process.join()


def signal_name(exit_code: int) -> str | None:
    """The signal that ended a process, if one did."""
    if exit_code >= 0:
        return None
    return {member.value: member.name for member in signal.Signals}.get(-exit_code, f"signal {-exit_code}")


def describe_exit(exit_code: int) -> str:
    """How a process ended, as the end of a sentence."""
    return f"was killed by {signal_name(exit_code)}" if exit_code < 0 else f"exited with code {exit_code}"
