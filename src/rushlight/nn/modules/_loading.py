"""Copying a state dict into a tree of modules."""

from __future__ import annotations

import warnings
from collections import OrderedDict, namedtuple
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import rushlight
from rushlight import Tensor
from rushlight.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module


class _IncompatibleKeys(namedtuple("_IncompatibleKeys", ["missing_keys", "unexpected_keys"])):
    """What a module expected and a state dict lacked, and the other way round."""

    __slots__ = ()

    def __repr__(self) -> str:
        return super().__repr__() if any(self) else "<All keys matched successfully>"


def load_tensor(module: Module, name: str, key: str, saved: object, assign: bool) -> str | None:
    """Give the member `name` its saved value. If it does not fit, return why not."""
    current = module._parameters[name] if name in module._parameters else module._buffers[name]
    if not isinstance(saved, Tensor):
        return f"wrong type for {key}: expected a tensor, got {type(saved).__name__}"
    if not is_lazy(current):
        if current.ndim == 0 and saved.shape == (1,):  # files from before there were 0-dimensional tensors
            saved = saved[0]
        if saved.shape != current.shape:
            return f"size mismatch for {key}: the module has shape {list(current.shape)}, got {list(saved.shape)}"
    if assign:
        if isinstance(current, Parameter):
            wanted = current.requires_grad
            saved = saved.requires_grad_(wanted) if isinstance(saved, Parameter) else Parameter(saved, wanted)
        setattr(module, name, saved)
    elif not (is_lazy(current) and is_lazy(saved)):
        if current.is_meta and not saved.is_meta:
            warnings.warn(f"{key} is on the meta device, so loading it does nothing; use assign=True", stacklevel=2)
        with rushlight.no_grad():
            current.copy_(saved)
    return None


def _by_child(entries: Mapping[str, Any], prefix: str) -> dict[str, dict[str, Any]]:
    """Split entries by the next part of their keys, in one pass however many children there are."""
    groups: dict[str, dict[str, Any]] = {}
    for key, value in entries.items():
        child, dot, _ = key[len(prefix) :].partition(".")
        if dot and key.startswith(prefix):
            groups.setdefault(child, {})[key] = value
    return groups


def load_tree(root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    """The work of `Module.load_state_dict`."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"a state dict must be a mapping, got {type(state_dict).__name__}")
    metadata = getattr(state_dict, "_metadata", None) or {}
    report = _IncompatibleKeys([], [])
    errors: list[str] = []

    def visit(module: Module, entries: dict[str, Any], prefix: str) -> None:
        facts = dict(metadata.get(prefix[:-1], ()), assign_to_params_buffers=assign)
        module._load_from_state_dict(entries, prefix, facts, True, *report, errors)
        groups = _by_child(entries, prefix)
        for name, child in module._modules.items():
            if child is not None:
                visit(child, groups.get(name.partition(".")[0], {}), f"{prefix}{name}.")
        for hook in tuple(module._load_state_dict_post_hooks.values()):
            if hook(module, report) is not None:
                raise AssertionError("a hook that runs after loading must edit the key lists in place and return None")

    own_copy = OrderedDict(state_dict)  # hooks may edit it
    vars(own_copy).update({"_metadata": metadata} if metadata else {})
    visit(root, own_copy, "")
    if strict:
        lists = {"Missing": report.missing_keys, "Unexpected": report.unexpected_keys}
        errors[:0] = [f"{kind} key(s): {', '.join(map(repr, keys))}" for kind, keys in lists.items() if keys]
    if errors:
        raise RuntimeError("\n\t".join([f"the state_dict does not fit this {type(root).__name__}:", *errors]))
    return report
