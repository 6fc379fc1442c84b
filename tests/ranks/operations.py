"""Run by three ranks: every operation, against results that each rank works out alone. It prints the checks passed."""

import copy
import datetime
import functools
import os
import time
import warnings

import torch
from torch import distributed as dist
from torch import nn
from torch.distributed import ReduceOp, buffers
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

dist.init_process_group(timeout=datetime.timedelta(seconds=60))
rank, size = dist.get_rank(), dist.get_world_size()
RANKS = range(size)
DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float16, torch.bfloat16]
DTYPES += [torch.float32, torch.float64, torch.complex64, torch.complex128]
same = functools.partial(assert_close, rtol=0, atol=0)


def check(function):
    function()
    dist.barrier()
    if rank == 0:
        print("passed", function.__name__, flush=True)


def raises(kind, text, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"{function} did not raise")


def of(owner, dtype=torch.float32, rows=6, strided=False):
    values = torch.randint(0, 4, (rows, 5), generator=torch.Generator().manual_seed(owner)).to(dtype)
    values = values * (1 + 2j) if dtype.is_complex else values
    return torch.zeros(10, rows, dtype=dtype).t()[:, ::2].copy_(values) if strided else values


@check
def variables():
    assert [os.environ[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")] == [str(rank), str(rank), "3"]
    assert torch.get_num_threads() == int(os.environ["OMP_NUM_THREADS"]) and dist.get_backend() == "gloo"
    assert list(torch.utils.data.DistributedSampler(range(6), shuffle=False)) == [rank, rank + 3]


@check
def reductions():
    folds = {ReduceOp.SUM: torch.add, ReduceOp.PRODUCT: torch.mul, ReduceOp.MIN: torch.minimum}
    folds |= {ReduceOp.MAX: torch.maximum, ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or}
    folds |= {ReduceOp.BXOR: torch.bitwise_xor}
    for dtype in DTYPES:
        allowed = 1 if dtype.is_complex else 4 if dtype.is_floating_point else 7
        for op, fold in list(folds.items())[:allowed]:
            x = of(rank, dtype, strided=rank == 1)
            dist.all_reduce(x, op)
            same(x, functools.reduce(fold, [of(each, dtype) for each in RANKS]))
    x = torch.tensor([[256.0, 1.0, 1.0][rank]], dtype=torch.bfloat16)
    dist.all_reduce(x)
    assert x.item() == 258  # rounded once
    x = of(rank).requires_grad_()
    dist.all_reduce(x, ReduceOp.AVG)
    same(x.detach(), sum(map(of, RANKS)) / 3)
    raises(ValueError, "complex", dist.all_reduce, of(0, torch.complex64), ReduceOp.MAX)
    raises(RuntimeError, "not defined", dist.all_reduce, of(0), ReduceOp.BOR)
    raises(RuntimeError, "expanded", dist.all_reduce, torch.ones(1).expand(3))


def move_everything(dtype, strided, async_op):
    make = functools.partial(of, dtype=dtype, strided=strided)
    blank = functools.partial(make, 99)

    def run(operation, *args, **kwargs):
        work = operation(*args, **kwargs, async_op=async_op)
        assert work.wait() and work.is_completed() if async_op else work is None

    everyones = [make(each) for each in RANKS]
    run(dist.broadcast, x := make(rank), 1)
    same(x, everyones[1])
    run(dist.reduce, x := make(rank), 2)
    same(x, functools.reduce(torch.add, everyones) if rank == 2 else make(rank))
    run(dist.all_gather, found := [blank() for _ in RANKS], make(rank))
    same(found, everyones)
    run(dist.all_gather_into_tensor, x := blank(rows=18), make(rank))
    same(x, torch.cat(everyones))
    run(dist.gather, make(rank), found := [blank() for _ in RANKS] if rank == 1 else None, 1)
    same(found, everyones if rank == 1 else None)
    run(dist.scatter, x := blank(), everyones if rank == 0 else None)
    same(x, everyones[rank])
    parts = [make(10 * rank + each) for each in RANKS]
    mine = [make(10 * each + rank) for each in RANKS]
    run(dist.reduce_scatter, x := blank(), parts)
    same(x, functools.reduce(torch.add, mine))
    run(dist.reduce_scatter_tensor, x := blank(), torch.cat(parts))
    same(x, functools.reduce(torch.add, mine))
    run(dist.all_to_all, found := [blank() for _ in RANKS], parts)
    same(found, mine)
    run(dist.all_to_all_single, x := torch.cat(parts), x)
    same(x, torch.cat(mine))
    run(dist.all_to_all_single, x := blank(rows=3 * rank), make(rank, rows=3), [rank] * 3, [0, 1, 2])
    same(x, torch.cat([make(each, rows=3).split([0, 1, 2])[rank] for each in RANKS]))
    ring = [dist.P2POp(dist.isend, make(rank), (rank + 1) % 3), dist.P2POp(dist.irecv, x := blank(), (rank - 1) % 3)]
    assert all(work.wait() for work in dist.batch_isend_irecv(ring))
    same(x, everyones[rank - 1])


@check
def every_dtype_and_layout():
    for turn, dtype in enumerate(DTYPES):
        move_everything(dtype, strided=(turn + rank) % 2 == 0, async_op=turn % 3 == 0)
    dist.broadcast(x := of(rank, torch.complex64).conj(), 0)
    same(x, of(0, torch.complex64).conj())
    dist.all_gather(found := [torch.empty(each) for each in RANKS], torch.ones(rank))
    same(found, [torch.ones(each) for each in RANKS])


@check
def long_messages_go_in_pieces():
    whole, buffers.PIECE_BYTES = buffers.PIECE_BYTES, 48
    move_everything(torch.complex128, strided=False, async_op=False)
    buffers.PIECE_BYTES = whole


@check
def tags_and_any_source():
    if rank:
        works = [dist.isend(of(10 * rank + tag), 0, tag=tag) for tag in (1, 2)]
        assert all(work.wait() for work in works)
        dist.send(torch.ones(3), 0)
    else:
        for tag in (2, 2, 1, 1):
            sender = dist.recv(x := of(99), tag=tag)
            same(x, of(10 * sender + tag))
        raises(dist.DistBackendError, "sent 12 bytes", dist.recv, torch.ones(2), 1)
        assert dist.recv(torch.ones(3), 2) == 2


@check
def a_receive_times_out_only_while_it_is_waited_for_and_then_takes_nothing():
    group = dist.new_group()
    group._timeout = 0.05
    early = dist.irecv(torch.zeros(1), (rank - 1) % 3, group)
    time.sleep(0.1)
    assert not early.is_completed()
    raises(dist.DistBackendError, "timed out", early.wait)
    group._timeout = 60
    dist.barrier()
    sending = dist.isend(of(rank), (rank + 1) % 3, group)
    dist.recv(x := of(99), (rank - 1) % 3, group)
    assert sending.wait() and torch.equal(x, of((rank - 1) % 3))


@check
def sparse_gradients():
    torch.manual_seed(0)
    alone = nn.Embedding(5, 2, sparse=True)
    by_hand, model = copy.deepcopy(alone), DistributedDataParallel(copy.deepcopy(alone))
    alone(torch.tensor([0, 1, 2, 4, 4, 4])).square().sum().div(3).backward()
    for each in (by_hand, model):
        each(torch.tensor([rank, 4])).square().sum().backward()
    dist.all_reduce(by_hand.weight.grad)
    by_hand.weight.grad /= 3
    for grad in (by_hand.weight.grad, model.module.weight.grad):
        assert grad.is_sparse
        assert_close(grad.to_dense(), alone.weight.grad.to_dense())


@check
def objects():
    dist.all_gather_object(found := [None] * 3, {"text": "é" * rank, "tensor": of(rank)})
    assert [each["text"] for each in found] == ["", "é", "éé"] and not found[2]["tensor"].is_inference()
    dist.gather_object(rank, found := [None] * 3 if rank == 2 else None, 2)
    assert found == ([0, 1, 2] if rank == 2 else None)
    dist.broadcast_object_list(found := [rank, None], 1)
    assert found == [1, None]
    dist.scatter_object_list(found := [None], list("abc") if rank == 0 else None)
    assert found == ["abc"[rank]]
    if rank == 1:
        dist.send_object_list([1, "two"], 2)
    elif rank == 2:
        assert dist.recv_object_list(found := [None, None]) == 1 and found == [1, "two"]


@check
def groups():
    pair = dist.new_group([2, 0])
    assert (dist.get_rank(pair), dist.get_world_size(pair)) == [(0, 2), (-1, -1), (1, 2)][rank]
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        dist.broadcast(x := of(rank), 2, pair)
    same(x, of(1 if rank == 1 else 2))
    assert len(heard) == (rank == 1)
    if rank != 1:
        assert dist.get_process_group_ranks(pair) == [0, 2] and dist.get_global_rank(pair, 1) == 2
        raises(ValueError, "not in the group", dist.broadcast, x, 1, pair)
        dist.destroy_process_group(pair)
        raises(ValueError, "destroyed", dist.barrier, pair)
    dist.monitored_barrier()


@check
def transfers_go_on_while_nobody_waits():
    tensors = [torch.full((100_000,), float(rank + turn)) for turn in range(3)]
    futures = [dist.all_reduce(x, async_op=True).get_future().then(lambda done: done.value()[0][-1]) for x in tensors]
    while not futures[-1].done():
        time.sleep(0.001)
    assert torch.futures.wait_all(futures) == [3, 6, 9]


@check
def calls_that_differ_are_refused_on_every_rank():
    raises(dist.DistBackendError, "float32[3]", dist.all_reduce, torch.ones(3 if rank == 2 else 2))
    raises(dist.DistBackendError, "barrier()", dist.barrier if rank else lambda: dist.all_reduce(torch.ones(1)))
    raises(RuntimeError, "rank 1 has weight (float32[3, 2]", DistributedDataParallel, nn.Linear(2, 3 if rank else 2))
    layer = nn.Conv2d(2, 2, 2).to(memory_format=torch.channels_last if rank == 2 else torch.contiguous_format)
    raises(RuntimeError, "strides [8, 1, 4, 2]", DistributedDataParallel, layer)


class Branching(nn.Module):
    """It has shared weights, some that only some inputs reach, and some that none does."""

    def __init__(self, recompute):
        super().__init__()
        self.shared, self.tied, self.rare, self.never = (nn.Linear(5, 5) for _ in range(4))
        self.tied.weight, self.recompute = self.shared.weight, recompute

    def forward(self, x, rare):
        x = self.shared(x).tanh()
        x = checkpoint(self.tied, x, use_reentrant=True) if self.recompute else self.tied(x)
        return (self.rare(x) if rare else x).square().mean()


def train_like_one_process(recompute=False, hook=None, **options):
    torch.manual_seed(rank)
    model = DistributedDataParallel(Branching(recompute), bucket_cap_mb=1e-4, **options)
    if hook:
        model.register_comm_hook(None, hook)
    torch.manual_seed(0)
    alone = Branching(False)
    optimizers = [torch.optim.AdamW(each.parameters(), 0.01) for each in (model, alone)]
    for step in range(4):
        with model.no_sync():
            model(of(step + rank), rare=step == rank == 1).backward()
        model(of(9 + step + rank), rare=step == rank == 2).backward()
        losses = [alone(of(step + r), step == r == 1) + alone(of(9 + step + r), step == r == 2) for r in RANKS]
        (sum(losses) / 3).backward()
        assert_close([p.grad for p in model.parameters()], [p.grad for p in alone.parameters()])
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad(set_to_none=step != 2)
    assert_close(model.module.state_dict(), alone.state_dict())


def average(_, bucket):
    return dist.all_reduce(bucket.buffer() / 3, async_op=True).get_future().then(lambda done: done.value()[0])


@check
def ranks_train_like_one_process():
    train_like_one_process()
    train_like_one_process(find_unused_parameters=True, gradient_as_bucket_view=True)
    train_like_one_process(recompute=True)
    train_like_one_process(hook=average)


@check
def buckets_leave_before_backward_ends():
    model = DistributedDataParallel(nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 5)), bucket_cap_mb=1e-5)
    events = []
    model.register_comm_hook(None, lambda state, bucket: events.append("sent") or average(state, bucket))
    model.module[0].weight.register_hook(lambda grad: events.append("first layer"))
    model(of(rank)).sum().backward()
    assert events[:2] == ["sent", "sent"] and events.count("sent") == 4


