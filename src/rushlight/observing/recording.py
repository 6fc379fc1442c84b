"""Opening and closing a thread's journal, which any number of recordings share."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeAlias

from rushlight import _core
from rushlight.declare import journal
from rushlight.observing.events import DeviceTime
from rushlight.observing.places import ModuleNames, write_stack

Entries: TypeAlias = list[tuple[Any, ...]]
_BATCH = 2000  # spans between deliveries, where places are followed


class Recording:
    """Hands `receive` this thread's entries from `start` to `stop`.

    With `places`, Python runs before each call to say where the program is, and entries arrive in batches. Otherwise
    they wait in the core until the end, which is far cheaper, and `stacks` adds the program's lines but not its
    modules. Without `tensors`, those may not be described.
    """

    def __init__(
        self, receive: Callable[[Entries], None], *, tensors: bool, places: bool, stacks: bool = False
    ) -> None:
        self.receive, self.tensors, self.places, self.stacks = receive, tensors, places, stacks
        self.started = self.stopped = 0
        self._journal: _SharedJournal | None = None

    def start(self) -> None:
        if self._journal:
            raise RuntimeError("this recording has already started")
        self._journal = shared = _journals.setdefault(get_ident(), _SharedJournal())
        shared.deliver(_core.take_journal())
        shared.recordings.append(self)
        shared.open()
        self.started = _core.journal_clock()

    def catch_up(self) -> None:
        """Receives what has been written so far."""
        if self._journal and self._journal.thread == get_ident():
            self._journal.deliver(_core.take_journal())

    def stop(self) -> None:
        if (shared := self._journal) is None:
            return
        if shared.thread != get_ident() and len(shared.recordings) > 1:
            raise RuntimeError("a recording inside another must be stopped by the thread that started it")
        self.stopped, self._journal = _core.journal_clock(), None
        try:
            shared.deliver(_core.close_journal(shared.thread))
        finally:
            shared.recordings.remove(self)
            if shared.recordings:
                shared.open()
                _core.write_journal(journal.PAUSE, self.stopped, None)
            else:
                del _journals[shared.thread]


class _SharedJournal:
    def __init__(self) -> None:
        self.thread = get_ident()
        self.recordings: list[Recording] = []
        self._modules, self._spans = ModuleNames(), 0

    def open(self) -> None:
        places = any(recording.places for recording in self.recordings)
        patience = 0 if places or any(recording.stacks for recording in self.recordings) else sys.maxsize
        self._modules = ModuleNames()  # so that a new recording is told the parameters' names too
        tensors = any(recording.tensors for recording in self.recordings)
        _core.open_journal(self._attend if places else write_stack, patience, tensors)

    def _attend(self) -> None:
        self._spans += 1
        if not self._spans % _BATCH:
            self.deliver(_core.take_journal())
        if modules := self._modules.running(sys._getframe().f_back):
            _core.write_journal(journal.MODULES, modules, None)
        write_stack()

    def deliver(self, entries: Entries) -> None:
        if journal.clocks:
            _read_marks(entries)
        for recording in self.recordings:
            recording.receive(entries)


def _read_marks(entries: Entries) -> None:
    """Waits for the devices, and puts their times in place of their marks.

    The clocks are matched by a mark on an idle stream, which the host hears of late: so work never seems to be early.
    """
    anchors: dict[Any, tuple[Any, int]] = {}
    for at, entry in enumerate(entries):
        if entry[0] != journal.MARKS:
            continue
        device, backend, before, after = entry[2]
        if device not in anchors:
            for _ in ("drain", "match"):
                anchor = backend.mark_time(device.index or 0)
                backend.seconds_between(before, anchor)
                anchors[device] = anchor, _core.journal_clock()
        anchor, now = anchors[device]
        start = now - round(backend.seconds_between(before, anchor) * 1e9)
        entries[at] = *entry[:2], DeviceTime(device, start, round(backend.seconds_between(before, after) * 1e9)), None


def _close_in_child() -> None:
    """Nothing would ever read a forked worker's journal."""
    while _journals:
        thread, shared = _journals.popitem()
        _core.close_journal(thread)
        for recording in shared.recordings:
            recording._journal = None


_journals: dict[int, _SharedJournal] = {}
os.register_at_fork(after_in_child=_close_in_child)
