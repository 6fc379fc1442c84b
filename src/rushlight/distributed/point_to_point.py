"""Tensors from one rank to one other. Those with the same sender and tag arrive in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import Tensor
from rushlight.distributed import mpi
from rushlight.distributed.buffers import Buffer, require_tensor
from rushlight.distributed.groups import ProcessGroup, find_group, is_outsider, member
from rushlight.distributed.transfers import FIRST_FREE_TAG, alone, members_only, receive_message, send_message
from rushlight.distributed.work import Steps, Work

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]

Group = ProcessGroup | None


def _header_tag(group: ProcessGroup, tag: int) -> int:
    library = mpi.library()
    with group._engine.lock:
        highest = library.COMM_WORLD.Get_attr(library.TAG_UB) - FIRST_FREE_TAG
    if not isinstance(tag, int) or not 0 <= tag <= highest:
        raise ValueError(f"a tag must be an integer from 0 to {highest}, got {tag!r}")
    return tag + FIRST_FREE_TAG


@members_only
def isend(
    tensor: Tensor, dst: int | None = None, group: Group = None, tag: int = 0, group_dst: int | None = None
) -> Any:
    """Starts sending a tensor to rank `dst`, and returns a `Work`."""
    group = find_group(group)
    require_tensor("send", tensor)
    steps = send_message(group, Buffer(tensor).bytes, member(group, dst, group_dst), _header_tag(group, tag))
    return alone(group, "send", steps)


@members_only
def irecv(
    tensor: Tensor, src: int | None = None, group: Group = None, tag: int = 0, group_src: int | None = None
) -> Any:
    """Starts filling a tensor from rank `src`, or from any, and returns a `Work`."""
    group = find_group(group)
    require_tensor("recv", tensor)
    sender = None if src is None and group_src is None else member(group, src, group_src)
    buffer = Buffer(tensor, reads=False, writes=True)
    message = receive_message(group, buffer.bytes, sender, _header_tag(group, tag))

    def steps() -> Steps:
        source, _ = yield from message
        buffer.store()
        return source

    return alone(group, "recv", steps(), results=[tensor])


@members_only
def send(
    tensor: Tensor, dst: int | None = None, group: Group = None, tag: int = 0, group_dst: int | None = None
) -> None:
    """Sends a tensor to rank `dst`, and returns when the tensor may be changed."""
    group = find_group(group)
    if member(group, dst, group_dst) == group.rank():
        raise ValueError("send(): a rank cannot wait to send to itself; use isend")
    isend(tensor, dst, group, tag, group_dst).wait()


def recv(
    tensor: Tensor, src: int | None = None, group: Group = None, tag: int = 0, group_src: int | None = None
) -> int:
    """Fills a tensor from rank `src`, or from any. Returns the sender, or -1 on a rank outside the group."""
    work = irecv(tensor, src, group, tag, group_src)
    return -1 if is_outsider(group) else find_group(group)._ranks[work._outcome()]


class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    def __init__(
        self,
        op: Callable[..., Any],
        tensor: Tensor,
        peer: int | None = None,
        group: Group = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"P2POp(): op must be isend or irecv, got {op!r}")
        self.op, self.tensor, self.group, self.tag = op, tensor, find_group(group), tag
        self.group_peer = member(self.group, peer, group_peer)
        self.peer = self.group._ranks[self.group_peer]


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts each transfer."""
    if not p2p_op_list or not all(isinstance(each, P2POp) for each in p2p_op_list):
        raise ValueError(f"batch_isend_irecv(): expected a list of P2POp, got {p2p_op_list!r}")
    return [each.op(each.tensor, each.peer, each.group, each.tag) for each in p2p_op_list]
