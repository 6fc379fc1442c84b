"""The base class of every layer and model."""

from __future__ import annotations

import builtins
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import rushlight
from rushlight import Tensor, _core
from rushlight.autograd.handles import RemovableHandle
from rushlight.nn.modules import _hooks, _mirrors
from rushlight.nn.modules._conversion import converted, converter
from rushlight.nn.modules._hooks import *  # noqa: F403
from rushlight.nn.modules._hooks import Hook, Hooks, _WrappedHook, add_hook, announce, maybe_global_hooks
from rushlight.nn.modules._loading import _IncompatibleKeys, load_tensor, load_tree
from rushlight.nn.modules._mirrors import CALL_HOOKS, MEMBERS, members
from rushlight.nn.parameter import Buffer, Parameter, is_lazy

_EXTRA_STATE_KEY_SUFFIX = "_extra_state"
_NO_ARGUMENT = object()
_PLUMBING = frozenset((*MEMBERS, *CALL_HOOKS, "__dict__"))


def _addindent(text: str, spaces: int) -> str:
    """Indent every line but the first."""
    return text.replace("\n", "\n" + " " * spaces)


def _dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """A piece of a model: a `forward` function with the parameters, buffers and submodules that it uses.

    Assigning a `Parameter`, a `Buffer` or another module to an attribute registers it, so that training, conversion
    and saving reach it. Call the module itself, not `forward`, or its hooks do not run.
    """

    call_super_init = False
    _version = 1
    _may_have_hooks = True  # for an instance whose dict came from elsewhere; see _mirrors.py

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _is_full_backward_hook: bool | None
    _forward_pre_hooks: Hooks
    _forward_pre_hooks_with_kwargs: Hooks
    _forward_hooks: Hooks
    _forward_hooks_with_kwargs: Hooks
    _forward_hooks_always_called: Hooks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _state_dict_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}() takes no arguments, got {[*args, *kwargs]}")
        state = self.__dict__
        for kind in MEMBERS:
            if kind in state:  # initialised twice, as under multiple inheritance
                _mirrors.replace_members(self, kind, {})
        state.update(_mirrors.initial_state(self))
        if self.call_super_init:
            super().__init__(*args, **kwargs)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # With every member mirrored, `__getattr__` has nothing left to find. A subclass with its own way of reading
        # attributes, or of restoring them, may still depend on it.
        if all(
            getattr(cls, name) is getattr(Module, name) for name in ("__getattr__", "__getattribute__", "__setstate__")
        ):
            _core.bypass_getattr(cls)

    # Calling

    if TYPE_CHECKING:
        forward: Callable[..., Any]
    else:

        def forward(self, *input: Any) -> Any:
            """What the module computes. Subclasses define it."""
            raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    def __call__(self, first: Any = _NO_ARGUMENT, /, *args: Any, **kwargs: Any) -> Any:
        # The first argument is named because Python inlines `forward(first)`, and not `forward(*args)`.
        if self._may_have_hooks or maybe_global_hooks:
            return self._call_impl(*(() if first is _NO_ARGUMENT else (first, *args)), **kwargs)
        if first is _NO_ARGUMENT:
            return self.forward(**kwargs)
        if args or kwargs:
            return self.forward(first, *args, **kwargs)
        return self.forward(first)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        if not _hooks._has_any_global_hook():
            maybe_global_hooks.clear()
            if not (self._forward_hooks or self._forward_pre_hooks or self._backward_hooks or self._backward_pre_hooks):
                _mirrors.watch_hooks(self)
        return _hooks.call_with_hooks(self, args, kwargs)

    def _add_call_hook(self, hooks: Hooks, hook: Hook, *marks: tuple[Hooks, bool], prepend: bool) -> RemovableHandle:
        handle = add_hook(hooks, hook, *marks, prepend=prepend)
        _mirrors.watch_hooks(self)
        return handle

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args[, kwargs])` before `forward`. It may return new arguments."""
        mark = self._forward_pre_hooks_with_kwargs, with_kwargs
        return self._add_call_hook(self._forward_pre_hooks, hook, mark, prepend=prepend)

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args[, kwargs], result)` after `forward`, with `always_call` even if that failed.

        It may return a new result.
        """
        marks = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return self._add_call_hook(self._forward_hooks, hook, *marks, prepend=prepend)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` when the results' gradients arrive. It may return new ones."""
        return self._add_call_hook(self._backward_pre_hooks, hook, prepend=prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once the inputs have gradients. It may return new ones."""
        return self._add_backward_hook(hook, full=True, prepend=prepend)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """The older kind of backward hook, which sees only the gradients of the last operator in `forward`."""
        return self._add_backward_hook(hook, full=False, prepend=False)

    def _add_backward_hook(self, hook: Hook, full: bool, prepend: bool) -> RemovableHandle:
        if self._is_full_backward_hook not in (None, full):
            raise RuntimeError("a module takes full backward hooks or the older kind, not both")
        self._is_full_backward_hook = full
        return self._add_call_hook(self._backward_hooks, hook, prepend=prepend)

    # Members

    def _admit(self, kind: str, name: str, value: object, expected: builtins.type) -> dict[str, Any]:
        """Check a new member, and return the mapping that it belongs in."""
        mapping = members(self, kind)
        if not isinstance(name, str):
            raise TypeError(f"the name of a member must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"the name of a member must not be empty or contain a dot, got {name!r}")
        if name not in mapping and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        if value is not None and not isinstance(value, expected):
            raise TypeError(f"{name!r} must be a {expected.__name__} or None, got {type(value).__name__}")
        return mapping

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. `None` reserves the name."""
        parameters = self._admit("_parameters", name, param, Parameter)
        if param is not None:
            if param.grad_fn is not None:
                raise ValueError(f"parameter {name!r} must be a leaf, but it was computed from other tensors")
            param = announce(_hooks._global_parameter_registration_hooks, self, name, param)
        parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is converted with the module but not trained; if `persistent`, it is saved too."""
        buffers = self._admit("_buffers", name, tensor, Tensor)
        buffers[name] = announce(_hooks._global_buffer_registration_hooks, self, name, tensor)
        (self._non_persistent_buffers_set.discard if persistent else self._non_persistent_buffers_set.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule."""
        modules = self._admit("_modules", name, module, Module)
        modules[name] = announce(_hooks._global_module_registration_hooks, self, name, module)

    def register_module(self, name: str, module: Module | None) -> None:
        """Another name for `add_module`."""
        self.add_module(name, module)

    def _kind_of(self, name: str) -> str | None:
        """Which of the three mappings holds `name`, if any."""
        state = self.__dict__
        for kind in MEMBERS:
            if name in state.get(kind, ()):
                return kind
        return None

    def __getattr__(self, name: str) -> Any:
        # Members are normally found in the instance dict. Subclasses that forward attributes call this first.
        if kind := Module._kind_of(self, name):
            return self.__dict__[kind][name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        held = kind = Module._kind_of(self, name)
        if isinstance(value, Tensor):
            if isinstance(value, Parameter):
                kind = "_parameters"
            elif held is None and isinstance(value, Buffer):
                kind = "_buffers"
        elif isinstance(value, Module) and held != "_parameters":
            kind = "_modules"

        if kind is None:
            if name in _PLUMBING:
                self._replace_plumbing(name, value)
            else:
                super().__setattr__(name, value)
            return
        mapping = members(self, kind)
        if held != kind and (held or name in self.__dict__):
            Module.__delattr__(self, name)
        if kind == "_parameters":
            self.register_parameter(name, value)
        elif kind == "_buffers":
            saved = value.persistent if isinstance(value, Buffer) else name not in self._non_persistent_buffers_set
            self.register_buffer(name, value, saved)
        elif value is None or isinstance(value, Module):
            mapping[name] = announce(_hooks._global_module_registration_hooks, self, name, value)
        else:
            raise TypeError(f"{name!r} must be a Module or None, got {type(value).__name__}")

    def _replace_plumbing(self, name: str, value: Any) -> None:
        if name in MEMBERS:
            _mirrors.replace_members(self, name, value)
            return
        object.__setattr__(self, name, value)
        if name in CALL_HOOKS:
            _mirrors.watch_hooks(self)
        elif "_modules" in value:
            _mirrors.restore_mirrors(self)

    def __delattr__(self, name: str) -> None:
        if kind := Module._kind_of(self, name):
            del members(self, kind)[name]
            self._non_persistent_buffers_set.discard(name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        return sorted(name for name in super().__dir__() if not name[:1].isdigit())

    def __getstate__(self) -> dict[str, Any]:
        state = _mirrors.without_mirrors(self)
        if "_uncompiled" in state:
            state.pop("forward", None)
            state |= state.pop("_uncompiled")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = self.__dict__
        own.update(_mirrors.initial_state(self) | own | state)  # older pickles lack some kinds of hook
        _mirrors.restore_mirrors(self)

    def _follow(self, target: str, expected: builtins.type) -> Any:
        path, _, name = target.rpartition(".")
        found = getattr(self.get_submodule(path), name)
        if not isinstance(found, expected):
            raise AttributeError(f"{target!r} is a {type(found).__name__}, not a {expected.__name__}")
        return found

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path; the empty path is this module."""
        return self._follow(target, Module) if target else self

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at a dotted path. With `strict`, there must be one there already."""
        if not target or not isinstance(module, Module):
            raise ValueError(f"expected a path and a Module, got {target!r} and {type(module).__name__}")
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self._follow(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if name not in owner._buffers:
            raise AttributeError(f"{type(owner).__name__} has no buffer {name!r}")
        return getattr(owner, name)

    # Walking the tree

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it with their paths, parents first, leaving out those in `memo`."""
        seen = set() if memo is None else memo
        if self in seen:
            return
        if remove_duplicate:
            seen.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(seen, _dotted(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and all below it, parents first."""
        walk = self.named_modules() if remove_duplicate else self.named_modules(remove_duplicate=False)
        return (module for _, module in walk)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules with their names, each once."""
        return self._named_members(lambda module: module._modules.items(), recurse=False)

    def children(self) -> Iterator[Module]:
        """The direct submodules, each once."""
        return (child for _, child in self.named_children())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen: dict[int, object] = {}
        owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, member in get_members_fn(owner):
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen[id(member)] = member
                    yield _dotted(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their paths."""
        return self._named_members(lambda module: module._parameters.items(), prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once: what an optimizer takes."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their paths."""
        return self._named_members(lambda module: module._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch the tree to training behaviour (dropout, batch statistics), or away from it."""
        if not isinstance(mode, bool):
            raise ValueError(f"mode must be True or False, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the parameters' gradients, or fill them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif (grad := parameter.grad) is not None:
                (grad.requires_grad_(False) if grad.grad_fn is None else grad.detach_()).zero_()

    # Conversion

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Replace the contents of every parameter, gradient and buffer by `fn` of it."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        parameters, buffers = members(self, "_parameters"), members(self, "_buffers")
        for name, parameter in parameters.items():
            if parameter is not None:
                parameters[name] = converted(parameter, fn)
        for name, buffer in buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer.data)
            elif buffer is not None:
                buffers[name] = fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move the tree to a device, and its floating and complex tensors to a dtype, in place.

        Takes what `Tensor.to` takes. A `memory_format` applies to tensors of four or five dimensions.
        """
        return self._apply(converter(*args, **kwargs))

    def to_empty(self, *, device: Any, recurse: bool = True) -> Self:
        """Move to `device` without copying any values: the way off the meta device."""
        return self._apply(lambda tensor: rushlight.empty_like(tensor, device=device), recurse=recurse)

    def cpu(self) -> Self:
        """Move the tree to the CPU."""
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: Any = None) -> Self:
        """Move the tree to a GPU."""
        return self._apply(lambda tensor: tensor.to(f"cuda:{device}" if isinstance(device, int) else device or "cuda"))

    def compile(self, **options: Any) -> None:
        """Compile `forward` in place, with the options of `rushlight.compile`. Copies and pickles are not compiled."""
        from rushlight import compiler

        state = self.__dict__
        compiled = compiler.compile(self.forward, **options)
        state.setdefault("_uncompiled", {"forward": state["forward"]} if "forward" in state else {})
        self.forward = compiled

    def share_memory(self) -> Self:
        """Move the tree to memory that other processes can map."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def type(self, dst_type: Any) -> Self:
        """Cast every parameter and buffer, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def _cast_floats(self, dtype: rushlight.dtype) -> Self:
        return self._apply(lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor)

    def float(self) -> Self:
        """Cast the floating-point tensors to float32."""
        return self._cast_floats(rushlight.float32)

    def double(self) -> Self:
        """Cast the floating-point tensors to float64."""
        return self._cast_floats(rushlight.float64)

    def half(self) -> Self:
        """Cast the floating-point tensors to float16."""
        return self._cast_floats(rushlight.float16)

    def bfloat16(self) -> Self:
        """Cast the floating-point tensors to bfloat16."""
        return self._cast_floats(rushlight.bfloat16)

    # State dicts

    def get_extra_state(self) -> Any:
        """Override this, with `set_extra_state`, to save something that is not a tensor."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        """Take back what `get_extra_state` gave."""
        raise RuntimeError(f"{type(self).__name__} has no extra state")

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before the module adds its entries."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` afterwards, to edit the entries in place."""
        return add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook` with the module and the arguments of `_load_from_state_dict`, before that loads anything."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` after loading. It may edit the two lists."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def _own_state(self) -> dict[str, Tensor]:
        saved = {name: b for name, b in self._buffers.items() if name not in self._non_persistent_buffers_set}
        return {name: tensor for name, tensor in (self._parameters | saved).items() if tensor is not None}

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._own_state().items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + _EXTRA_STATE_KEY_SUFFIX] = self.get_extra_state()

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """The tree's parameters and persistent buffers by path. They share memory with the module."""
        entries = destination
        if entries is None:
            entries = OrderedDict()
            vars(entries)["_metadata"] = OrderedDict()
        facts = getattr(entries, "_metadata", {})[prefix[:-1]] = {"version": self._version}
        for hook in tuple(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(entries, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=entries, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in tuple(self._state_dict_hooks.values()):
            if (replacement := hook(self, entries, prefix, facts)) is not None:
                entries = replacement
        return entries

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own entries, adding what goes wrong to the three lists."""
        for hook in tuple(self._load_state_dict_pre_hooks.values()):
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        expected = dict.fromkeys(self._own_state())
        if type(self).set_extra_state is not Module.set_extra_state:
            expected[_EXTRA_STATE_KEY_SUFFIX] = None
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in expected:
            if (key := prefix + name) not in state_dict:
                missing_keys += [key] if strict else []
            elif name == _EXTRA_STATE_KEY_SUFFIX:
                self.set_extra_state(state_dict[key])
            elif problem := load_tensor(self, name, key, state_dict[key], assign):
                error_msgs.append(problem)
        for key in state_dict if strict else ():
            head, dot, _ = key[len(prefix) :].partition(".")
            if key.startswith(prefix) and head not in (self._modules if dot else expected):
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy saved values into the tree, or with `assign` adopt the saved tensors themselves.

        With `strict` the keys must match exactly. Returns those that did not.
        """
        return load_tree(self, state_dict, strict, assign)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings to print between the brackets."""
        return ""

    def _labelled_children(self) -> Iterable[tuple[str, str]]:
        return ((name, repr(child)) for name, child in self._modules.items())

    def __repr__(self) -> str:
        inside = self.extra_repr()
        children = [f"({label}): {text}" for label, text in self._labelled_children()]
        if children or "\n" in inside:
            inside = _addindent("\n" + "\n".join(filter(None, [inside, *children])), 2) + "\n"
        return f"{self._get_name()}({inside})"