@check
def each_call_may_have_its_own_pass_and_a_pass_may_fail():
    model = copy.deepcopy(DistributedDataParallel(nn.Linear(5, 1, bias=False)))
    if rank == 1:
        copy.deepcopy(model)(of(rank))  # needs no other rank
    x = of(rank).requires_grad_()
    failing = x * 1
    failing.register_hook(lambda grad: 1 / 0)
    raises(ZeroDivisionError, "", model(failing).sum().backward)
    model.zero_grad()
    first, second = model(of(rank)).sum(), model(of(rank + 3)).sum()
    first.backward()
    second.backward()
    assert_close(model.module.weight.grad[0], sum(of(each).sum(0) for each in range(6)) / 3)


@check
def buffers_follow_the_first_rank():
    model = DistributedDataParallel(nn.BatchNorm1d(5))
    model(of(rank))
    model.eval()(of(rank))
    assert_close(model.module.running_mean, 0.1 * of(0).mean(0))


@check
def synchronised_batch_norm_sees_one_batch():
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3, momentum=None)).double()
    model = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)))
    x, weights = torch.randn(7, 2, 4).double() + 100, torch.randn(7, 3, 4)
    (alone(x) * weights).sum().div(3).backward()
    rows = [slice(0, 5), slice(5, 5), slice(5, 7)][rank]
    (model(x[rows]) * weights[rows]).sum().backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in alone.parameters()])
    assert_close(model.module.state_dict(), alone.state_dict())


@check
def collectives_with_derivatives():
    x = of(rank).requires_grad_()
    total, parts, second = dist.nn.all_reduce(x), dist.nn.all_gather(x), dist.nn.broadcast(x, 1)
    same((total, parts, second), (sum(map(of, RANKS)), tuple(map(of, RANKS)), of(1)))
    weights = sum(of(each + 3) for each in RANKS)
    for result, share in (total, 1), (sum(part * each for each, part in enumerate(parts)), rank), (second, rank == 1):
        same(torch.autograd.grad(result, x, of(rank + 3))[0], weights * share)


dist.destroy_process_group()
dist.init_process_group("mpi", "tcp://localhost:1234", rank=rank, world_size=3)
check(dist.barrier)
unanswered = dist.irecv(torch.ones(1))  # is no fault at exit
