"""Operations on tensors that every rank of a group calls, in the same order.

Each returns None when it is complete or, with `async_op`, a `Work` at once. Autograd does not see them.
"""

from __future__ import annotations

import pickle
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.distributed import mpi
from rushlight.distributed.buffers import Buffer, pieces, require_tensor
from rushlight.distributed.errors import DistBackendError
from rushlight.distributed.groups import ProcessGroup, find_group, member
from rushlight.distributed.reductions import ReduceOp, Reduction
from rushlight.distributed.transfers import (
    ROLL_CALL_TAG,
    alone,
    collective,
    exchange,
    members_only,
    nothing,
    receive_message,
    send_message,
)
from rushlight.distributed.work import Step, Steps, Work

__all__ = [
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_single",
    "all_reduce",
    "all_reduce_coalesced",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_single",
    "reduce_scatter_tensor",
    "scatter",
]

Group = ProcessGroup | None


def _one_each(name: str, tensors: Any, group: ProcessGroup) -> dict[int, Tensor]:
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{name}(): expected a list of tensors, got {type(tensors).__name__}")
    if len(tensors) != group.size():
        raise RuntimeError(f"{name}(): expected a tensor for each of the {group.size()} ranks, got {len(tensors)}")
    return dict(enumerate(tensors))


def _at_root(name: str, tensors: Any, group: ProcessGroup, root: int) -> dict[int, Tensor]:
    if (group.rank() == root) != bool(tensors):
        raise ValueError(f"{name}(): the list of tensors must be given on rank {group._ranks[root]}, and only there")
    return _one_each(name, tensors, group) if tensors else {}


def _common_dtype(name: str, tensors: Sequence[Any]) -> Any:
    for tensor in tensors:
        require_tensor(name, tensor)
    if len(dtypes := {tensor.dtype for tensor in tensors}) > 1:
        raise ValueError(f"{name}(): the tensors must have one dtype, got {sorted(map(str, dtypes))}")
    return dtypes.pop()


def _equal_parts(name: str, whole: Tensor, part: Tensor, group: ProcessGroup) -> list[Tensor]:
    """`whole` is the ranks' parts, joined along the first dimension or stacked."""
    _common_dtype(name, [whole, part])
    if whole.numel() != part.numel() * group.size():
        raise RuntimeError(
            f"{name}(): a tensor of shape {list(whole.shape)} is not {group.size()} of shape {list(part.shape)}"
        )
    whole = whole.data
    return _split(name, whole.view(-1) if whole.is_contiguous() else whole, None, group)


