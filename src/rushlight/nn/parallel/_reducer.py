"""Averages gradients over the ranks, a bucket at a time, while the backward pass is still making the rest."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import rushlight
from rushlight import Tensor, distributed
from rushlight.autograd.engine import queue_callback
from rushlight.futures import Future

_UNUSED, _USED, _LATE = range(3)  # the last: its gradient grew after its bucket had left


def slot_strides(parameter: Tensor) -> tuple[int, ...]:
    """How its gradient lies in a bucket."""
    return rushlight.empty_like(parameter, device="meta").stride()


class GradBucket:
    """Gradients of one dtype and device, side by side, as a communication hook gets them."""

    def __init__(self, index: int, parameters: list[Tensor], is_last: bool) -> None:
        self._index, self._parameters, self._is_last = index, parameters, is_last
        first, sizes = parameters[0], [parameter.numel() for parameter in parameters]
        self._buffer = rushlight.zeros(sum(sizes), dtype=first.dtype, device=first.device)
        self._gradients = [
            self._buffer.as_strided(parameter.shape, slot_strides(parameter), start)
            for parameter, start in zip(parameters, itertools.accumulate(sizes, initial=0), strict=False)
        ]

    def index(self) -> int:
        """Its turn in each backward pass."""
        return self._index

    def is_last(self) -> bool:
        """Whether no bucket comes after it."""
        return self._is_last

    def buffer(self) -> Tensor:
        """All of its gradients, as one vector."""
        return self._buffer

    def set_buffer(self, buffer: Tensor) -> None:
        """Gives the vector those values."""
        self._buffer.copy_(buffer)

    def gradients(self) -> list[Tensor]:
        """A view of the vector for each parameter."""
        return list(self._gradients)

    def parameters(self) -> list[Tensor]:
        """Whose gradients they are."""
        return list(self._parameters)


def batches(tensors: Sequence[Tensor], limits: Sequence[int]) -> list[list[Tensor]]:
    """Runs of one dtype and device, each closed once it has as many bytes as its limit. The last limit repeats."""
    closed: list[list[Tensor]] = []
    filling: dict[Any, tuple[list[Tensor], int]] = {}
    for tensor in tensors:
        kind = tensor.dtype, tensor.device
        run, size = filling.pop(kind, ([], 0))
        run.append(tensor)
        if size + tensor.nbytes >= limits[min(len(closed), len(limits) - 1)]:
            closed.append(run)
        else:
            filling[kind] = run, size + tensor.nbytes
    return closed + [run for run, _ in filling.values()]


def _tell(reducer: weakref.ref[Reducer], parameter: Tensor) -> None:
    if (alive := reducer()) is not None:
        alive.on_gradient(parameter)


def _release(handles: list[Any], groups: list[distributed.ProcessGroup]) -> None:
    for handle in handles:
        handle.remove()
    for group in groups:
        group._free()


class Reducer:
    """Buckets leave in a fixed order, so that ranks whose passes differ agree. A missing gradient counts as zero."""

    def __init__(
        self,
        dense: list[Tensor],
        sparse: list[Tensor],
        group: distributed.ProcessGroup,
        limits: Sequence[int],
        grads_are_views: bool,
    ) -> None:
        self._ranks, self._grads_are_views, self._sparse = group, grads_are_views, sparse
        self._own_groups: list[distributed.ProcessGroup] = []
        runs = batches(dense[::-1], limits)  # gradients tend to come in the reverse of the order of declaration
        self.buckets = [GradBucket(index, run, run is runs[-1]) for index, run in enumerate(runs)]
        self._bucket_of = {id(parameter): bucket for bucket in self.buckets for parameter in bucket._parameters}
        self._use = dict.fromkeys(map(id, dense + sparse), _UNUSED)
        self.hook: Callable[[GradBucket], Future[Tensor]] | None = None
        self.is_expecting = False
        self._is_running = False
        self._missing: list[set[int]] = []
        self._sent: list[Any] = []
        tell = functools.partial(_tell, weakref.ref(self))
        handles = [parameter.register_post_accumulate_grad_hook(tell) for parameter in dense + sparse]
        weakref.finalize(self, _release, handles, self._own_groups).atexit = False

    def connect(self) -> None:
        """Meets the other ranks' reducers, once. A copy that one rank keeps, and never trains, has none to meet."""
        if not self._own_groups:
            # A layer may have collectives of its own in the backward pass, at times that differ from rank to rank.
            self._group = self._ranks._twin()
            self._group._is_polled = True  # at each gradient, since a thread would keep taking the GIL from the pass
            self._own_groups.append(self._group)

    def begin(self) -> None:
        """Starts a reduction that the end of the running backward pass completes."""
        if self.is_expecting and not self._is_running:
            self.connect()
            for transfer in self._sent:  # of a pass that raised
                transfer.wait()
            self._is_running, self._sent = True, []
            self._missing = [set(map(id, bucket._parameters)) for bucket in self.buckets]
            queue_callback(self._finish, on_error=self._stop)

    def on_gradient(self, parameter: Tensor) -> None:
        self.begin()
        key, bucket = id(parameter), self._bucket_of.get(id(parameter))
        has_left = self._is_running and bucket is not None and bucket.index() < len(self._sent)
        if has_left and self._grads_are_views:
            raise RuntimeError(
                "a parameter got a second gradient in one backward pass, as reentrant checkpointing gives a shared "
                "one. Pass use_reentrant=False to checkpoint, or leave gradient_as_bucket_view off"
            )
        self._use[key] = _LATE if has_left else _USED
        if self._is_running and bucket is not None:
            self._missing[bucket.index()].discard(key)
            while len(self._sent) < len(self.buckets) and not self._missing[len(self._sent)]:
                self._sent.append(self._send(self.buckets[len(self._sent)]))
            self._group._engine.advance()

    @rushlight.no_grad()
    def _send(self, bucket: GradBucket) -> Any:
        share = 1 if self.hook else 1 / self._group.size()  # first, so that halves do not overflow
        for parameter, slot in zip(bucket._parameters, bucket._gradients, strict=True):
            if (grad := parameter.grad) is None:
                slot.zero_()
            elif grad.layout is not rushlight.strided:
                raise RuntimeError("only the weight of an Embedding or EmbeddingBag may have a sparse gradient")
            else:
                rushlight.mul(grad, share, out=slot)
        if self.hook:
            return self.hook(bucket)
        return distributed.all_reduce(bucket.buffer(), group=self._group, async_op=True)

    def _stop(self) -> None:
        self._is_running = self.is_expecting = False

    @rushlight.no_grad()
    def _finish(self) -> None:
        self._stop()
        sent, self._sent = [*self._sent, *map(self._send, self.buckets[len(self._sent) :])], []
        anywhere = rushlight.tensor(list(self._use.values()), dtype=rushlight.uint8, device="cpu")
        distributed.all_reduce(anywhere, distributed.ReduceOp.MAX, self._group)
        use = dict(zip(self._use, anywhere.tolist(), strict=True))
        self._use = dict.fromkeys(use, _UNUSED)
        for bucket, transfer in zip(self.buckets, sent, strict=True):
            result = transfer.wait()
            if any(use[id(parameter)] == _LATE for parameter in bucket._parameters):
                result = self._send(bucket).wait()
            if self.hook:
                bucket.set_buffer(result if isinstance(result, Tensor) else result[0])
            for parameter, average in self._used(bucket, use):
                if self._grads_are_views or parameter.grad is None:
                    parameter.grad = average if self._grads_are_views else average.clone()
                else:
                    parameter.grad.copy_(average)
        for parameter in self._sparse:
            if use[id(parameter)]:
                self._average_sparse(parameter)

    def _used(self, bucket: GradBucket, use: dict[int, int]) -> Iterator[tuple[Tensor, Tensor]]:
        return (pair for pair in zip(bucket._parameters, bucket._gradients, strict=True) if use[id(pair[0])])

    def _average_sparse(self, parameter: Tensor) -> None:
        grads: list[Any] = [None] * self._group.size()
        distributed.all_gather_object(grads, None if parameter.grad is None else parameter.grad.cpu(), self._group)
        # A tied weight's gradient may be dense, and a sum with one must start from it.
        first, *others = sorted((grad for grad in grads if grad is not None), key=lambda grad: grad.is_sparse)
        parameter.grad = (sum(others, first) / len(grads)).to(parameter.device)
