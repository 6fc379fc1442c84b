"""Memory over time, by what holds it. Each change costs the same however long the run is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from rushlight.observing.events import Block
from rushlight.observing.places import Site

ROLES = ("parameters", "optimizer", "gradients", "saved for backward", "other")
_MOST_BUCKETS = 1000


class Level(NamedTuple):
    total: int
    time: int
    by_role: tuple[int, ...]


@dataclass(slots=True)
class _Tenure:
    since: int  # counted in changes
    role: str = ""
    savers: int = 0
    saver: str = ""

    @property
    def state(self) -> tuple[str, str]:
        return (self.role, "") if self.role else ("saved for backward", self.saver) if self.savers else ("other", "")


@dataclass
class Holder:
    """The blocks that one line allocated, and that are held for one reason at the peak."""

    role: str
    saver: str
    maker: str
    site: Site | None
    name: str
    count: int = 0
    nbytes: int = 0


class Timeline:
    """A stretch of time. It keeps the highest and the last level in each of a bounded number of buckets."""

    def __init__(self, level: Level, change: int) -> None:
        self.start = self.end = level.time
        self.peak, self.peak_change = level, change
        self.at_peak: dict[Block, tuple[str, str]] = {}  # the states then of the blocks that have changed since
        self.phases: list[tuple[str, int, int]] = []
        self.holders: list[Holder] = []
        self._first, self._width = level, 1
        self._buckets: dict[int, tuple[Level, Level]] = {}

    def add(self, level: Level, change: int) -> None:
        self.end = level.time
        if level.total > self.peak.total:
            self.peak, self.peak_change, self.at_peak = level, change, {}
        self._put(level)
        if len(self._buckets) > _MOST_BUCKETS:
            levels, self._buckets = self.levels[1:], {}
            self._width = (self.end - self.start) * 2 // _MOST_BUCKETS + 1
            for earlier in levels:
                self._put(earlier)

    def _put(self, level: Level) -> None:
        bucket = (level.time - self.start) // self._width
        highest = self._buckets.get(bucket, (level,))[0]
        self._buckets[bucket] = level if level.total > highest.total else highest, level

    @property
    def levels(self) -> list[Level]:
        return [self._first, *(level for pair in self._buckets.values() for level in dict.fromkeys(pair))]


class Ledger:
    """Follows the blocks allocated while recording, over the run and over the training step that peaks highest."""

    def __init__(self, start: int) -> None:
        self._tenures: dict[Block, _Tenure] = {}
        self._totals = dict.fromkeys(ROLES, 0)
        self._changes = 0
        self.run = Timeline(self._level(start), 0)
        self.step: Timeline | None = None
        self.open_step: Timeline | None = None

    def _level(self, time: int) -> Level:
        return Level(sum(self._totals.values()), time, tuple(self._totals.values()))

    def _changed(self, time: int) -> None:
        self._changes += 1
        level = self._level(time)
        for timeline in filter(None, (self.run, self.open_step)):
            timeline.add(level, self._changes)

    def _withdraw(self, block: Block, tenure: _Tenure) -> None:
        """Comes before any change of a block's state."""
        for timeline in filter(None, (self.run, self.step, self.open_step)):
            if tenure.since <= timeline.peak_change:
                timeline.at_peak.setdefault(block, tenure.state)
        self._totals[tenure.state[0]] -= block.nbytes

    def allocate(self, time: int, block: Block, role: str) -> None:
        self._tenures[block] = tenure = _Tenure(self._changes + 1, role)
        self._totals[tenure.state[0]] += block.nbytes
        self._changed(time)

    def free(self, time: int, block: Block) -> None:
        if tenure := self._tenures.pop(block, None):  # Ctrl-C may have cut its allocation short
            self._withdraw(block, tenure)
            self._changed(time)

    def update(self, time: int, block: Block, role: str = "", saver: str = "", savers: int = 0) -> None:
        """Gives a block a lasting role, or counts a node that has saved it or let it go."""
        tenure = self._tenures.get(block)
        if tenure is None or tenure.role not in ("", "optimizer"):
            return
        self._withdraw(block, tenure)
        tenure.role, tenure.saver, tenure.savers = role or tenure.role, tenure.saver or saver, tenure.savers + savers
        self._totals[tenure.state[0]] += block.nbytes
        self._changed(time)

    def begin_step(self, time: int) -> None:
        self.end_step(time)
        self.open_step = Timeline(self._level(time), self._changes)

    def end_step(self, time: int) -> None:
        step, self.open_step = self.open_step, None
        if step and step.phases and (self.step is None or step.peak.total > self.step.peak.total):
            self.step, step.end = step, time

    def finish(self, time: int) -> None:
        self.end_step(time)
        self.run.end = time
        for timeline in filter(None, (self.run, self.step)):
            kept = {block: t.state for block, t in self._tenures.items() if t.since <= timeline.peak_change}
            timeline.holders = _holders(kept | timeline.at_peak)
            timeline.at_peak = {}
        self._tenures = {}


def _holders(states: dict[Block, tuple[str, str]]) -> list[Holder]:
    holders: dict[tuple[object, ...], Holder] = {}
    for block, (role, saver) in sorted(states.items(), key=lambda item: -item[0].nbytes):
        place = block.place
        key = role, saver, block.maker, place.site if place else None
        holder = holders.setdefault(
            key, Holder(*key, block.name or (f"in {place.module}" if place and place.module else ""))
        )
        holder.count += 1
        holder.nbytes += block.nbytes
    return sorted(holders.values(), key=lambda holder: -holder.nbytes)
