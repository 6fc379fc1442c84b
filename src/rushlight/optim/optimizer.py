"""The base of all optimizers: parameter groups, state, hooks and state dicts."""

from __future__ import annotations

import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeAlias

from rushlight import Tensor
from rushlight.autograd.handles import RemovableHandle
from rushlight.declare import journal

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

Group: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Any]
StateDict: TypeAlias = dict[str, Any]
ParamsT: TypeAlias = Iterable[Tensor] | Iterable[Group] | Iterable[tuple[str, Tensor]]
Hook: TypeAlias = Callable[..., Any]
Hooks: TypeAlias = OrderedDict[int, Hook]

_global_pre_hooks: Hooks = OrderedDict()
_global_post_hooks: Hooks = OrderedDict()


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


# As a default, this makes every group give its own value.
required = _Required()


def _register(hooks: Hooks, hook: Hook, prepend: bool = False) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """Like `Optimizer.register_step_pre_hook`, for every optimizer. These run before an optimizer's own."""
    return _register(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """Like `Optimizer.register_step_post_hook`, for every optimizer. These run after an optimizer's own."""
    return _register(_global_post_hooks, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked_step(*args: Any, **kwargs: Any) -> Any:
        optimizer = args[0]
        optimizer._opt_called = True
        before, after = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
        if not (before or after or _global_pre_hooks or _global_post_hooks or journal.is_open()):
            return step(*args, **kwargs)
        with journal.span(f"Optimizer.step#{type(optimizer).__name__}.step"):
            for hook in (*_global_pre_hooks.values(), *before.values()):
                replacement = hook(optimizer, args, kwargs)
                if isinstance(replacement, tuple) and len(replacement) == 2:
                    args, kwargs = replacement
                elif replacement is not None:
                    raise RuntimeError(f"a step pre-hook must return None or (args, kwargs), got {replacement!r}")
            loss = step(*args, **kwargs)
            for hook in (*after.values(), *_global_post_hooks.values()):
                hook(optimizer, args, kwargs)
        return loss

    vars(hooked_step)["hooked"] = True
    return hooked_step


def _moved_to(param: Tensor, value: Any) -> Any:
    """Saved state, however nested, on the device and in the precision of its parameter."""
    if isinstance(value, Tensor):
        inexact = value.is_floating_point() and param.is_floating_point()
        return value.to(device=param.device, dtype=param.dtype if inexact else value.dtype)
    if isinstance(value, dict):
        return {key: _moved_to(param, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_moved_to(param, item) for item in value)
    return value


class Optimizer:
    """Holds groups of parameters with their settings, and state for each parameter. A subclass defines `step`.

    `params` yields tensors, (name, tensor) pairs, or dicts that put such under "params" beside settings of their own.
    `defaults` supplies the settings that a group leaves out.
    """

    # The entries of a parameter's state that are single numbers, and keep their dtype and device when loaded.
    _scalar_state: ClassVar[tuple[str, ...]] = ("step",)

    def __init__(self, params: ParamsT, defaults: Group) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or of dicts, got a single tensor; put it in a list")
        given: list[Any] = list(params)
        if not given:
            raise ValueError("an optimizer needs at least one parameter, got an empty parameter list")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._prepare_hooks()
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _prepare_hooks(self) -> None:
        self._opt_called = False
        self._optimizer_step_pre_hooks: Hooks = OrderedDict()
        self._optimizer_step_post_hooks: Hooks = OrderedDict()
        self._optimizer_state_dict_pre_hooks: Hooks = OrderedDict()
        self._optimizer_state_dict_post_hooks: Hooks = OrderedDict()
        self._optimizer_load_state_dict_pre_hooks: Hooks = OrderedDict()
        self._optimizer_load_state_dict_post_hooks: Hooks = OrderedDict()
        # Not done when the class is made: libraries subclass this to wrap another optimizer, and never initialise it.
        cls: Any = type(self)
        if not getattr(cls.step, "hooked", False):
            cls.step = _with_hooks(cls.step)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("defaults", "state", "param_groups")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_optimizer_step_pre_hooks" not in vars(self):
            self._prepare_hooks()

    def __repr__(self) -> str:
        blocks = [
            f"\nParameter Group {number}\n"
            + "".join(f"    {key}: {group[key]}\n" for key in sorted(group) if key != "params")
            for number, group in enumerate(self.param_groups)
        ]
        return f"{type(self).__name__} ({''.join(blocks)})"

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure` recomputes the loss and its gradients; its result is returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or with `set_to_none=False` fill those that exist with zeros."""
        if not journal.is_open():
            return self._clear_gradients(set_to_none)
        with journal.span(f"Optimizer.zero_grad#{type(self).__name__}.zero_grad"):
            return self._clear_gradients(set_to_none)

    def _clear_gradients(self, set_to_none: bool) -> None:
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                elif (grad := param.grad) is not None:
                    (grad.requires_grad_(False) if grad.grad_fn is None else grad.detach_()).zero_()

    def add_param_group(self, param_group: Group) -> None:
        """Start optimising more parameters, such as layers that have just been unfrozen."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, got {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set | frozenset):
            raise TypeError("parameters must come in the same order on every run, got a set; use a list")
        entries = [given] if isinstance(given, Tensor) else list(given)
        names = [entry[0] for entry in entries if isinstance(entry, tuple)]
        if names and len(names) != len(entries):
            raise ValueError(f"either all parameters have names or none, got {len(names)} names for {len(entries)}")
        params = [entry[1] for entry in entries] if names else entries
        self._check_new_parameters(params)

        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        if self.param_groups and ("param_names" in param_group) != ("param_names" in self.param_groups[0]):
            raise ValueError("either all parameter groups have names for their parameters or none, got a mixture")
        for key, default in self.defaults.items():
            if param_group.setdefault(key, default) is required:
                raise ValueError(f"{key} has no default, so every parameter group must give it")
        self.param_groups.append(param_group)

    def _check_new_parameters(self, params: list[Any]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"only tensors can be optimised, got {type(param).__name__}")
            if not (param.is_leaf or param.retains_grad or self.defaults.get("differentiable")):
                raise ValueError("a parameter must be a leaf tensor, got a non-leaf one, which receives no gradient")
        identities = set(map(id, params))
        if any(id(param) in identities for group in self.param_groups for param in group["params"]):
            raise ValueError("a parameter may belong to only one group, got one that is in an earlier group")
        if len(identities) < len(params):
            warnings.warn("a parameter group holds duplicate parameters, which are updated twice a step", stacklevel=4)

    def state_dict(self) -> StateDict:
        """The settings and the state, with parameters replaced by their positions. Tensors are not copied."""
        for hook in tuple(self._optimizer_state_dict_pre_hooks.values()):
            hook(self)
        positions: dict[int, int] = {}
        for position, param in enumerate(param for group in self.param_groups for param in group["params"]):
            positions.setdefault(id(param), position)
        groups = [
            {key: value for key, value in group.items() if key != "params"}
            | {"params": [positions[id(param)] for param in group["params"]]}
            for group in self.param_groups
        ]
        state = {positions[id(key)] if isinstance(key, Tensor) else key: entry for key, entry in self.state.items()}
        return self._through(self._optimizer_state_dict_post_hooks, {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take over the settings and the state that `state_dict` gave. Parameters are matched by position."""
        from copy import deepcopy

        saved = self._through(self._optimizer_load_state_dict_pre_hooks, dict(state_dict))
        groups = deepcopy(saved["param_groups"])
        ours, theirs = ([len(group["params"]) for group in side] for side in (self.param_groups, groups))
        if ours != theirs:
            raise ValueError(f"the optimizer's parameter groups have sizes {ours}, but the saved ones have {theirs}")

        owners: dict[Any, Tensor] = {}
        for current, group in zip(self.param_groups, groups, strict=True):
            owners.update(zip(group["params"], current["params"], strict=True))
            group["params"] = current["params"]
            if "param_names" in current:
                group.setdefault("param_names", current["param_names"])
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, entry in saved["state"].items():
            state[owners.get(key, key)] = self._loaded_state(owners[key], entry) if key in owners else entry
        # Subclasses bring old checkpoints up to date in this method.
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in tuple(self._optimizer_load_state_dict_post_hooks.values()):
            hook(self)

    def _loaded_state(self, param: Tensor, entry: Any) -> Any:
        if not isinstance(entry, dict):
            return _moved_to(param, entry)
        return {key: value if key in self._scalar_state else _moved_to(param, value) for key, value in entry.items()}

    def _through(self, hooks: Hooks, state_dict: StateDict) -> StateDict:
        for hook in tuple(hooks.values()):
            if (replacement := hook(self, state_dict)) is not None:
                state_dict = replacement
        return state_dict

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return a new `(args, kwargs)`."""
        return _register(self._optimizer_step_pre_hooks, hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return _register(self._optimizer_step_post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before a state dict is made."""
        return _register(self._optimizer_state_dict_pre_hooks, hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on each state dict that is made. It may return another."""
        return _register(self._optimizer_state_dict_post_hooks, hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on a shallow copy of what is about to be loaded. It may return another."""
        return _register(self._optimizer_load_state_dict_pre_hooks, hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` once a state dict has been loaded."""
        return _register(self._optimizer_load_state_dict_post_hooks, hook, prepend)
