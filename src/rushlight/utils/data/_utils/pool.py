"""A loader's side of its worker processes. `serve.py` describes the exchange."""

from __future__ import annotations

import math
import multiprocessing
import os
import select
import time
from collections import deque
from collections.abc import Iterator
from multiprocessing.util import Finalize
from typing import Any

from rushlight.multiprocessing.lifetime import describe_exit, end_all
from rushlight.multiprocessing.shared_memory import SharedFile
from rushlight.utils.data._utils import mailbox
from rushlight.utils.data._utils.fetch import EndOfData, Fetcher
from rushlight.utils.data._utils.serve import READY, STOP, Failure, serve
from rushlight.utils.data._utils.worker import WorkerInfo

# How long a worker that is told to stop may take to finish its batch, and then to obey SIGTERM.
SECONDS_TO_FINISH, SECONDS_TO_TERMINATE = 5, 1
# A worker's death shows at once on its pipe, unless a process that it forked keeps that open.
_SECONDS_BETWEEN_CHECKS = 1


class _Worker:
    """One process, with the mailboxes that it is working on, oldest first, and those that are free."""

    def __init__(self, context: Any, info: WorkerInfo, fetcher: Fetcher, worker_init_fn: Any, depth: int) -> None:
        self.number = info.id
        self.free = deque(SharedFile() for _ in range(depth))
        self.busy: deque[SharedFile] = deque()
        # Its end of the orders stays open here too, so that writing to a dead worker raises no SIGPIPE.
        self.its_orders, self.orders = context.Pipe(duplex=False)
        self.replies, its_replies = context.Pipe(duplex=False)
        channel = (list(self.free), self.its_orders, its_replies)
        arguments = (info, fetcher, worker_init_fn, context.get_start_method(), *channel)
        self.process = context.Process(target=serve, args=arguments, name=f"DataLoader worker {info.id}", daemon=True)
        with its_replies:
            self.process.start()

    def order(self, epoch: int, keys: Any) -> None:
        mailbox.put(self.free[0], (epoch, keys))
        self.busy.append(self.free.popleft())
        os.write(self.orders.fileno(), READY)

    def collect(self) -> SharedFile:
        """The mailbox of the oldest order, whose reply has been signalled."""
        if not os.read(self.replies.fileno(), len(READY)):
            raise self.death()
        self.free.append(self.busy.popleft())
        return self.free[-1]

    def death(self) -> RuntimeError:
        self.process.join(SECONDS_TO_TERMINATE)
        code = self.process.exitcode
        how = "closed its pipe" if code is None else describe_exit(code)
        return RuntimeError(
            f"DataLoader worker {self.number} (pid {self.process.pid}) {how} unexpectedly. "
            "The system sends SIGKILL when memory runs out; for other faults, try num_workers=0"
        )

    def release(self) -> None:
        for connection in (self.orders, self.its_orders, self.replies):
            connection.close()
        # Processes forked since may have inherited these files, and would keep their pages alive.
        for file in (*self.free, *self.busy):
            file.resize(0)
        self.process.close()


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        os.write(worker.orders.fileno(), STOP)
    try:
        end_all([worker.process for worker in workers], SECONDS_TO_FINISH, SECONDS_TO_TERMINATE)
    finally:
        while workers:
            workers.pop().release()


class WorkerPool:
    """Keeps every worker `prefetch_factor` batches ahead, and hands the batches over in turn."""

    def __init__(self, loader: Any, fetcher: Fetcher, base_seed: int, depth: int) -> None:
        self.timeout, self.in_order, self.depth = loader.timeout, loader.in_order, depth
        self.workers: list[_Worker] = []
        # Runs once: when called, when the pool is dropped, or at exit; and never in a forked child.
        self.close = Finalize(self, _stop, (self.workers,), exitpriority=0)
        self.epoch = 0
        self.keys: Iterator[Any] = iter(())
        # The worker of each batch that has been ordered and is still wanted, oldest first.
        self.due: deque[_Worker] = deque()
        context = loader.multiprocessing_context or multiprocessing.get_context()
        try:
            for number in range(loader.num_workers):
                info = WorkerInfo(number, loader.num_workers, base_seed + number, fetcher.dataset)
                self.workers.append(_Worker(context, info, fetcher, loader.worker_init_fn, self.depth))
        except BaseException:
            self.close()
            raise

    def begin_epoch(self, keys: Iterator[Any]) -> None:
        """Discard what is left of the last epoch, and order the first batches for `keys`."""
        self.due.clear()
        while behind := [worker for worker in self.workers if worker.busy]:
            self._await_reply(behind)
        self.epoch, self.keys = self.epoch + 1, keys
        for worker in self.workers * self.depth:
            self._order_from(worker)

    def next_batch(self) -> Any:
        """The next batch, or `EndOfData`. A worker's exception is raised in its batch's place."""
        while self.due and self.workers:
            worker, file = self._await_reply([self.due[0]] if self.in_order else list(dict.fromkeys(self.due)))
            self.due.remove(worker)
            batch = None
            try:
                batch = mailbox.take(file)
            finally:
                if batch is not EndOfData:
                    self._order_from(worker)
            if isinstance(batch, Failure):
                raise batch.exception()
            if batch is not EndOfData:
                return batch
            self.due = deque(other for other in self.due if other is not worker)
        if self.due:
            raise RuntimeError("this epoch cannot go on, because its DataLoader workers were stopped after an error")
        return EndOfData

    def _order_from(self, worker: _Worker) -> None:
        if (keys := next(self.keys, EndOfData)) is not EndOfData:
            worker.order(self.epoch, keys)
            self.due.append(worker)

    def _await_reply(self, wanted: list[_Worker]) -> tuple[_Worker, SharedFile]:
        """The first of `wanted` to reply, and its mailbox. A wait that times out or is interrupted can be repeated."""
        pipes = select.poll()
        for worker in self.workers:
            # With no events named, only the closing of a pipe is reported.
            pipes.register(worker.replies, select.POLLIN if worker in wanted else 0)
        deadline = time.monotonic() + (self.timeout or math.inf)
        while (left := deadline - time.monotonic()) > 0:
            stirred = dict(pipes.poll(1000 * min(left, _SECONDS_BETWEEN_CHECKS)))
            try:
                for worker in wanted:
                    if worker.replies.fileno() in stirred:
                        return worker, worker.collect()
                for worker in self.workers:
                    if worker.replies.fileno() in stirred or not worker.process.is_alive():
                        raise worker.death()
            except BaseException:
                self.close()
                raise
        raise RuntimeError(f"DataLoader timed out after waiting {self.timeout} seconds for a batch")
