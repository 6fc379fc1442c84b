"""Values: the contents of a storage at one time, or the deferred call that will give them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from rushlight import _core
from rushlight.compiler.operations import Operation
from rushlight.declare import UntypedStorage


class Value:
    """It is *pending* while it has an operation, and otherwise has a storage.

    A storage owns the pending value that it stands for, as its `_producer`, and the value knows that `home` weakly. So
    a result that the program drops lives on only in the values that use it, and is never stored. A value that has
    memory owns its storage instead, and is its weak `_reader`: so a write finds the work that has yet to read it.
    """

    __slots__ = (
        "__weakref__",
        "arguments",
        "computed_before",
        "device",
        "home",
        "inputs",
        "numbers",
        "operation",
        "savers",
        "serial",
        "storage",
        "users",
        "weight",
    )
    storage: UntypedStorage
    operation: Operation
    arguments: list[Any]  # the call's, without its tensors
    numbers: bytes  # those again, as a kernel takes them
    savers: list[weakref.ref[_core.Node]]  # the autograd nodes that have saved it
    device: _core.device
    computed_before: bool  # by a kernel that did not store it
    serial: int  # rises with each call
    inputs: list[Value] | None  # None unless it is pending
    home: weakref.ref[UntypedStorage] | None
    users: list[weakref.ref[Value]]
    weight: int  # no less than the size of the pending work behind it

    def living_home(self) -> UntypedStorage | None:
        """The storage that stands for this pending value, unless that has gone or been written to since."""
        return None if self.home is None else self.home()

    def overwritten(self) -> Value | None:
        """The value in the memory that this one is to take, if pending work still reads it."""
        home = self.living_home()
        return None if home is None else home._reader

    def take(self, storage: UntypedStorage) -> None:
        """Makes this the value that is in `storage`."""
        storage._producer, storage._reader = None, self
        self.storage, self.inputs, self.home, self.weight = storage, None, None, 0

    def taking(self, storage: UntypedStorage) -> list[Callable[[], None]]:
        """`take`, as calls that run no Python code."""
        of_storage = [partial(setattr, storage, "_producer", None), partial(setattr, storage, "_reader", self)]
        own = ("storage", storage), ("inputs", None), ("home", None), ("weight", 0)
        return [*of_storage, *[partial(setattr, self, *field) for field in own]]

    def dependents(self) -> list[Value]:
        """The pending values that need this one, and that the program can still reach."""
        found: dict[Value, None] = {}
        waiting = [self]
        while waiting:
            for reference in waiting.pop().users:
                if (user := reference()) is not None and user.inputs is not None and user not in found:
                    found[user] = None
                    waiting.append(user)
        return [user for user in found if user.living_home() is not None]


def behind(values: Iterable[Value], boundary: Any = ()) -> set[Value]:
    """Pending values with their pending inputs, at any depth, short of those in `boundary`."""
    found = set(values)
    waiting = list(found)
    for value in waiting:
        for input in value.inputs or ():
            if input.inputs is not None and input not in found and input not in boundary:
                found.add(input)
                waiting.append(input)
    return found
