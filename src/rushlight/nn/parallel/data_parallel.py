"""The wrapper that programs written for several GPUs put around their model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.nn.modules.module import Module
from rushlight.utils._pytree import tree_map_only


def available_device(device: Any) -> rushlight.device:
    """The device of that name, or the GPU of that number."""
    try:
        return rushlight.empty(0, device=f"cuda:{device}" if isinstance(device, int) else device).device
    except (RuntimeError, AssertionError) as error:
        raise RuntimeError(f"DataParallel: there is no device {device!r}; name none to compute in place") from error


def moved(tree: Any, device: rushlight.device | None) -> Any:
    return tree if device is None else tree_map_only(Tensor, lambda tensor: tensor.to(device), tree)


class DataParallel(Module):
    """Holds a model as `module`, and calls it on the one device in `device_ids`, or else where it lies.

    That device's share of the batch, along `dim`, is the whole. The results go to `output_device`, if there is one.
    """

    output_device: rushlight.device | None = None  # PyTorch's pickles may have none

    def __init__(
        self, module: Module, device_ids: Sequence[Any] | None = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        if device_ids and all(isinstance(device, int) for device in device_ids) and not rushlight.cuda.is_available():
            warnings.warn(f"there are no GPUs {list(device_ids)}, so the module runs where it lies", stacklevel=2)
            device_ids = output_device = None
        self.device_ids = [available_device(device) for device in device_ids or ()]
        if len(self.device_ids) > 1:
            raise NotImplementedError(f"DataParallel runs on one device, got {len(self.device_ids)}")
        self.output_device, self.dim = None if output_device is None else available_device(output_device), dim
        self.module = module.to(self.device_ids[0]) if self.device_ids else module

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            inputs, kwargs = moved((inputs, kwargs), self.device_ids[0])
        return moved(self.module(*inputs, **kwargs), self.output_device)
