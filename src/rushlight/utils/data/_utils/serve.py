"""The life of a worker process.

A worker and its loader share a ring of mailboxes. The loader puts keys into the next one and writes a byte to the
`orders` pipe; the worker replaces them with the batch and writes a byte to the `replies` pipe. A byte cannot be half
written, and the pipes never fill, so either side may die at any point without leaving the other stuck.
"""

from __future__ import annotations

import os
import pickle
import random
import select
import signal
import traceback
from collections.abc import Callable, Iterator
from itertools import cycle
from multiprocessing.connection import Connection
from typing import Any

import numpy.random

import rushlight
from rushlight.multiprocessing.lifetime import exit_with_parent
from rushlight.multiprocessing.shared_memory import SharedFile
from rushlight.utils.data._utils import mailbox, worker
from rushlight.utils.data._utils.fetch import Fetcher

READY, STOP = b"+", b"."


class _Verbatim(str):
    """A message that keeps its line breaks in a `KeyError`, which prints the `repr` of its argument."""

    def __repr__(self) -> str:
        return str(self)


class Failure:
    """An exception from a worker, in a form that can always be sent."""

    def __init__(self, error: Exception, number: int) -> None:
        text = "".join(traceback.format_exception(error))
        self.message = f"{type(error).__name__} in DataLoader worker process {number}:\n{text}"
        self.kind = next(kind for kind in type(error).__mro__ if _can_be_named(kind))

    def exception(self) -> Exception:
        """An exception of the same type, if one can be made from a message, with the worker's traceback in it."""
        try:
            return self.kind(_Verbatim(self.message))
        except Exception:
            return RuntimeError(self.message)


def _can_be_named(kind: type) -> bool:
    try:
        pickle.dumps(kind)
    except (pickle.PicklingError, AttributeError):
        return False
    return issubclass(kind, Exception)


def _settle_in(info: worker.WorkerInfo, start_method: str) -> None:
    # Ctrl-C reaches the whole process group, and is the loader's to act on. A handler, unlike SIG_IGN, is not
    # inherited by programs that the dataset runs.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    exit_with_parent(start_method)
    worker._worker_info = info
    rushlight.set_num_threads(1)
    rushlight.manual_seed(info.seed)
    random.seed(info.seed)
    high, low = divmod(info.seed - info.id, 2**32)
    numpy.random.seed(numpy.random.SeedSequence([info.id, low, high, 0]).generate_state(4))


def _await_orders(orders: Connection) -> Iterator[None]:
    """Yields once for each order. A request to stop overtakes the orders that are waiting."""
    pipe, waiting = select.poll(), 0
    pipe.register(orders, select.POLLIN)
    while True:
        if not waiting or pipe.poll(0):
            news = os.read(orders.fileno(), select.PIPE_BUF)
            if not news or STOP in news:
                return
            waiting += len(news)
        waiting -= 1
        yield


def serve(
    info: worker.WorkerInfo,
    fetcher: Fetcher,
    worker_init_fn: Callable[[int], Any] | None,
    start_method: str,
    mailboxes: list[SharedFile],
    orders: Connection,
    replies: Connection,
) -> None:
    """Answer orders for batches until told to stop."""
    _settle_in(info, start_method)
    unfit = None
    try:
        if worker_init_fn is not None:
            worker_init_fn(info.id)
    except Exception as error:
        unfit = Failure(error, info.id)

    current_epoch = None
    for _, file in zip(_await_orders(orders), cycle(mailboxes)):
        try:
            epoch, keys = mailbox.take(file)
            if epoch != current_epoch and not unfit:
                current_epoch = epoch
                fetcher.begin_epoch()
            mailbox.put(file, unfit or fetcher.fetch(keys))
        except Exception as error:
            mailbox.put(file, Failure(error, info.id))
        try:
            os.write(replies.fileno(), READY)
        except BrokenPipeError:
            return
