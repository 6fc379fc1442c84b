"""Turns the journal's entries into events, in one pass and in batches of any size."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from types import CodeType
from typing import Any

from rushlight import _core
from rushlight.declare import journal, kernel_table, layers
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import IN_PLACE
from rushlight.observing.events import (
    Block,
    DeviceTime,
    Event,
    GraphNode,
    MemoryChange,
    Note,
    Saved,
    decoded,
    tensors_in,
)
from rushlight.observing.places import PACKAGE, Place, Stacks
from rushlight.observing.recording import Entries
from rushlight.tensors.dtypes import BUILT_IN

SHARES = ("Python", "dispatch", "arithmetic", "device")


@functools.cache
def _slot_names(declaration: Declaration) -> list[str]:
    return [capture.name for capture in declaration.derivative_plan().captures]


def _share_of(event: Event) -> str:
    """Whose is the host's time in an event, apart from that in other events."""
    if event.kind == "kernel":
        return "arithmetic" if str(event.facts.get("device", "cpu")) == "cpu" else "device"
    declaration = event.declaration or (event.call and event.call.declaration)
    if event.kind in ("region", "node") or (declaration and not _is_ours(declaration)):
        return "Python"
    return "dispatch"


def _is_ours(declaration: Declaration) -> bool:
    return declaration.function.__code__.co_filename.startswith(PACKAGE + "operators")


