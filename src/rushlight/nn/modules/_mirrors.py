"""The mappings inside a module, which keep its instance dict up to date.

Parameters, buffers and submodules are *mirrored* into the instance dict, so `self.weight` is an ordinary attribute
read. One flag there, `_may_have_hooks`, sums up the four kinds of call hook. Libraries edit all these mappings
directly, so it is the mappings that write through.

A mapping knows its owners weakly, or no module would be freed before the next cycle collection. It has several when
shallow copies share it. It is copied and pickled as a plain `OrderedDict`, and a module wraps that again.
"""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

MEMBERS = ("_parameters", "_buffers", "_modules")
CALL_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_OTHER_HOOKS = (
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


class _Owned:
    owners: tuple[weakref.ref[Any], ...] = ()
    items: Callable[[], Any]

    def living_owners(self) -> list[Any]:
        return [owner for reference in self.owners if (owner := reference()) is not None]

    def add_owner(self, module: object) -> bool:
        """Start reporting to `module`, and say whether it is new."""
        for reference in self.owners:
            if reference() is module:
                return False
        self.owners = tuple(map(weakref.ref, (*self.living_owners(), module)))
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (), None, None, iter(self.items())


def _mirror(module: object, name: str) -> None:
    """Make the attribute `name` agree with the module's mappings."""
    state = module.__dict__
    for kind in MEMBERS:
        if name in state[kind]:
            # A member never hides a method or another class attribute.
            if not hasattr(type(module), name):
                state[name] = state[kind][name]
            return
    state.pop(name, None)


def _writing_through(method: Callable[..., Any]) -> Any:
    """Wrap a `dict` method that may change any number of entries."""

    def change(self: Members, /, *args: Any, **kwargs: Any) -> Any:
        before = self.copy()
        try:
            return method(self, *args, **kwargs)
        finally:
            for name in before | self:
                if before.get(name, self) is not self.get(name, self):
                    self.changed(name)

    return change


class Members(_Owned, dict[str, Any]):
    """A module's parameters, buffers or submodules, by name."""

    def changed(self, name: str) -> None:
        if isinstance(name, str):
            for owner in self.living_owners():
                _mirror(owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        dict.__setitem__(self, name, value)
        self.changed(name)

    def __delitem__(self, name: str) -> None:
        dict.__delitem__(self, name)
        self.changed(name)

    def pop(self, name: str, /, *default: Any) -> Any:
        if name not in self:
            return dict.pop(self, name, *default)
        value = self[name]
        del self[name]
        return value

    clear = _writing_through(dict.clear)
    popitem = _writing_through(dict.popitem)
    setdefault = _writing_through(dict.setdefault)
    update = _writing_through(dict.update)
    __ior__ = _writing_through(dict.__ior__)


class CallHooks(_Owned, OrderedDict[int, Any]):
    """Hooks that run around a call. Adding one raises the flag; the first call that finds none lowers it."""

    def __setitem__(self, key: int, hook: Any) -> None:
        OrderedDict.__setitem__(self, key, hook)
        for owner in self.living_owners():
            owner.__dict__["_may_have_hooks"] = True


def initial_state(module: object) -> dict[str, Any]:
    """The instance dict of a new module."""
    mappings: dict[str, Any] = {kind: Members() for kind in MEMBERS} | {kind: CallHooks() for kind in CALL_HOOKS}
    owners = (weakref.ref(module),)
    for mapping in mappings.values():
        mapping.owners = owners
    mappings |= {kind: OrderedDict() for kind in _OTHER_HOOKS}
    flags = {"training": True, "_may_have_hooks": False, "_is_full_backward_hook": None}
    return {**flags, **mappings, "_non_persistent_buffers_set": set()}


def members(module: object, kind: str) -> Members:
    """One of the module's `MEMBERS`, ready to be written to even if its instance dict was filled from elsewhere."""
    state = module.__dict__
    mapping = state.get(kind)
    if mapping is None:
        raise AttributeError(f"{type(module).__name__} must call Module.__init__() before it is given {kind[1:]}")
    if type(mapping) is not Members:
        mapping = state[kind] = Members(mapping)
    if mapping.add_owner(module):
        for name in mapping:
            if name not in state:
                _mirror(module, name)
    return mapping


def replace_members(module: object, kind: str, mapping: Any) -> None:
    """Give the module a whole new mapping for one of its `MEMBERS`."""
    state = module.__dict__
    previous = state.get(kind, {})
    for name, value in previous.items():
        if state.get(name, previous) is value:
            del state[name]
    if type(previous) is Members:
        previous.owners = tuple(reference for reference in previous.owners if reference() is not module)
    state[kind] = mapping
    members(module, kind)


def watch_hooks(module: object) -> None:
    """Set the flag afresh. It stays raised while a mapping that cannot report changes is in use."""
    state = module.__dict__
    flag = False
    for kind in CALL_HOOKS:
        hooks = state.get(kind)
        if type(hooks) is CallHooks:
            hooks.add_owner(module)
        flag = flag or type(hooks) is not CallHooks or bool(hooks)
    state["_may_have_hooks"] = flag


def without_mirrors(module: object) -> dict[str, Any]:
    """A copy of the instance dict as PyTorch would have it."""
    state = module.__dict__.copy()
    state.pop("_may_have_hooks", None)
    for kind in MEMBERS:
        for name, value in state.get(kind, {}).items():
            if state.get(name, state) is value:
                del state[name]
    return state


def restore_mirrors(module: object) -> None:
    """The reverse of `without_mirrors`, in place."""
    state = module.__dict__
    for kind in MEMBERS:
        members(module, kind)
    for kind in CALL_HOOKS:
        # One that holds hooks keeps its identity, because handles that were copied with it refer to it.
        if not state[kind] and type(state[kind]) is not CallHooks:
            state[kind] = CallHooks()
    watch_hooks(module)
