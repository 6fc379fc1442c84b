"""Values that will be ready later, as asynchronous collectives return them."""

from __future__ import annotations

import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Future(Generic[T]):
    """A result, or an exception, that one thread sets and others wait for."""

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        if devices:
            raise ValueError(f"Future(): a result is ordered by its device's one stream, so name no devices: {devices}")
        self._ready, self._lock = threading.Event(), threading.Lock()
        self._callbacks: list[Callable[[Future[T]], Any]] = []
        self._result: Any = None
        self._error: BaseException | None = None

    def done(self) -> bool:
        """Whether it has a result or an exception."""
        return self._ready.is_set()

    def wait(self) -> T:
        """Blocks until it is done, and gives its value."""
        self._ready.wait()
        return self.value()

    def value(self) -> T:
        """The result, or else raises the exception that took its place."""
        if not self.done():
            raise RuntimeError("value(): the future is not done; call wait()")
        if self._error is not None:
            raise self._error
        return self._result

    def set_result(self, result: T) -> None:
        """Completes it, and runs its callbacks."""
        self._complete(result, None)

    def set_exception(self, result: BaseException) -> None:
        """Completes it with an exception, which `wait` and `value` raise."""
        self._complete(None, result)

    def add_done_callback(self, callback: Callable[[Future[T]], Any]) -> None:
        """Calls `callback` with this future once it is done, on the completing thread. Its errors are printed."""
        with self._lock:
            if not self.done():
                return self._callbacks.append(callback)
        self._call(callback)

    def then(self, callback: Callable[[Future[T]], Any]) -> Future[Any]:
        """A future of what `callback` returns when it is given this one, done."""
        following: Future[Any] = Future()

        def follow(done: Future[T]) -> None:
            try:
                result = callback(done)
            except Exception as error:
                return following.set_exception(error)
            following.set_result(result)

        self.add_done_callback(follow)
        return following

    def _complete(self, result: Any, error: BaseException | None) -> None:
        with self._lock:
            if self.done():
                raise RuntimeError("a future can be completed only once")
            self._result, self._error = result, error
            self._ready.set()
        while self._callbacks:
            self._call(self._callbacks.pop(0))

    def _call(self, callback: Callable[[Future[T]], Any]) -> None:
        try:
            callback(self)
        except Exception:  # the thread has other callbacks and futures to see to
            traceback.print_exc()


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of the list of `futures`, which is done when they all are."""
    together: Future[list[Future[Any]]] = Future()
    futures = list(futures)
    turns = list(range(len(futures) + 1))

    def arrive(_: object) -> None:
        if turns.pop() == 0:
            together.set_result(futures)

    for future in futures:
        future.add_done_callback(arrive)
    arrive(None)
    return together


def wait_all(futures: Sequence[Future[Any]]) -> list[Any]:
    """The value of each future."""
    return [future.value() for future in collect_all(futures).wait()]