class Reader:
    """Builds `roots`. A subclass may keep fewer events, and is told of everything through the methods named `on_`."""

    def __init__(self) -> None:
        self.roots: list[Event] = []
        self.outside = Event("region", "", 0)  # for what happens in no event
        self.blocks: dict[int, Block] = {}  # those alive, as are the nodes
        self.nodes: dict[int, GraphNode] = {}
        self.shares = dict.fromkeys(SHARES, 0)
        self.paused = 0
        self.stack: list[Event] = []
        self._place: Place | None = None
        self._stacks = Stacks()
        self._modules: tuple[str, ...] = ()
        self._numbers = itertools.count()
        self._handlers: dict[int, Callable[..., None]] = {
            getattr(journal, name.removeprefix("_read_").upper()): getattr(self, name)
            for name in dir(self)
            if name.startswith("_read_")
        }

    def read(self, entries: Entries) -> None:
        for kind, time, *rest in entries:
            self._handlers[kind](time - self.paused, *rest)

    def finish(self, started: int, stopped: int) -> int:
        """Ends the events that are still open. Returns the length of the recording."""
        while self.stack:
            self._end(stopped - self.paused, len(self.stack) - 1)
        duration = stopped - started - self.paused
        self.shares["Python"] += max(duration - self.outside.nested, 0)
        return duration

    # For subclasses

    def keeps(self, event: Event) -> bool:
        """Whether an event, whose parent is kept, joins the tree."""
        return True

    def keeps_detail(self) -> bool:
        """Whether the running event is told of one more note or change of memory."""
        return True

    def on_begin(self, event: Event) -> None: ...
    def on_end(self, event: Event) -> None: ...
    def on_note(self, note: Note) -> None: ...
    def on_allocate(self, time: int, block: Block) -> None: ...
    def on_free(self, time: int, block: Block) -> None: ...
    def on_node(self, time: int, node: GraphNode, targets: list[GraphNode]) -> None: ...
    def on_save(self, time: int, node: GraphNode, saved: Saved) -> None: ...
    def on_release(self, time: int, node: GraphNode) -> None: ...
    def on_role(self, time: int, block: Block, role: str) -> None: ...

    @property
    def running(self) -> Event:
        return self.stack[-1] if self.stack else self.outside

    # Spans

    def _begin(self, serial: int, event: Event) -> None:
        parent = self.running
        event.call = parent if parent.kind == "call" else parent.call
        event.place, self._place = self._place or parent.place, None
        event.serial, event.kept = serial, parent.kept and self.keeps(event)
        if event.kept:
            (parent.children if self.stack else self.roots).append(event)
        self.stack.append(event)
        self.on_begin(event)

    def _end(self, time: int, depth: int) -> None:
        event = self.stack.pop(depth)
        event.duration = max(time - event.start, 0)
        # A region may end before one that began inside it, which then takes over its later time.
        for inner in self.stack[depth : depth + 1]:
            event.nested += time - inner.start
            (self.stack[depth - 1] if depth else self.outside).nested -= time - inner.start
        parent = self.stack[depth - 1] if depth else self.outside
        parent.nested += event.duration
        parent.nested_on_device += event.on_device.duration if event.on_device else event.nested_on_device
        parent.in_calls += event.duration if event.kind == "call" or "operators" in event.facts else event.in_calls
        self.shares[_share_of(event)] += max(event.duration - event.nested, 0)
        self.on_end(event)

    def _read_call(self, time: int, serial: int, operator: Any, form: int, resumed: int, arguments: Any) -> None:
        declaration, parent = operator.declaration, self.running
        event = Event(
            "call", declaration.base_name + "_" * (form == IN_PLACE), time, declaration=declaration, form=form
        )
        event.resumed = bool(resumed) and parent.call is not None and parent.call.declaration is declaration
        event.arguments, event.failed = decoded(arguments), True
        self._begin(serial, event)

    def _read_layer(self, time: int, serial: int, layer: int, function: Any = None) -> None:
        facts = {"function": getattr(function, "__name__", "")} if function else {}
        self._begin(serial, Event("layer", layers.NAMES.get(layer, f"layer {layer}"), time, facts=facts))

    def _read_kernel(self, time: int, serial: int, name: str, dtype: Any, *where: Any) -> None:
        if where:
            cell = {"device": str(where[0]), "layout": where[1].name, "dtype": dtype.name}
        else:
            cell = {"device": "cpu", "layout": "strided", "dtype": BUILT_IN[dtype].name}
            cell["instruction_set"] = kernel_table.instruction_set
        self._begin(serial, Event("kernel", name, time, facts=cell))

    def _read_pass(self, time: int, serial: int) -> None:
        self._begin(serial, Event("pass", "backward", time))

    def _read_backward(self, time: int, serial: int, key: int, kind: type, operator: Any, sequence: int) -> None:
        node = self._node(key, kind)
        node.name, node.declaration, node.sequence = kind.__name__, operator and operator.declaration, sequence
        self._begin(serial, Event("node", node.name, time, node=node))

    def _read_span(self, time: int, serial: int, subject: tuple[str, str, dict[str, Any]], tensors: Any) -> None:
        kind, name, facts = subject
        self._begin(serial, Event(kind, name, time, facts=dict(facts), arguments=decoded(tensors)))

    def _read_end(self, time: int, serial: int, *outcome: Any) -> None:
        depth = len(self.stack) - 1
        while depth >= 0 and self.stack[depth].serial != serial:
            depth -= 1
        if depth < 0:  # it began before the recording
            return
        event = self.stack[depth]
        if outcome and event.kind == "call":
            event.result, event.failed = decoded(outcome[0]), False
        elif outcome and outcome[0]:
            event.facts["threads"] = outcome[0]
        self._end(time, depth)

    def _read_pause(self, time: int, start: int, _: None = None) -> None:
        self.paused += max(time + self.paused - start, 0)

    def _read_modules(self, time: int, modules: tuple[str, ...], _: None) -> None:
        self._modules = modules

    def _read_stack(self, time: int, codes: tuple[CodeType, ...], offsets: tuple[int, ...]) -> None:
        self._place, self._modules = Place(self._stacks.sites(codes, offsets), self._modules), ()

    def _read_marks(self, time: int, span: DeviceTime, _: None) -> None:
        self.running.on_device = span._replace(start=span.start - self.paused)

    def _read_note(self, time: int, subject: tuple[str, dict[str, Any]], tensors: Any) -> None:
        note = Note(time, *subject, decoded(tensors))
        if self.keeps_detail():
            self.running.notes.append(note)
        self.on_note(note)

    def _read_decompose(self, time: int) -> None:
        self._read_note(time, ("ran its decomposition", {}), None)

    # Memory

    def block_of(self, tensor: Any) -> Block:
        if tensor.storage not in self.blocks:
            self.blocks[tensor.storage] = Block(tensor.storage_bytes, tensor.device)
        return self.blocks[tensor.storage]

    def _change(self, time: int, nbytes: int, device: Any, reused: bool | None) -> None:
        if self.keeps_detail():
            self.running.memory.append(MemoryChange(time, nbytes, device, reused))

    def _read_allocate(self, time: int, key: int, nbytes: int, device: Any, fresh: int) -> None:
        self._read_free(time, key)
        if nbytes:
            maker = next((event for event in self.stack if event.kind in ("call", "node")), self.running)
            place = (maker.kind == "node" and maker.node and maker.node.place) or self.running.place
            self.blocks[key] = block = Block(nbytes, device, maker.name or "a storage", place)
            self._change(time, nbytes, device, not fresh if device is _core.cpu else None)
            self.on_allocate(time, block)

    def _read_free(self, time: int, key: int) -> None:
        self._read_release(time, key)
        self.nodes.pop(key, None)
        if (block := self.blocks.pop(key, None)) and block.maker:
            self._change(time, -block.nbytes, block.device, None)
            self.on_free(time, block)

    def _read_name(self, time: int, name: str, tensor: Any) -> None:
        if type(tensor) is tuple:
            block = self.block_of(decoded(tensor))
            block.name = block.name or name
            self.on_role(time, block, "parameters")

    def _read_gradient(self, time: int, leaf: Any, grad: Any) -> None:
        if leaf and grad:
            block, name = self.block_of(decoded(grad)), self.block_of(decoded(leaf)).name
            block.name = name and f"{name}.grad"
            self.on_role(time, block, "gradients")

    # The graph

    def _node(self, key: int, kind: type) -> GraphNode:
        if key not in self.nodes:
            self.nodes[key] = GraphNode(next(self._numbers), kind.__name__)
        return self.nodes[key]

    def _read_node(self, time: int, key: int, kind: type, operator: Any, sequence: int, edges: list[int]) -> None:
        node, event = self._node(key, kind), self.running
        node.declaration, node.sequence, node.place = operator and operator.declaration, sequence, event.place
        targets = [self._node(edge, _core.Node) for edge in edges if edge]
        node.edges = [target.number for target in targets]
        event.node = event.node or node
        self.on_node(time, node, targets)

    def _read_result(self, time: int, key: int, tensor: Any, kind: type) -> None:
        node = self._node(key, kind)
        if tensor and not node.leaf:
            node.results.append(decoded(tensor))
            if kind is _core.AccumulateGrad:
                node.leaf = self.block_of(node.results[0])
                self.on_role(time, node.leaf, "parameters")

    def _read_save(self, time: int, key: int, slot: int, tensor: Any, packed: int, parts: Any) -> None:
        if tensor:
            node, tensor = self._node(key, _core.Node), decoded(tensor)
            names = _slot_names(node.declaration) if node.declaration else []
            name = names[slot] if slot < len(names) else f"tensor {slot - len(names)}"
            parts = {part[:8]: part for part in tensors_in(decoded(parts))}.values()
            nbytes, blocks = sum(part.nbytes for part in parts), tuple(map(self.block_of, parts))
            node.saved.append(saved := Saved(name, tensor, self.block_of(tensor), bool(packed), nbytes, blocks))
            self.on_save(time, node, saved)

    def _read_release(self, time: int, key: int) -> None:
        if (node := self.nodes.get(key)) and not node.released:
            node.released = True
            self.on_release(time, node)
