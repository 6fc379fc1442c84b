"""Normalisation of each channel by statistics of the batch, which are averaged for use in evaluation."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.normalization import _Rescaled
from rushlight.nn.modules.utils import shows

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]


class _NormBase(_Rescaled):
    """What batch and instance normalisation share."""

    _version = 2  # the first had no `num_batches_tracked`
    _ranks: tuple[int, ...] = ()  # how many dimensions an input may have, if that is limited

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._add_scale_and_shift(num_features, affine, bias, device, dtype)
        for name, shape, kind in (
            ("running_mean", (num_features,), dtype),
            ("running_var", (num_features,), dtype),
            ("num_batches_tracked", (), rushlight.int64),
        ):
            self.register_buffer(
                name, rushlight.empty(shape, dtype=kind, device=device) if track_running_stats else None
            )
        _NormBase.reset_running_stats(self)  # a subclass's `reset_parameters` may leave them alone
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            for buffer, start in ((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)):
                buffer.fill_(start)

    def reset_parameters(self) -> None:
        """Forget both the statistics and what was learnt."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if self._ranks and input.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"{type(self).__name__} needs {ranks} dimensions, got shape {list(input.shape)}")

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any, **named: Any
    ) -> None:
        if self.track_running_stats and (local_metadata.get("version") or 1) < 2:
            count = self.num_batches_tracked
            usable = count is not None and not count.is_meta
            state_dict.setdefault(prefix + "num_batches_tracked", count if usable else rushlight.tensor(0))
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest, **named)

    extra_repr = shows("{num_features}", "eps", "momentum", "affine", "bias", "track_running_stats")


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, share = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            count = self.num_batches_tracked.add_(1)
            if share is None and not count.is_meta:  # every batch counts the same
                share = 1 / count.item()
        from_batch = self.training or (mean is None and variance is None)
        return self._normalise(input, mean, variance, from_batch, share or 0.0)

    def _normalise(self, input: Tensor, mean: Any, variance: Any, from_batch: bool, share: float) -> Tensor:
        return F.batch_norm(input, mean, variance, self.weight, self.bias, from_batch, share, self.eps)


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of `(batch, channels)` or `(batch, channels, length)`.

    `momentum` is the share of each new batch in the running statistics; `None` gives their plain average.
    """

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of `(batch, channels, height, width)`; see `BatchNorm1d`."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of `(batch, channels, depth, height, width)`; see `BatchNorm1d`."""

    _ranks = (5,)


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, "meta", bias=bias)
        self._defer(device, dtype)

    def _channels(self, input: Tensor) -> int:
        return input.shape[1]

    def _infer_shapes(self, input: Tensor) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(self._placeholders(), (self._channels(input),))

    def initialize_parameters(self, input: Tensor) -> None:
        """Take the number of channels from `input`."""
        self._check_input_dim(input)
        self.num_features = self._channels(input)
        super().initialize_parameters(input)


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm1d
    _ranks = cls_to_become._ranks


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm2d
    _ranks = cls_to_become._ranks


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    cls_to_become = BatchNorm3d
    _ranks = cls_to_become._ranks


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation for any number of dimensions. In training, it pools the batches of a group's ranks."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2 or not input.shape[1]:
            raise ValueError(f"SyncBatchNorm needs a batch and at least one channel, got shape {list(input.shape)}")

    def _normalise(self, input: Tensor, mean: Any, variance: Any, from_batch: bool, share: float) -> Tensor:
        distributed = rushlight.distributed
        if not (self.training and distributed.is_initialized() and distributed.get_world_size(self.process_group) > 1):
            return super()._normalise(input, mean, variance, from_batch, share)
        from rushlight.nn._sync_batch_norm import sync_batch_norm

        return sync_batch_norm(input, mean, variance, self.weight, self.bias, share, self.eps, self.process_group)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replace every batch normalisation in `module` by one of this class that has the same tensors."""
        converted = module
        if isinstance(module, _BatchNorm):
            settings = module.eps, module.momentum, module.affine, module.track_running_stats
            converted = cls(module.num_features, *settings, process_group, "meta").train(module.training)
            converted._parameters.update(module._parameters)
            converted._buffers.update(module._buffers)
        for name, child in list(module.named_children()):
            converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted
