"""The journal, into which the core writes what a thread's calls do, and how Python code adds to it.

It is open while `explain` or the profiler looks on. Otherwise nothing here writes; on a hot path, test `is_open()`
before working out what to say. A fact is a string, a number or a list of those. Tensors go in `tensors`, where they
are described and not kept.
"""

from __future__ import annotations

from typing import Any

from rushlight import _core

# An entry is `(kind, nanoseconds, ...)`. These open a span, and go on with its serial number and then:
CALL = 0  # the operator, the form, whether a layer's handler resumed it, the arguments. It ends with the result
LAYER = 1  # its bit and, for overrides and function modes, the function
KERNEL = 2  # its name and the dtype's number, ending with the threads; in Python, its name, dtype, device and layout
PASS = 3  # a backward pass
BACKWARD = 4  # the node's `id`, type, operator and sequence number
SPAN = 5  # Python's: (kind, name, facts), the tensors
# The others go on with:
END = 6  # the span's serial number, and what it ends with unless it failed
ALLOCATE = 7  # the storage's `id`, its bytes, its device, whether the block is fresh. A known one is resized
FREE = 8  # the `id` of a storage or a node
NODE = 9  # a new node, as for BACKWARD, and the `id` of the node that each edge leads to, or zero
RESULT = 10  # a node's `id`, a tensor whose gradient it takes, its type
SAVE = 11  # a node's `id`, the slot, the tensor, whether a hook packed it, the tensors that hold its bytes
RELEASE = 12  # the `id` of a node that has let go of what it saved
GRADIENT = 13  # a leaf, and its gradient
DECOMPOSE = 14  # nothing: the call goes to its operator's decomposition
PAUSE = 15  # when the reader began to run, which it has just done
NOTE = 16  # (text, facts), the tensors
STACK = 17  # where the next span begins: the code of the program's frames, innermost first, and their offsets
MARKS = 18  # (device, back end, the marks before and after the work of the innermost span)
NAME = 19  # a parameter's or buffer's path, the tensor
MODULES = 20  # the paths of those that are being called, for the STACK that follows

is_open = _core.journal_is_open
clocks: dict[str, Any] = {}  # the back ends, by their type of device


def note(text: str, tensors: Any = None, **facts: Any) -> None:
    """Adds a remark to whatever is running: the innermost call, layer, kernel or span."""
    _core.write_journal(NOTE, (text, facts), tensors)


class span:
    """Shows a block as an event, with whatever happens in it as its children.

    `kind` says whose time it is: a "region" is Python's, a "layer" is dispatch and a "kernel" is arithmetic. A kernel's
    facts may include its cell (`device`, `dtype`, `threads`), the `operators` that it stands for and its `source`.
    """

    def __init__(self, name: str, kind: str = "region", tensors: Any = None, **facts: Any) -> None:
        self._subject, self._tensors = (kind, name, facts), tensors

    def __enter__(self) -> None:
        self._serial = _core.begin_span(self._subject, self._tensors)
        self._tensors = None

    def __exit__(self, *exception: object) -> None:
        _core.write_journal(END, self._serial, None)


class timed_on:
    """Gives the innermost span the time that a device takes over the work that the block queues on it."""

    def __init__(self, device: _core.device) -> None:
        self._device, self._backend = device, clocks.get(device.name) if is_open() else None

    def _mark(self) -> Any:
        return self._backend and self._backend.mark_time(self._device.index or 0)

    def __enter__(self) -> None:
        self._before = self._mark()

    def __exit__(self, *exception: object) -> None:
        if self._before is not None:
            _core.write_journal(MARKS, (self._device, self._backend, self._before, self._mark()), None)
