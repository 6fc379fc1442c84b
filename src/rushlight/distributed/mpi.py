"""Starting MPI, and leaving it so that one rank's end never keeps the others waiting."""

from __future__ import annotations

import faulthandler
import functools
import os
import signal
import sys
import threading
import time
from typing import Any

from rushlight.distributed.errors import DistError

INSTALL_HINT = (
    "distributed training needs MPI. Run `pip install mpi4py mpich`, or on a cluster that has its own MPI, "
    "load that and run `pip install mpi4py`"
)
GRACE_SECONDS = 10  # for a failed rank's threads and exit handlers
has_failed = threading.Event()


@functools.cache
def library() -> Any:
    """mpi4py's `MPI` module. Importing it joins the job, which waits for every rank."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise DistError(f"{INSTALL_HINT} ({str(error).partition(chr(10))[0]})") from None
    if not MPI.Is_initialized():
        MPI.Init_thread()
    return MPI


def abort_at_exit(reason: str, status: int = 1) -> None:
    """Has this process end the whole job as it exits, where it would have waited for the other ranks."""
    from mpi4py.run import set_abort_status

    has_failed.set()
    set_abort_status(status)
    print(reason, file=sys.stderr)


def terminate() -> None:
    """Ends this process by a signal, which MPICH's launcher answers even for a rank that has not joined."""
    try:
        sys.stdout.flush()
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def fail(reason: str, status: int = 1) -> None:
    """Ends the job for a program that has just failed, even if something keeps its process from exiting."""
    if not has_failed.is_set():
        abort_at_exit(reason, status)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        watchdog = threading.Timer(GRACE_SECONDS, terminate)
        watchdog.daemon = True
        watchdog.start()


class Job:
    """This process's place among the ranks, and what it has heard of those that have ended."""

    def __init__(self, timeout: float) -> None:
        # Nothing can interrupt these calls, so a watchdog ends the process, with a traceback, if a rank never comes.
        faulthandler.dump_traceback_later(timeout, exit=True, file=2)
        try:
            mpi = library()
            self.world, self._farewells = mpi.COMM_WORLD.Dup(), mpi.COMM_WORLD.Dup()
            host = self.world.Split_type(mpi.COMM_TYPE_SHARED)
        finally:
            faulthandler.cancel_dump_traceback_later()
        self.rank, self.size, self.local_rank, self.local_size = self.world.rank, self.world.size, host.rank, host.size
        self.allows_threads = mpi.Query_thread() >= mpi.THREAD_SERIALIZED
        self._ended: dict[int, float] = {}
        self._report_exception, sys.excepthook = sys.excepthook, self._on_exception

    def _on_exception(self, *exception: Any) -> None:
        if self.size > 1:
            fail(f"rank {self.rank} of {self.size} failed, which ends the job:")
        self._report_exception(*exception)

    def ended_ranks(self) -> dict[int, float]:
        """The ranks whose programs have ended, each with the time at which this one heard."""
        status = library().Status()
        while self._farewells.Iprobe(status=status):
            self._farewells.Recv(bytearray(), status.source)
            self._ended[status.source] = time.monotonic()
        return self._ended

    def say_farewell(self) -> None:
        """Tells the others that nothing more will come from here, and waits, without spinning, to hear the same."""
        sent = [self._farewells.Isend(b"", rank) for rank in range(self.size) if rank != self.rank]
        while len(self.ended_ranks()) < self.size - 1:
            time.sleep(0.005)
        library().Request.Waitall(sent)
