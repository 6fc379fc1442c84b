"""Treating modules as functions of their weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rushlight.declare import Tensor, ops
from rushlight.nn.modules.batchnorm import _BatchNorm
from rushlight.nn.modules.module import Module
from rushlight.nn.utils import stateless


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: dict[str, Tensor] | Sequence[dict[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """As `nn.utils.stateless.functional_call`, with the tensors in one dict or in several."""
    given = parameter_and_buffer_dicts
    if not isinstance(given, Mapping):
        names = [name for part in given for name in part]
        given = {name: tensor for part in given for name, tensor in part.items()}
        if len(given) < len(names):
            raise ValueError(f"each name may be in only one dict, got {[n for n in given if names.count(n) > 1]} twice")
    return stateless.functional_call(module, given, args, kwargs, tie_weights=tie_weights, strict=strict)


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of alike modules, each stacked into a new leaf, for `vmap` to map over."""
    if not models:
        raise RuntimeError("stack_module_state(): expected at least one model")
    if len({model.training for model in models}) > 1:
        raise RuntimeError("stack_module_state(): expected all models to have the same training/eval mode")
    if len({type(model) for model in models}) > 1:
        raise RuntimeError("stack_module_state(): expected all models to be of the same class")
    return _stacked([dict(m.named_parameters()) for m in models]), _stacked([dict(m.named_buffers()) for m in models])


def _stacked(states: list[dict[str, Any]]) -> dict[str, Tensor]:
    stacked = {}
    for name in states[0]:
        parts = [state[name] for state in states]
        if len({part.requires_grad for part in parts}) > 1:
            raise RuntimeError(f"stack_module_state(): expected {name} to have the same .requires_grad in each model")
        stacked[name] = ops.stack([part.detach() for part in parts]).requires_grad_(parts[0].requires_grad)
    return stacked


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Makes every batch norm in `root` keep no running statistics, whose updates `vmap` would refuse."""
    for module in root.modules():
        if isinstance(module, _BatchNorm) and module.track_running_stats:
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
