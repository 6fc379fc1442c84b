"""The wrapper that keeps every rank's copy of a model the same as it trains."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import rushlight
from rushlight import Tensor, _core, distributed
from rushlight.distributed.groups import find_group
from rushlight.futures import Future
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.sparse import Embedding, EmbeddingBag
from rushlight.nn.parallel._reducer import GradBucket, Reducer, batches, slot_strides
from rushlight.nn.parallel.data_parallel import available_device, moved
from rushlight.nn.parameter import is_lazy
from rushlight.utils._pytree import tree_leaves

_MEBIBYTE = 1 << 20
_DEFAULT_BUCKETS_MB = (1, 25)  # a small one first, so that sending starts early
_BROADCAST_BYTES = 64 * _MEBIBYTE


def _described(tensor: Tensor) -> str:
    if is_lazy(tensor):
        return "not initialised"
    is_permuted = tensor.requires_grad and not tensor.is_contiguous()
    order = f", strides {list(slot_strides(tensor))}" if is_permuted else ""
    return f"{tensor.dtype.name}{list(tensor.shape)}{order}, requires_grad={tensor.requires_grad}"


def _require_same_model(named: list[tuple[str, Tensor]], group: distributed.ProcessGroup) -> None:
    models: list[Any] = [None] * group.size()
    distributed.all_gather_object(models, [(name, _described(tensor)) for name, tensor in named], group)
    for rank, model in zip(group._ranks, models, strict=True):
        for ours, theirs in itertools.zip_longest(models[0], model, fillvalue=("nothing more", "absent")):
            if ours[1] != theirs[1]:
                raise RuntimeError(
                    f"DistributedDataParallel needs the same model on every rank, but rank {group._ranks[0]} has "
                    f"{ours[0]} ({ours[1]}) where rank {rank} has {theirs[0]} ({theirs[1]})"
                )
    if lazy := [name for name, tensor in named if is_lazy(tensor)]:
        raise RuntimeError(f"DistributedDataParallel needs {lazy[0]} to be initialised; run the model once first")


def _broadcast(tensors: list[Tensor], group: distributed.ProcessGroup) -> None:
    """Gives every rank the values of the first."""
    for run in batches([tensor.data for tensor in tensors], [_BROADCAST_BYTES]):
        joined = run[0] if len(run) == 1 else rushlight.cat([tensor.reshape(-1) for tensor in run])
        distributed.broadcast(joined, group=group, group_src=0)
        if len(run) > 1 and group.rank():
            for tensor, part in zip(run, joined.split([tensor.numel() for tensor in run]), strict=True):
                tensor.copy_(part.view(tensor.shape))


class DistributedDataParallel(Module):
    """Holds a model as `module`. It starts with the first rank's values, and each backward pass averages gradients.

    Parameters may be shared, and may go unused on some ranks or all. So `static_graph` and the other promises by which
    PyTorch saves work are not needed, and `find_unused_parameters` only for a rank whose pass reaches no parameter.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool | None = None,
        init_sync: bool = True,
        process_group: distributed.ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        delay_all_reduce_named_params: Any = None,
        param_to_hook_all_reduce: Any = None,
        mixed_precision: Any = None,
        device_mesh: Any = None,
        skip_all_reduce_unused_params: bool = False,
        bucket_cap_mb_list: Sequence[float] | None = None,
        batched_grad_copy: bool = False,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        if delay_all_reduce_named_params or any(
            option is not None for option in (param_to_hook_all_reduce, mixed_precision, device_mesh)
        ):
            raise NotImplementedError(
                "DistributedDataParallel has no delayed reduction, mixed_precision or device_mesh; "
                "use autocast for mixed precision"
            )
        self.module, self.process_group, self.dim = module, find_group(process_group), dim
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.gradient_as_bucket_view = gradient_as_bucket_view
        shares_buffers = broadcast_buffers is not False or bool(forward_sync_buffers)
        self.broadcast_buffers = shares_buffers and forward_sync_buffers is not False
        self.require_backward_grad_sync = self.require_forward_param_sync = True
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        sizes = bucket_cap_mb_list or (_DEFAULT_BUCKETS_MB if bucket_cap_mb is None else [bucket_cap_mb])
        self._bucket_limits = [int(size * _MEBIBYTE) for size in sizes]
        self.bucket_bytes_cap = self._bucket_limits[-1]

        state = self._kept(module.named_parameters()) + self._kept(module.named_buffers() if shares_buffers else ())
        _require_same_model(state, self.process_group)
        if not (trained := self._trained()):
            raise RuntimeError("DistributedDataParallel needs a module with a parameter that requires a gradient")
        self.device, self.device_type = trained[0].device, trained[0].device.type
        if (device_ids or output_device is not None) and (self.device_type == "cpu" or len(device_ids or ()) > 1):
            raise ValueError(
                "DistributedDataParallel takes device_ids and output_device only for a module on one GPU, "
                f"got {device_ids} and {output_device} for one on {self.device}"
            )
        self.device_ids = [available_device(device) for device in device_ids] if device_ids else None
        self.output_device = None if output_device is None else available_device(output_device)
        if init_sync:
            _broadcast([tensor for _, tensor in state], self.process_group)
        self._make_reducer()
        self.reducer.connect()

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(module: Any, params_and_buffers_to_ignore: Sequence[str]) -> None:
        module._ddp_params_and_buffers_to_ignore = params_and_buffers_to_ignore

    def _set_static_graph(self) -> None:
        self.static_graph = True

    def _kept(self, named: Any) -> list[tuple[str, Tensor]]:
        return [(name, tensor) for name, tensor in named if name not in self.parameters_to_ignore]

    def _trained(self) -> list[Tensor]:
        return [parameter for _, parameter in self._kept(self.module.named_parameters()) if parameter.requires_grad]

    def _make_reducer(self) -> None:
        tables = (each for each in self.module.modules() if isinstance(each, Embedding | EmbeddingBag) and each.sparse)
        sparse, trained = {id(table.weight) for table in tables}, self._trained()
        self.reducer = Reducer(
            [parameter for parameter in trained if id(parameter) not in sparse],
            [parameter for parameter in trained if id(parameter) in sparse],
            self.process_group,
            self._bucket_limits,
            self.gradient_as_bucket_view,
        )

    def will_sync_module_buffers(self) -> bool:
        """Whether the next call starts by taking the first rank's buffers, for which every rank must make it."""
        return self.broadcast_buffers and self.require_forward_param_sync and any(True for _ in self.module.buffers())

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.will_sync_module_buffers():
            _broadcast([buffer for _, buffer in self._kept(self.module.named_buffers())], self.process_group)
        if self.device_ids:
            inputs, kwargs = moved((inputs, kwargs), self.device_ids[0])
        outputs = moved(self.module(*inputs, **kwargs), self.output_device)
        self.require_forward_param_sync = rushlight.is_grad_enabled() and self.require_backward_grad_sync
        if rushlight.is_grad_enabled():
            self.reducer.is_expecting = self.require_backward_grad_sync
        if self.require_forward_param_sync:
            for output in tree_leaves(outputs):
                if isinstance(output, Tensor) and output.grad_fn is not None:
                    output.register_hook(self._on_output_gradient)
        return outputs

    def _on_output_gradient(self, _: Tensor) -> None:
        # Several calls may each have a backward pass of their own.
        self.reducer.is_expecting = True
        if self.find_unused_parameters and _core.pass_fills_every_leaf():
            self.reducer.begin()

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of calls made in the block only accumulate. The next ordinary pass averages the totals."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def register_comm_hook(self, state: Any, hook: Callable[[Any, GradBucket], Future[Tensor]]) -> None:
        """Has `hook(state, bucket)` do the averaging. It returns a future of the bucket's new values."""
        if not callable(hook):
            raise TypeError(f"register_comm_hook(): the hook must be callable, got {type(hook).__name__}")
        if self.reducer.hook is not None:
            raise RuntimeError("register_comm_hook() can be called only once")
        self.reducer.hook = lambda bucket: hook(state, bucket)

    def join(self, *args: Any, **kwargs: Any) -> None:
        """Raises `NotImplementedError`: every rank must take the same number of steps."""
        raise NotImplementedError("join(): give every rank the same number of batches, as DistributedSampler does")

    def __getstate__(self) -> dict[str, Any]:
        if self.process_group is not distributed.group.WORLD:
            raise RuntimeError("only a DistributedDataParallel on the default group can be copied or pickled")
        return super().__getstate__() | {"reducer": None, "process_group": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.process_group = find_group(None)
        self._make_reducer()