def _split(name: str, whole: Tensor, lengths: Sequence[int] | None, group: ProcessGroup) -> list[Tensor]:
    require_tensor(name, whole)
    rows = len(whole) if whole.ndim else -1
    lengths = list(lengths or [rows // group.size()] * group.size())
    if len(lengths) != group.size() or sum(lengths) != rows or min(lengths) < 0:
        raise RuntimeError(f"{name}(): shape {list(whole.shape)} is not {lengths} rows for {group.size()} ranks")
    return list(whole.data.split(lengths))


def _move(
    name: str,
    group: ProcessGroup,
    sent: Mapping[int, Tensor],
    received: Mapping[int, Tensor],
    async_op: bool,
    root: str = "",
    results: Sequence[Tensor] | None = None,
) -> Work | None:
    """What gathering, scattering and `all_to_all` share: a tensor for each of some ranks, and one from some."""
    dtype = _common_dtype(name, [*sent.values(), *received.values()])
    overwritten = {tensor.untyped_storage().data_ptr() for tensor in received.values()}
    distinct = {id(tensor): tensor for tensor in sent.values()}
    sources = {key: Buffer(t, private=t.untyped_storage().data_ptr() in overwritten) for key, t in distinct.items()}
    targets = {rank: Buffer(tensor, reads=False, writes=True) for rank, tensor in received.items()}

    def steps() -> Steps:
        outgoing = {rank: sources[id(tensor)].bytes for rank, tensor in sent.items()}
        yield from exchange(group, outgoing, {rank: target.bytes for rank, target in targets.items()})
        for target in targets.values():
            target.store()

    return collective(group, name, f"{dtype.name}{root}", steps(), async_op, results or list(received.values()))


def _reduce(
    name: str,
    group: ProcessGroup,
    tensors: Sequence[Tensor],
    roots: Sequence[int | None],
    op: ReduceOp,
    async_op: bool,
    output: Tensor | None = None,
) -> Work | None:
    """Each tensor is reduced onto its root, or onto every rank for None: in place, unless there is an `output`."""
    dtype, data = _common_dtype(name, tensors), group._data
    is_mine = [root in (None, group.rank()) for root in roots]
    parts = [Reduction(name, t, op, mine and output is None) for t, mine in zip(tensors, is_mine, strict=True)]

    def steps() -> Steps:
        for part, root, mine in zip(parts, roots, is_mine, strict=True):
            messages, operation = part.arguments()
            for message in messages:  # one at a time, since MPI takes as much memory again for each
                operands = (mpi.library().IN_PLACE, message, operation) if mine else (message, None, operation)
                yield Step([data.Iallreduce(*operands) if root is None else data.Ireduce(*operands, root)])
        for part, mine in zip(parts, is_mine, strict=True):
            if mine:
                part.store(group.size(), output)

    onto = "" if roots[0] is None else f", onto {list(roots)}"
    details = f"{dtype.name}{[tensor.numel() for tensor in tensors]}, {op.name}{onto}"
    return collective(group, name, details, steps(), async_op, tensors if output is None else [output])


def _sum_sparse(tensor: Tensor, group: ProcessGroup) -> Steps:
    everyone = range(group.size())
    mine = memoryview(pickle.dumps(tensor.detach().cpu()))
    arrived = yield from exchange(group, dict.fromkeys(everyone, mine), dict.fromkeys(everyone))
    with rushlight.inference_mode(tensor.is_inference()), rushlight.no_grad():  # the tensor keeps what is made here
        first, *others = (pickle.loads(arrived[rank]) for rank in everyone)
        total = sum(others, first)
        tensor.copy_(total.coalesce() if total.is_sparse else total)


@members_only
def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Any:
    """Replaces every rank's tensor with the combination of them all. Sparse tensors can be summed."""
    group = find_group(group)
    if isinstance(tensor, Tensor) and tensor.layout is not rushlight.strided and op is ReduceOp.SUM:
        details = f"{tensor.layout}, {tensor.dtype.name}{list(tensor.shape)}"
        return collective(group, "all_reduce", details, _sum_sparse(tensor, group), async_op, [tensor])
    return _reduce("all_reduce", group, [tensor], [None], op, async_op)


@members_only
def all_reduce_coalesced(
    tensors: Sequence[Tensor], op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Any:
    """`all_reduce` for each of several tensors of one dtype."""
    tensors = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if not tensors:
        raise ValueError("all_reduce_coalesced(): expected at least one tensor")
    return _reduce("all_reduce_coalesced", find_group(group), tensors, [None] * len(tensors), op, async_op)


@members_only
def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Replaces the tensor of rank `dst` with the combination of every rank's."""
    group = find_group(group)
    return _reduce("reduce", group, [tensor], [member(group, dst, group_dst)], op, async_op)


@members_only
def reduce_scatter(
    output: Tensor, input_list: list[Tensor], op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Any:
    """Gives rank `i` the combination of every rank's `input_list[i]`."""
    group = find_group(group)
    inputs = _one_each("reduce_scatter", input_list, group)
    _common_dtype("reduce_scatter", [output, *input_list])
    if output.numel() != (wanted := inputs[group.rank()].numel()):
        raise RuntimeError(f"reduce_scatter(): the output must have {wanted} elements, got {output.numel()}")
    return _reduce("reduce_scatter", group, input_list, list(inputs), op, async_op, output)


@members_only
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: ReduceOp = ReduceOp.SUM, group: Group = None, async_op: bool = False
) -> Any:
    """`reduce_scatter`, from one tensor that holds the parts joined or stacked."""
    parts = _equal_parts("reduce_scatter_tensor", input, output, find_group(group))
    return reduce_scatter(output, parts, op, group, async_op)


@members_only
def broadcast(
    tensor: Tensor, src: int | None = None, group: Group = None, async_op: bool = False, group_src: int | None = None
) -> Any:
    """Copies the tensor of rank `src` into every other rank's."""
    group = find_group(group)
    require_tensor("broadcast", tensor)
    root = member(group, src, group_src)
    receives = root != group.rank()
    buffer = Buffer(tensor, reads=not receives, writes=receives)

    def steps(data: Any) -> Steps:
        yield Step([data.Ibcast(piece, root) for piece in pieces(buffer.bytes)])
        if receives:
            buffer.store()

    details = f"{tensor.dtype.name}[{tensor.numel()}], from {root}"
    return collective(group, "broadcast", details, steps(group._data), async_op, [tensor])


@members_only
def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False) -> Any:
    """Fills `tensor_list[i]` on every rank with the tensor of rank `i`. Their sizes may differ."""
    group = find_group(group)
    received = _one_each("all_gather", tensor_list, group)
    return _move("all_gather", group, dict.fromkeys(received, tensor), received, async_op)


@members_only
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: Group = None, async_op: bool = False
) -> Any:
    """`all_gather`, into one tensor that holds the parts joined or stacked."""
    name, group = "all_gather_into_tensor", find_group(group)
    received = dict(enumerate(_equal_parts(name, output_tensor, input_tensor, group)))
    return _move(name, group, dict.fromkeys(received, input_tensor), received, async_op, results=[output_tensor])


all_gather_single, reduce_scatter_single = all_gather_into_tensor, reduce_scatter_tensor


@members_only
def gather(
    tensor: Tensor,
    gather_list: list[Tensor] | None = None,
    dst: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Fills `gather_list[i]` on rank `dst`, by default 0, with the tensor of rank `i`."""
    group = find_group(group)
    root = member(group, dst, group_dst, 0)
    return _move(
        "gather", group, {root: tensor}, _at_root("gather", gather_list, group, root), async_op, f", to {root}"
    )


@members_only
def scatter(
    tensor: Tensor,
    scatter_list: list[Tensor] | None = None,
    src: int | None = None,
    group: Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Fills the tensor of rank `i` with `scatter_list[i]` of rank `src`, by default 0."""
    group = find_group(group)
    root = member(group, src, group_src, 0)
    sent = _at_root("scatter", scatter_list, group, root)
    return _move("scatter", group, sent, {root: tensor}, async_op, f", from {root}")


@members_only
def all_to_all(
    output_tensor_list: list[Tensor], input_tensor_list: list[Tensor], group: Group = None, async_op: bool = False
) -> Any:
    """Fills output `i` of rank `j` with input `j` of rank `i`."""
    group = find_group(group)
    sent, received = (_one_each("all_to_all", tensors, group) for tensors in (input_tensor_list, output_tensor_list))
    return _move("all_to_all", group, sent, received, async_op)


@members_only
def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: Group = None,
    async_op: bool = False,
) -> Any:
    """`all_to_all` between runs of rows, which are of equal length unless their sizes are given."""
    name, group = "all_to_all_single", find_group(group)
    sent = dict(enumerate(_split(name, input, input_split_sizes, group)))
    received = dict(enumerate(_split(name, output, output_split_sizes, group)))
    return _move(name, group, sent, received, async_op, results=[output])


@members_only
def barrier(
    group: Group = None,
    async_op: bool = False,
    device_ids: Sequence[int] | None = None,
    timeout: timedelta | None = None,
) -> Any:
    """Waits until every rank has called it, and until the GPUs in `device_ids` have done their work."""
    for index in device_ids if device_ids and rushlight.cuda.is_available() else ():
        rushlight.cuda.synchronize(index)
    seconds = timeout.total_seconds() if timeout else None
    return collective(find_group(group), "barrier", "", nothing(), async_op, (), seconds)


@members_only
def monitored_barrier(group: Group = None, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
    """A barrier at which the group's first rank names who did not come in time: the first, or all of them."""
    group = find_group(group)
    seconds = timeout.total_seconds() if timeout else group._timeout
    if group.rank():
        alone(group, "monitored_barrier", send_message(group, memoryview(b""), 0, ROLL_CALL_TAG), seconds).wait()
    else:
        deadline, missing = time.monotonic() + seconds, []
        for rank in range(1, group.size()):
            patience = max(deadline - time.monotonic(), 0.01)
            report = alone(group, "monitored_barrier", receive_message(group, None, rank, ROLL_CALL_TAG), patience)
            group._engine.wait_for(report, None)
            if report.exception():
                missing.append(group._ranks[rank])
        if missing:
            named = missing if wait_all_ranks else missing[:1]
            raise DistBackendError(f"monitored_barrier(): the ranks {named} did not come within {seconds:g} s")
    barrier(group, timeout=timedelta(seconds=2 * seconds))
