"""Transfers under way. Each is a generator that yields MPI requests, and goes on when they are complete.

MPI moves data only while it is being called. So whoever waits polls every transfer, and a thread does while nobody
waits. Polling is also what lets a wait time out, notice that a rank has ended, and answer Ctrl-C.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias

from rushlight.autograd import inference_mode
from rushlight.distributed import mpi
from rushlight.distributed.errors import DistBackendError, DistNetworkError
from rushlight.futures import Future

_SPIN_SECONDS = 0.02
_NAP_SECONDS = 0.0005
_BACKGROUND_NAP_SECONDS = 0.002
_LAST_WORDS_SECONDS = 2  # a rank's last message may arrive after its farewell


class Step(NamedTuple):
    requests: list[Any]
    # Ranks of the job that may not have come yet: every one is needed or, with `any_of`, one. Otherwise data is moving.
    awaited: Sequence[int] = ()
    any_of: bool = False
    heard: list[Any] | None = None  # in a step that only listens for a message to begin: its one request's status

    def is_complete(self) -> bool:
        return not self.requests or mpi.library().Request.Testall(self.requests, self.heard)


Steps: TypeAlias = Generator[Step, None, Any]


@dataclass(eq=False)
class Queue:
    """Transfers that run one after another, so that every rank starts their steps in the same order."""

    waiting: deque[Work] = field(default_factory=deque)
    failure: BaseException | None = None  # after which MPI's state is unknown, and nothing more can run


class Work:
    """An operation that has started. Its tensors must be left alone until `wait` returns."""

    def __init__(self, name: str, steps: Steps, timeout: float, tensors: Sequence[Any] = ()) -> None:
        self._name, self._steps, self._timeout, self._tensors = name, steps, timeout, list(tensors)
        self._step: Step | None = None
        self._began = 0.0
        self._value: Any = None
        self._error: BaseException | None = None
        self._finished = False
        self._future: Future[list[Any]] = Future()
        self._engine: Engine

    def is_completed(self) -> bool:
        """Whether it has ended, well or not."""
        self._engine.advance()
        return self._finished

    def is_success(self) -> bool:
        """Whether nothing has gone wrong."""
        return self._error is None

    def exception(self) -> BaseException | None:
        """What went wrong, if anything."""
        return self._error

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Blocks until it has ended, and raises its error if it has one. Returns True."""
        limit = timeout.total_seconds() if timeout else None
        if not self._engine.wait_for(self, limit):
            raise DistBackendError(f"{self._name}(): timed out after waiting {limit:g} s; it is still under way")
        if self._error is not None:
            raise self._error
        return True

    def result(self) -> list[Any]:
        """The tensors that it fills."""
        return self._tensors

    def source_rank(self) -> int:
        """The sender of what `irecv` has received, as a rank of its group."""
        if not isinstance(self._value, int):
            raise RuntimeError("source_rank(): only a receive that is complete has a source")
        return self._value

    def get_future(self) -> Future[list[Any]]:
        """A future of `result()`."""
        if not self._engine.job.allows_threads:
            self._engine.wait_for(self, None)
        return self._future

    def _outcome(self) -> Any:
        self.wait()
        return self._value

    def _advance(self, queue: Queue) -> None:
        """Goes as far as it can without blocking."""
        try:
            if queue.failure is not None:
                raise DistBackendError(f"{self._name}(): the group is unusable since this error: {queue.failure}")
            while self._step is None or self._step.is_complete():
                self._began, self._step = time.monotonic(), None
                with inference_mode():  # whichever thread this is, it may write to any tensor and records nothing
                    self._step = next(self._steps)
            self._check_patience(self._step)
        except StopIteration as end:
            self._value, self._finished = end.value, True
        except BaseException as error:
            self._error, self._finished = error, True
            if not self._withdraw() and (self._step is not None or not isinstance(error, DistBackendError)):
                queue.failure = queue.failure or error
                self._engine.abandoned.append(self)  # MPI may still use its buffers
            if not isinstance(error, Exception):
                raise

    def _withdraw(self) -> bool:
        """Stops listening for a message. Returns whether that leaves nothing under way."""
        if self._step is None or not (self._step.heard and any(self._step.requests)):
            return False
        request, status = self._step.requests.pop(), self._step.heard[0]
        request.Cancel()
        request.Wait(status)
        return status.Is_cancelled()

    def _check_patience(self, step: Step) -> None:
        now = time.monotonic()
        if step.heard and self not in self._engine.waiters:
            self._began = now  # a receive may be posted long before its message is due
        if now - self._began > self._timeout:
            raise DistBackendError(
                f"{self._name}(): timed out on rank {self._engine.job.rank} after {self._timeout:g} s, "
                "because another rank has not made the matching call"
            )
        if step.awaited and now - self._began > _LAST_WORDS_SECONDS:
            ended = self._engine.job.ended_ranks()
            gone = [rank for rank in step.awaited if now - ended.get(rank, now) > _LAST_WORDS_SECONDS]
            if len(gone) >= (len(step.awaited) if step.any_of else 1):
                raise DistNetworkError(f"{self._name}(): rank {gone[0]} has ended without making the matching call")


