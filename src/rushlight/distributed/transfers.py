"""The steps that every operation is made of. They move bytes, and name ranks by their place in the group."""

from __future__ import annotations

import functools
import inspect
import warnings
import zlib
from array import array
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from rushlight.distributed import mpi
from rushlight.distributed.buffers import pieces
from rushlight.distributed.errors import DistBackendError
from rushlight.distributed.groups import ProcessGroup, is_outsider
from rushlight.distributed.work import Queue, Step, Steps, Work

Operation = TypeVar("Operation", bound=Callable[..., Any])
_DESCRIPTION_BYTES = 200
_COLLECTIVE_TAG = 0
_MESSAGE_TAGS = 32767  # as many as every MPI has
# Tags of headers. A caller's own are moved up past these.
ROLL_CALL_TAG, OBJECT_TAG, FIRST_FREE_TAG = range(3)


def members_only(operation: Operation) -> Operation:
    """Makes an operation warn and do nothing on a rank that its group leaves out."""
    position = list(inspect.signature(operation).parameters).index("group")

    @functools.wraps(operation)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if is_outsider(args[position] if len(args) > position else kwargs.get("group")):
            return warnings.warn(f"{operation.__name__}() does nothing on a rank outside its group", stacklevel=2)
        return operation(*args, **kwargs)

    return checked  # type: ignore[return-value]


def collective(
    group: ProcessGroup,
    name: str,
    details: str,
    steps: Steps,
    async_op: bool = False,
    results: Sequence[Any] = (),
    timeout: float | None = None,
) -> Any:
    """Runs `steps` once every rank has made a call with this name and these details.

    Returns a `Work` if `async_op`, and otherwise what the steps return.
    """

    def checked() -> Steps:
        yield from _agree(group, f"{name}({details})")
        return (yield from steps)

    work = Work(name, checked(), timeout or group._timeout, results)
    group._engine.start(work, group._collectives, async_op and not group._is_polled)
    return work if async_op else work._outcome()


def alone(
    group: ProcessGroup, name: str, steps: Steps, timeout: float | None = None, results: Sequence[Any] = ()
) -> Work:
    """Starts a transfer between two ranks, which has no place in the order of collectives."""
    return group._engine.start(Work(name, steps, timeout or group._timeout, results), Queue(), True)


def _agree(group: ProcessGroup, call: str) -> Steps:
    """MPI takes it on trust that the ranks' calls match, and would hang or mix up their data."""
    library, checksum = mpi.library(), zlib.crc32(call.encode())
    extremes = array("q", [checksum, -checksum])
    yield Step([group._data.Iallreduce(library.IN_PLACE, extremes, library.MAX)], group._others)
    if extremes[0] != -extremes[1]:
        mine = call.encode()[:_DESCRIPTION_BYTES].ljust(_DESCRIPTION_BYTES)
        everyones = bytearray(len(mine) * group.size())
        yield Step([group._data.Iallgather(mine, everyones)])
        calls = [
            everyones[start : start + len(mine)].decode(errors="replace").strip()
            for start in range(0, len(everyones), len(mine))
        ]
        other = next((place for place, text in enumerate(calls) if text != calls[0]), -1)
        raise DistBackendError(
            f"the ranks' calls do not match: rank {group._ranks[0]} made {calls[0]}, "
            f"and rank {group._ranks[other]} made {calls[other]}"
        )


def nothing() -> Steps:
    yield from ()


def _landing(expected: memoryview | None, size: int) -> memoryview:
    """Where a message goes. One of the wrong size is still taken, so that its sender does not wait for ever."""
    return expected if expected is not None and len(expected) == size else memoryview(bytearray(size))


def _require_fit(group: ProcessGroup, sender: int, expected: memoryview | None, arrived: memoryview) -> None:
    if expected is not None and expected is not arrived:
        raise DistBackendError(
            f"rank {group._ranks[sender]} sent {len(arrived)} bytes, "
            f"but the tensor that rank {group._engine.job.rank} gave for them has {len(expected)}"
        )


def exchange(group: ProcessGroup, sent: Mapping[int, memoryview], expected: Mapping[int, memoryview | None]) -> Steps:
    """Sends some bytes to each of some ranks, and returns those from others. None expects any number."""
    data, me = group._data, group.rank()
    lengths = {rank: array("q", [len(sent[me]) if rank == me else 0]) for rank in expected}
    yield Step(
        [data.Irecv(length, rank, _COLLECTIVE_TAG) for rank, length in lengths.items() if rank != me]
        + [data.Isend(array("q", [len(part)]), rank, _COLLECTIVE_TAG) for rank, part in sent.items() if rank != me]
    )
    arrived = {rank: _landing(expected[rank], length[0]) for rank, length in lengths.items()}
    if me in arrived:
        arrived[me][:] = sent[me]
    yield Step(
        [
            move(piece, rank, _COLLECTIVE_TAG)
            for move, parts in ((data.Irecv, arrived), (data.Isend, sent))
            for rank, part in parts.items()
            if rank != me
            for piece in pieces(part)
        ]
    )
    for rank, part in arrived.items():
        _require_fit(group, rank, expected[rank], part)
    return arrived


def send_message(group: ProcessGroup, part: memoryview, receiver: int, tag: int) -> Steps:
    """A header goes under the caller's tag. It gives the length, and the tag under which the bytes follow."""
    group._sent += 1
    serial = 1 + group._sent % _MESSAGE_TAGS
    header = group._headers.Isend(array("q", [len(part), serial]), receiver, tag)
    yield Step(
        [header, *(group._data.Isend(piece, receiver, serial) for piece in pieces(part))], [group._ranks[receiver]]
    )


def receive_message(group: ProcessGroup, expected: memoryview | None, sender: int | None, tag: int) -> Steps:
    """Returns the sender, who may be any for None, and the bytes."""
    library, header = mpi.library(), array("q", [0, 0])
    request = group._headers.Irecv(header, library.ANY_SOURCE if sender is None else sender, tag)
    statuses = [library.Status()]
    yield Step([request], group._others if sender is None else [group._ranks[sender]], True, heard=statuses)
    sender, arrived = statuses[0].source, _landing(expected, header[0])
    yield Step([group._data.Irecv(piece, sender, header[1]) for piece in pieces(arrived)])
    _require_fit(group, sender, expected, arrived)
    return sender, arrived
