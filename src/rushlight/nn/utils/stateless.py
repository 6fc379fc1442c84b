"""Calling a module with other tensors than its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from rushlight import Tensor
from rushlight.nn.modules.module import Module

__all__ = ["functional_call"]


def _with_ties(own: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`given`, extended to every other name that the module has for the same tensors."""
    aliases = defaultdict(list)
    for name, tensor in own.items():
        aliases[id(tensor)].append(name)
    complete = dict(given)
    for names in aliases.values():
        values = [given[name] for name in names if name in given]
        if any(value is not values[0] for value in values):
            raise ValueError(f"{names} are tied, and got different tensors; give one, or pass tie_weights=False")
        if values:
            complete.update(dict.fromkeys(names, values[0]))
    return complete


def _substitute(undo: ExitStack, module: Module, path: str, tensor: Tensor | None, results: Any) -> None:
    """Put `tensor` at `path` until `undo` closes, and then record in `results` what the call left there."""
    if not (tensor is None or isinstance(tensor, Tensor)):
        raise TypeError(f"expected a tensor for {path!r}, got {type(tensor).__name__}")
    parent, _, name = path.rpartition(".")
    owner = module.get_submodule(parent)
    table: Any = next((kind for kind in (owner._parameters, owner._buffers) if name in kind), vars(owner))
    if name in table:
        if not (table[name] is None or isinstance(table[name], Tensor)):
            raise TypeError(f"{path!r} is a {type(table[name]).__name__}, and only tensors can be replaced")
        undo.callback(table.__setitem__, name, table[name])
    else:
        undo.callback(table.pop, name, None)

    @undo.callback
    def record() -> None:
        if path in results and (left := table.get(name, tensor)) is not tensor:
            results[path] = left

    table[name] = tensor


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call `module` with the named tensors in the places of its own, which it gets back afterwards.

    With `tie_weights`, replacing a shared tensor replaces it everywhere. With `strict`, the names must be exactly the
    module's. A tensor that the module assigns during the call goes into the dict.
    """
    own = dict(module.named_parameters(remove_duplicate=False)) | dict(module.named_buffers(remove_duplicate=False))
    given = _with_ties(own, parameters_and_buffers) if tie_weights else dict(parameters_and_buffers)
    if strict and given.keys() != own.keys():
        missing, unknown = sorted(own.keys() - given.keys()), sorted(given.keys() - own.keys())
        raise RuntimeError(f"strict=True needs exactly the module's names; missing: {missing}, unknown: {unknown}")
    with ExitStack() as undo:
        for path, tensor in given.items():
            _substitute(undo, module, path, tensor, parameters_and_buffers)
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
