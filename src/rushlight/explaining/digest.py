"""Keeps a bounded account of a run of any length: the first calls in full, and totals and extremes for all."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from rushlight.declare.declaration import Declaration
from rushlight.explaining.memory import Ledger
from rushlight.observing.events import Block, Event, GraphNode, Saved, TensorFacts, tensors_in
from rushlight.observing.places import Place
from rushlight.observing.reader import Reader

MOST_NODES = 1000
_MOST_SAVED, _MOST_STORAGES, _MOST_VIEWS, _MOST_KEYS, _DEEPEST = 100, 50, 6, 1000, 40
_CELL = ("device", "layout", "dtype", "instruction_set")


@dataclass
class KernelTotal:
    """The launches of one cell. `event` is the first, without what it held."""

    event: Event
    launches: int = 0
    time: int = 0
    threads: int = 0


@dataclass
class OperatorTotal:
    """Its own time leaves out the operators that it calls, and includes its kernels."""

    name: str
    declaration: Declaration | None
    calls: int = 0
    time: int = 0
    device_time: int = 0
    kernels: dict[tuple[Any, ...], KernelTotal] = field(default_factory=dict)
    by_origin: Counter[tuple[str, Place | None]] = field(default_factory=Counter)  # the backward node, and the line

    @property
    def cost(self) -> int:
        """Its time on whichever clock it took longer by, since a device works while the host goes on."""
        return max(self.time, self.device_time)

    @property
    def busiest_kernels(self) -> list[KernelTotal]:
        return sorted(self.kernels.values(), key=lambda kernel: -kernel.time)


@dataclass
class SavedTotal:
    """A tensor that was saved, and how many like it the same line saved, in any module."""

    node: str
    saved: Saved
    place: Place
    count: int = 0
    in_others: bool = False


class Digest(Reader):
    """Keeps `limit` events, notes and allocations: half as they come, and then only from lines not yet seen."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = self._room = limit
        self.calls = self.calls_kept = 0
        self.operators: dict[Any, OperatorTotal] = {}
        self.saved: dict[Any, SavedTotal] = {}
        self.views: dict[Block, dict[Any, tuple[str, TensorFacts]]] = {}
        self.graph: list[GraphNode] = []  # of the pass that had saved most; until there is one, the nodes recorded
        self.graph_size, self.graph_bytes, self.ran_backward = 0, 0, False
        self.ledger = Ledger(0)
        self._seen: set[Any] = set()
        self._pass: list[GraphNode] = []
        self._pass_size = self._pass_bytes = 0

    def keeps(self, event: Event) -> bool:
        if self._room <= 0 or len(self.stack) >= _DEEPEST:
            return False
        if not self.stack or self.running.kind == "region":
            if (key := (event.name, event.place)) in self._seen and self._room <= self.limit // 2:
                return False
            self._seen.add(key)
        self._room -= 1
        self.calls_kept += event.kind == "call" and not event.resumed
        return True

    def keeps_detail(self) -> bool:
        if self._room <= 0 or not self.running.kept or (not self.stack and self._room <= self.limit // 2):
            return False
        self._room -= 1
        return True

    def _inside(self, kind: str, prefix: str = "") -> Event | None:
        return next((e for e in reversed(self.stack) if e.kind == kind and e.name.startswith(prefix)), None)

    # Time

    def on_end(self, event: Event) -> None:
        if event.kind == "call" or "operators" in event.facts:
            self._count(event)
        if event.kind == "kernel" and "operators" not in self.running.facts:
            self._count_kernel(event)
        elif event.kind == "call" and not event.call and not self._inside("pass"):
            self._collect_views(event)
        elif event.kind == "node" and event.node:
            self._pass_size += 1
            self._pass_bytes += sum(saved.nbytes for saved in event.node.held)
            self._pass += [event.node] * (len(self._pass) < MOST_NODES)
        elif event.kind == "pass" and not self._inside("pass"):
            self._end_pass(event)
        elif event.kind == "region" and event.name.startswith("Optimizer.step#") and self.ledger.open_step:
            self.ledger.open_step.phases.append(("optimizer", event.start, event.start + event.duration))
            self.ledger.end_step(event.start + event.duration)

    def _total(self, event: Event) -> OperatorTotal:
        name = f"fused: {', '.join(event.facts['operators'])}" if "operators" in event.facts else event.name
        if not event.declaration and (name, None) not in self.operators and len(self.operators) > _MOST_KEYS:
            name = "other kernels"
        if (key := (name, event.declaration)) not in self.operators:
            self.operators[key] = OperatorTotal(*key)
        return self.operators[key]

    def _count(self, event: Event) -> None:
        total, own, running = self._total(event), max(event.duration - event.in_calls, 0), self._inside("node")
        total.calls += not event.resumed
        total.time += own
        self.calls += event.kind == "call" and not event.resumed
        origin = (running.name, running.node.place) if running and running.node else ("", event.place)
        if origin in total.by_origin or len(total.by_origin) < _MOST_KEYS:
            total.by_origin[origin] += own

    def _count_kernel(self, event: Event) -> None:
        owner = event if "operators" in event.facts else event.call
        if owner is None:
            self._count(owner := event)
        total = self._total(owner)
        total.device_time += event.own_device_time
        key = event.name if owner is not event else "", *map(event.facts.get, _CELL)
        if key not in total.kernels:
            total.kernels[key] = KernelTotal(Event("kernel", event.name, event.start, facts=event.facts))
        kernel = total.kernels[key]
        kernel.launches += 1
        kernel.time += event.own_device_time or max(event.duration - event.in_calls, 0)
        kernel.threads = max(kernel.threads, event.facts.get("threads", 0))

    # Storages

    def _collect_views(self, event: Event) -> None:
        if not event.shares_storage or event.form:
            return
        for view in tensors_in(event.result):
            source = next(tensor for tensor in tensors_in(event.arguments) if tensor.storage == view.storage)
            block = self.block_of(view)
            if view.layout.name != "strided" or not view.numel or view[2:8] == source[2:8]:
                continue
            if block in self.views or len(self.views) < _MOST_STORAGES:
                views = self.views.setdefault(block, {})
                for label, tensor in ((block.name or block.maker or "the input", source), (event.name, view)):
                    if len(views) < _MOST_VIEWS:
                        views.setdefault(tensor[2:8], (label, tensor))

    # Memory

    def on_allocate(self, time: int, block: Block) -> None:
        step = self.ledger.open_step  # one that has no phases yet is a closure's forward pass
        is_state = self._inside("region", "Optimizer.step#") and (not step or step.phases) and not self._inside("pass")
        self.ledger.allocate(time, block, "optimizer" if is_state else "")

    def on_free(self, time: int, block: Block) -> None:
        self.ledger.free(time, block)

    def on_role(self, time: int, block: Block, role: str) -> None:
        self.ledger.update(time, block, role)

    # The graph

    def on_node(self, time: int, node: GraphNode, targets: list[GraphNode]) -> None:
        step = self.ledger.open_step
        if (step is None or step.phases) and not self._inside("pass"):
            self.ledger.begin_step(time)
        if not self.ran_backward:
            self.graph_size += 1
            if len(self.graph) < MOST_NODES:
                self.graph += [*(target for target in targets[:MOST_NODES] if target.leaf), node]

    def on_save(self, time: int, node: GraphNode, saved: Saved) -> None:
        if saved.packed:
            return
        for block in saved.parts:
            self.ledger.update(time, block, saver=node.name, savers=1)
        place = self.running.place or Place((), ())
        key = node.name, saved.name, saved.tensor.shape, saved.tensor.dtype, saved.nbytes, place.site
        total = self.saved.setdefault(key, SavedTotal(node.name, saved, place))
        total.count += 1
        total.in_others |= place.module != total.place.module
        if len(self.saved) > 2 * _MOST_SAVED:
            self.saved = dict(sorted(self.saved.items(), key=lambda item: -item[1].saved.nbytes)[:_MOST_SAVED])

    def on_release(self, time: int, node: GraphNode) -> None:
        for saved in node.held:
            for block in saved.parts:
                self.ledger.update(time, block, savers=-1)

    def _end_pass(self, event: Event) -> None:
        if self._pass_bytes > self.graph_bytes or not self.ran_backward:
            self.graph, self.graph_size, self.graph_bytes = self._pass, self._pass_size, self._pass_bytes
        self.ran_backward, self._pass, self._pass_size, self._pass_bytes = True, [], 0, 0
        if (step := self.ledger.open_step) and len(step.phases) < _MOST_KEYS:
            step.phases.append(("backward", event.start, event.start + event.duration))
