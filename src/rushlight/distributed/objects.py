"""The same operations for anything that can be pickled. Unpickling runs code, so the ranks must trust each other."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping
from typing import Any

from rushlight.distributed.groups import ProcessGroup, find_group, is_outsider, member
from rushlight.distributed.transfers import (
    OBJECT_TAG,
    alone,
    collective,
    exchange,
    members_only,
    receive_message,
    send_message,
)

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "gather_object",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]

Group = ProcessGroup | None


def _pickled(value: Any) -> memoryview:
    return memoryview(pickle.dumps(value))


def _swap(
    name: str, group: ProcessGroup, details: str, sent: Mapping[int, memoryview], senders: Iterable[int]
) -> list[Any]:
    arrived = collective(group, name, details, exchange(group, sent, dict.fromkeys(senders)))
    return [pickle.loads(part) for part in arrived.values()]


def _require_room(name: str, items: Any, count: int) -> None:
    if not isinstance(items, list) or len(items) < count:
        raise ValueError(f"{name}(): expected a list of at least {count} items, got {items!r:.100}")


@members_only
def all_gather_object(object_list: list[Any], obj: Any, group: Group = None) -> None:
    """Sets `object_list[i]` on every rank to a copy of the object of rank `i`."""
    group = find_group(group)
    everyone = range(group.size())
    _require_room("all_gather_object", object_list, group.size())
    object_list[: group.size()] = _swap(
        "all_gather_object", group, "", dict.fromkeys(everyone, _pickled(obj)), everyone
    )


@members_only
def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """Sets `object_gather_list[i]` on rank `dst`, by default 0, to a copy of the object of rank `i`."""
    group = find_group(group)
    root = member(group, dst, group_dst, 0)
    senders = range(group.size() if root == group.rank() else 0)
    if senders:
        _require_room("gather_object", object_gather_list, group.size())
    elif object_gather_list:
        raise ValueError(f"gather_object(): the list must be given only on rank {group._ranks[root]}")
    arrived = _swap("gather_object", group, f"to {root}", {root: _pickled(obj)}, senders)
    if object_gather_list:
        object_gather_list[: len(arrived)] = arrived


@members_only
def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """Replaces the items on every rank with those of rank `src`, by default 0.

    `device` is where PyTorch keeps the pickles on their way, which has no effect on the result.
    """
    group = find_group(group)
    root = member(group, src, group_src, 0)
    others = [rank for rank in range(group.size()) if rank != root]
    sent, senders = (dict.fromkeys(others, _pickled(list(object_list))), []) if root == group.rank() else ({}, [root])
    for items in _swap("broadcast_object_list", group, f"{len(object_list)} objects, from {root}", sent, senders):
        object_list[:] = items


@members_only
def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Sets the first item of the output on rank `i` to input `i` of rank `src`, by default 0."""
    name, group, sent = "scatter_object_list", find_group(group), {}
    root = member(group, src, group_src, 0)
    _require_room(name, scatter_object_output_list, 1)
    if root == group.rank():
        if len(inputs := scatter_object_input_list or ()) != group.size():
            raise ValueError(f"{name}(): expected an object for each of the {group.size()} ranks, got {len(inputs)}")
        sent = dict(enumerate(map(_pickled, inputs)))
    scatter_object_output_list[:1] = _swap(name, group, f"from {root}", sent, [root])


@members_only
def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: Group = None,
    device: Any = None,
    group_dst: int | None = None,
    use_batch: bool = False,
) -> None:
    """Sends the items to rank `dst`. `device` and `use_batch` choose PyTorch's route, and here there is one."""
    group = find_group(group)
    steps = send_message(group, _pickled(list(object_list)), member(group, dst, group_dst), OBJECT_TAG)
    alone(group, "send_object_list", steps).wait()


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: Any = None,
    group_src: int | None = None,
    use_batch: bool = False,
) -> int:
    """Replaces the items with those that rank `src`, or any, sends. Returns the sender, or -1 outside the group."""
    if is_outsider(group):
        return -1
    group = find_group(group)
    sender = None if src is None and group_src is None else member(group, src, group_src)
    sender, arrived = alone(group, "recv_object_list", receive_message(group, None, sender, OBJECT_TAG))._outcome()
    if len(items := pickle.loads(arrived)) != len(object_list):
        raise RuntimeError(f"recv_object_list(): {len(items)} objects came, for a list of {len(object_list)}")
    object_list[:] = items
    return group._ranks[sender]
