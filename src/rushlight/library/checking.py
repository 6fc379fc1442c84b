"""`opcheck`: whether an operator does what was registered about it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight.declare import Tensor
from rushlight.library.custom_ops import qualified_name
from rushlight.library.definitions import DECOMPOSITION, DEFINITIONS, Definition
from rushlight.utils import _pytree as pytree


class OpCheckError(Exception):
    """A check of `opcheck` failed."""


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def _call(definition: Definition, arguments: dict[str, Any], device: str | None = None) -> tuple[Any, Any]:
    """Copies of the arguments after the call, and its result."""
    copies = pytree.tree_map_only(Tensor, lambda tensor: tensor.detach().to(device=device, copy=True), arguments)
    return copies, definition.overload(**copies)


def _check_schema(definition: Definition, arguments: dict[str, Any]) -> None:
    copies, result = _call(definition, arguments)
    declared = {item.name: item.alias for item in definition.schema.arguments}
    for name, value in arguments.items():
        for before, after in zip(_tensors(value), _tensors(copies[name]), strict=True):
            same = (before == after) | ((before != before) & (after != after))
            if "!" not in declared[name] and not same.all():
                raise RuntimeError(f"it wrote to `{name}`, which its schema does not declare")
            if not declared[name] and any(rushlight._core.shares_memory(after, out) for out in _tensors(result)):
                raise RuntimeError(f"a result shares memory with `{name}`, which its schema does not declare")


def _check_autograd(definition: Definition, arguments: dict[str, Any]) -> None:
    covered = any(key.startswith("autograd") or key == DECOMPOSITION for key in definition.kernels)
    if not covered and definition.schema.results and any(tensor.requires_grad for tensor in _tensors(arguments)):
        raise RuntimeError("an input requires a gradient, but the operator has no derivative")


def _check_fake(definition: Definition, arguments: dict[str, Any]) -> None:
    real, fake = (
        [(list(out.shape), out.dtype) for out in _tensors(_call(definition, arguments, device)[1])]
        for device in (None, "meta")
    )
    if real != fake:
        raise RuntimeError(f"its results are {real}, but on the meta device {fake}")


_CHECKS = {"test_schema": _check_schema, "test_autograd_registration": _check_autograd, "test_faketensor": _check_fake}


def opcheck(
    op: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    *,
    test_utils: str | Sequence[str] = tuple(_CHECKS),
    raise_exception: bool = True,
) -> dict[str, Any]:
    """Checks, for one call, what the operator writes and aliases, that it has a derivative, and its fake kernel.

    Whether the derivative is right is a question for `autograd.gradcheck`.
    """
    names = [test_utils] if isinstance(test_utils, str) else test_utils
    if not set(names) <= set(_CHECKS) or qualified_name(op) not in DEFINITIONS:
        raise ValueError(f"expected an operator from rushlight.library and checks among {list(_CHECKS)}")
    definition = DEFINITIONS[qualified_name(op)]
    items = definition.schema.arguments
    if len(args) > definition.schema.positional_count:
        raise TypeError(f"{definition.name} takes {definition.schema.positional_count} positional arguments")
    arguments = {item.name: value for item, value in zip(items, args, strict=False)} | (kwargs or {})
    outcomes: dict[str, Any] = dict.fromkeys(names, "SUCCESS")
    for name in names:
        try:
            _CHECKS[name](definition, arguments)
        except Exception as error:
            if raise_exception:
                raise OpCheckError(f"opcheck({definition.name}): {name} failed: {error}") from error
            outcomes[name] = error
    return outcomes
