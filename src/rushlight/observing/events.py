"""What the journal's entries add up to: a tree of events, and the tensors, blocks and nodes that they mention."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rushlight.declare import Device, DType, Layout
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import IN_PLACE, PLAIN, WITH_OUT
from rushlight.interception.schemas import signature_of
from rushlight.observing.places import Place


class TensorFacts(NamedTuple):
    """A tensor as it was when the journal saw it. `storage` tells apart storages that are alive together."""

    storage: int
    storage_bytes: int
    dtype: DType
    device: Device
    layout: Layout
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    requires_grad: bool

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def is_hollow(self) -> bool:
        """Whether its elements lie in other tensors, as a sparse tensor's, a wrapper's or a transform's do."""
        return not self.storage_bytes and self.numel > 0

    @property
    def nbytes(self) -> int:
        """Its elements' bytes, or its storage's if elements repeat."""
        return min(self.numel * self.dtype.itemsize, self.storage_bytes)

    def __str__(self) -> str:
        layout = "" if self.layout.name == "strided" else f" {self.layout.name}"
        device = "" if self.device.name == "cpu" else f" on {self.device}"
        return f"{self.dtype.name}{list(self.shape)}{layout}{device}"


def decoded(value: Any) -> Any:
    """A description from the journal, in which each tuple stands for a tensor."""
    if type(value) is list:
        return [decoded(item) for item in value]
    return TensorFacts._make(value) if type(value) is tuple else value


def tensors_in(value: Any) -> Iterator[TensorFacts]:
    if type(value) is list:
        for item in value:
            yield from tensors_in(item)
    elif type(value) is TensorFacts:
        yield value


@dataclass(slots=True, eq=False)
class Block:
    """A storage's memory. One that is older than the recording has no `maker`."""

    nbytes: int
    device: Device
    maker: str = ""
    place: Place | None = None
    name: str = ""  # of the parameter or buffer that it holds, or whose gradient

    def describe(self) -> str:
        if self.name or not self.maker:
            return self.name or "A storage from before"
        return f"Allocated by {self.maker}" + (f" at {self.place}" if self.place and self.place.stack else "")


class MemoryChange(NamedTuple):
    """An allocation, or a release if `nbytes` is negative. Only the CPU says whether a block is `reused`."""

    time: int
    nbytes: int
    device: Device
    reused: bool | None


class Saved(NamedTuple):
    """A tensor that a node keeps for the backward pass, unless a hook `packed` it into something else."""

    name: str
    tensor: TensorFacts
    block: Block
    packed: bool
    nbytes: int
    parts: tuple[Block, ...]  # where the bytes are: in `block`, unless the tensor is hollow


@dataclass(slots=True, eq=False)
class GraphNode:
    """A node of the backward graph. `edges` holds other nodes' numbers, so that one does not keep a graph alive."""

    number: int
    name: str
    declaration: Declaration | None = None
    place: Place | None = None
    sequence: int = -1
    leaf: Block | None = None
    released: bool = False
    edges: list[int] = field(default_factory=list)
    results: list[TensorFacts] = field(default_factory=list)
    saved: list[Saved] = field(default_factory=list)

    @property
    def held(self) -> list[Saved]:
        return [saved for saved in self.saved if not saved.packed]


class Note(NamedTuple):
    time: int
    text: str
    facts: dict[str, Any]
    tensors: Any


class DeviceTime(NamedTuple):
    """When a device ran an event's work, on the host's clock."""

    device: Device
    start: int
    duration: int


@dataclass(slots=True, eq=False, repr=False)
class Event:
    """A "call", a "layer", a "kernel", a backward "pass", one "node" of that, or a "region" that Python marked.

    Times are nanoseconds on the host, less the time that observing took in Python.
    """

    kind: str
    name: str
    start: int
    place: Place | None = None
    call: Event | None = None  # the innermost call around it
    serial: int = 0  # of its span in the journal
    kept: bool = True  # in the tree
    duration: int = 0
    nested: int = 0  # the part of that in other events
    in_calls: int = 0  # the part in other calls
    declaration: Declaration | None = None
    form: int = PLAIN
    resumed: bool = False  # by a layer, so it is the rest of the call around it
    failed: bool = False
    arguments: Any = None
    result: Any = None
    node: GraphNode | None = None  # that it recorded, or ran
    on_device: DeviceTime | None = None
    nested_on_device: int = 0
    facts: dict[str, Any] = field(default_factory=dict)
    children: list[Event] = field(default_factory=list)
    memory: list[MemoryChange] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    def walk(self) -> Iterator[Event]:
        """This event and all under it, in the order in which they began."""
        waiting = [self]
        while waiting:
            yield (event := waiting.pop())
            waiting += reversed(event.children)

    @property
    def own_device_time(self) -> int:
        return max(self.on_device.duration - self.nested_on_device, 0) if self.on_device else 0

    @property
    def named_arguments(self) -> dict[str, Any]:
        """Those that are not defaults. Where there are no parameters, the names are positions."""
        parameters = signature_of(self.declaration).parameters if self.declaration else []
        if not parameters:
            values = self.arguments if type(self.arguments) is list else list(tensors_in(self.arguments))
            return {str(position): value for position, value in enumerate(values)}
        pairs = zip(parameters, self.arguments or (), strict=False)
        return {p.name: value for p, value in pairs if (tuple(value) if type(value) is list else value) != p.default}

    @property
    def shares_storage(self) -> bool:
        """Whether it has results, and all lie in its arguments' storages."""
        results = {None if tensor.is_hollow else tensor.storage for tensor in tensors_in(self.result)}
        return bool(results) and results <= {tensor.storage for tensor in tensors_in(self.arguments)}

    @property
    def effect(self) -> str:
        """Where a call's result lies: "in place", "out", a "view" of an argument, a "copy" of one, or "new".

        It is empty if the result is no tensor, or has no storage to tell by.
        """
        if self.form != PLAIN or all(tensor.is_hollow for tensor in tensors_in(self.result)):
            return {IN_PLACE: "in place", WITH_OUT: "out"}.get(self.form, "")
        if self.shares_storage:
            return "view"
        return "copy" if {event.name for event in self.walk() if event.kind == "kernel"} == {"copy"} else "new"