class Engine:
    """Every transfer of this process. Its lock is held around each call to MPI."""

    def __init__(self, job: mpi.Job) -> None:
        self.job, self.lock, self.abandoned = job, threading.RLock(), list[Work]()
        self._queues: list[Queue] = []
        self._process, self.waiters = os.getpid(), list[Work]()
        self._unattended = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, work: Work, queue: Queue, in_background: bool) -> Work:
        if os.getpid() != self._process:
            raise RuntimeError(
                f"{work._name}(): a forked child, such as a DataLoader's worker, is not one of the ranks"
            )
        work._engine = self
        with self.lock:
            queue.waiting.append(work)
            if queue not in self._queues:
                self._queues.append(queue)
        self.advance()
        if in_background and not work._finished and self.job.allows_threads:
            if self._thread is None:
                self._thread = threading.Thread(target=self._attend, name="rushlight.distributed", daemon=True)
                self._thread.start()
            self._unattended.set()
        return work

    def advance(self) -> None:
        finished = []
        with self.lock:
            for queue in self._queues:
                while queue.waiting:
                    if not (work := queue.waiting[0])._finished:
                        work._advance(queue)
                    if not work._finished:
                        break
                    finished.append(queue.waiting.popleft())
            self._queues = [queue for queue in self._queues if queue.waiting]
        for work in finished:
            work._future._complete(work._tensors, work._error)

    def wait_for(self, work: Work, limit: float | None) -> bool:
        began = time.monotonic()
        self.waiters.append(work)
        try:
            while not work._finished:
                waited = time.monotonic() - began
                if limit is not None and waited > limit:
                    return False
                if waited < _SPIN_SECONDS or self._is_moving_data():
                    os.sched_yield()
                else:
                    time.sleep(_NAP_SECONDS)
                self.advance()
        finally:
            self.waiters.remove(work)
        return True

    def is_busy(self) -> bool:
        return bool(self._queues or self.abandoned)

    def _is_moving_data(self) -> bool:
        with self.lock:
            steps = [queue.waiting[0]._step for queue in self._queues if queue.waiting]
        return any(step and not step.awaited for step in steps)

    def _attend(self) -> None:
        while self._unattended.wait():
            self._unattended.clear()
            while self._queues:
                time.sleep(_BACKGROUND_NAP_SECONDS)
                if not self.waiters:
                    self.advance()

    def leave(self) -> None:
        """Runs at exit. MPI can end in order only if nothing is under way, so otherwise the job is aborted."""
        if os.getpid() != self._process or mpi.library().Is_finalized() or mpi.has_failed.is_set():
            return
        deadline = time.monotonic() + 2 * _LAST_WORDS_SECONDS
        with self.lock:
            self.advance()
            self._queues = [queue for queue in self._queues if not (queue.waiting and queue.waiting[0]._withdraw())]
        while self._queues and time.monotonic() < deadline:
            self.advance()
            time.sleep(_NAP_SECONDS)
        self.lock.acquire()  # for good: the thread must not call MPI as it ends
        if unfinished := [*self.abandoned, *(work for queue in self._queues for work in queue.waiting)]:
            mpi.abort_at_exit(f"rank {self.job.rank} has ended with its {unfinished[0]._name}() unfinished")
        else:
            self.job.say_farewell()
