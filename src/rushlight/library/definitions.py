"""An operator with a schema and a kernel for each dispatch key, as two declarations.

Users call a composite, which applies what was registered for autocast and autograd. Below it a primitive, the one that
modes and wrappers see, picks the device's kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight import _core
from rushlight.declare import Tensor, layers
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import PLAIN
from rushlight.declare.guests import GUESTS, publish_guest
from rushlight.declare.parameters import Signature
from rushlight.interception import namespaces
from rushlight.library import recording
from rushlight.library.schemas import Schema
from rushlight.utils import _pytree as pytree

ANY_DEVICE, DECOMPOSITION = "compositeexplicitautograd", "compositeimplicitautograd"
_SEQUENCES = (list, tuple)


class Kernels(dict[str, Callable[..., Any]]):
    """The latest kernel for each dispatch key in lower case, which for a device is its type."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, object], Callable[..., Any]] = {}  # by key and owner, oldest first

    def give(self, key: str, kernel: Callable[..., Any], owner: object) -> None:
        self._given.pop((key, owner), None)
        self[key] = self._given[key, owner] = kernel

    def take_back(self, key: str, owner: object) -> None:
        """Removes the owner's kernel, which uncovers any that it replaced."""
        del self._given[key, owner]
        if others := [kernel for (each, _), kernel in self._given.items() if each == key]:
            self[key] = others[-1]
        else:
            self.pop(key, None)


DEFINITIONS: dict[str, Definition] = {}
_early_kernels: dict[str, Kernels] = {}  # of operators that are not defined yet


def kernels_of(name: str) -> Kernels:
    """The kernels of `namespace::name`, which need not be defined yet."""
    namespace, _, short = name.partition("::")
    if name in DEFINITIONS:
        return DEFINITIONS[name].kernels
    if namespace == "aten" or (namespace, short) in GUESTS:
        raise NotImplementedError(f"{name} comes from a declaration, so rushlight.library cannot add kernels to it")
    return _early_kernels.setdefault(name, Kernels())


class _SchemaDeclaration(Declaration):
    def __init__(self, family: str, body: Callable[..., Any], name: str, schema: Schema) -> None:
        namespace, _, short = name.partition("::")
        super().__init__(family, body, short, "", {"namespace": namespace, "mutates": schema.mutated})
        self._schema = schema

    def signature(self) -> Signature:
        return self._schema


def _tensors_in(values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, _SEQUENCES):
            found += [item for item in value if isinstance(item, Tensor)]
    return found


def _device_type(tensors: list[Tensor], values: tuple[Any, ...]) -> str:
    for tensor in tensors:
        if tensor.device is not _core.cpu:
            return tensor.device.name
    return "cpu" if tensors else next((value.name for value in values if isinstance(value, _core.device)), "cpu")


class Definition:
    """Defines `namespace::name`, in place of any earlier definition.

    A `strict` operator is opaque: its results are new tensors, and autograd and meta never look inside its kernels.
    """

    def __init__(self, name: str, schema: Schema, strict: bool = False) -> None:
        if name.startswith("aten::"):
            raise RuntimeError(f"cannot define {name}: the namespace `aten` is for rushlight's own operators")
        self.name, self.schema, self.strict = name, schema, strict
        self._has_lists = any(item.is_list for item in schema.arguments)
        self._has_tensor_lists = any(item.is_list and item.holds_tensors for item in schema.arguments + schema.results)
        self._returns_list = len(schema.results) == 1 and schema.results[0].is_list
        self._public = _SchemaDeclaration("composite", self._call, name, schema)
        self._primitive = _SchemaDeclaration("primitive", self._run_kernel, name, schema)
        publish_guest(self._public)
        namespaces.report_as(self._primitive, self._public)
        self.overload = namespaces.overload_for(self._public, (), PLAIN)
        self.kernels = _early_kernels.pop(name, Kernels())
        DEFINITIONS[name] = self

    def remove(self) -> None:
        """Takes the operator away, unless it has been defined anew."""
        if DEFINITIONS.get(self.name) is self:
            del DEFINITIONS[self.name]
        if GUESTS.get(key := (self._public.namespace, self._public.name)) is self._public:
            namespaces.withdraw(GUESTS.pop(key))

    def _apply(self, kernel: Callable[..., Any], values: Any) -> Any:
        """Calls a kernel, given a value for each parameter."""
        items, count = self.schema.arguments, self.schema.positional_count
        if self._has_lists:
            values = [item.for_kernel(value) for item, value in zip(items, values, strict=True)]
        if count == len(items):
            return kernel(*values)
        return kernel(*values[:count], **{items[i].name: values[i] for i in range(count, len(items))})

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        values, off = (*args, *kwargs.values()), _core.layers_off()
        tensors = _tensors_in(values)
        device = _device_type(tensors, values)
        cast = self.kernels.get(f"autocast{device}")
        if cast and not off & layers.AUTOCAST and rushlight.is_autocast_enabled(device):
            with layers.Off(layers.AUTOCAST):
                return self._apply(cast, values)
        if DECOMPOSITION in self.kernels and not self.kernels.keys() & {device, ANY_DEVICE}:
            return self._apply(self.kernels[DECOMPOSITION], values)
        records = _core.is_grad_enabled() and not (off & layers.AUTOGRAD or _core.is_inference_mode_enabled())
        transformed = _core.any_transformed(values) and any(map(_core.is_differentiated, tensors))
        if not (transformed or (records and any(tensor.requires_grad for tensor in tensors))):
            return self.below_autograd(values)
        if differentiable := self.kernels.get(f"autograd{device}") or self.kernels.get("autograd"):
            return self._apply(differentiable, values)
        if self.strict or self.schema.mutated:
            return self._without_derivative(values, lambda: self.below_autograd(values))
        if transformed:
            return self._apply(self._kernel_for(device), values)
        # Autograd follows the kernel's own operators, as far as they go.
        return pytree.tree_map_only(
            lambda leaf: isinstance(leaf, Tensor) and not leaf.requires_grad,
            lambda result: self._without_derivative(values, lambda: result),
            self._apply(self._kernel_for(device), values),
        )

    def below_autograd(self, values: Any) -> Any:
        """Calls the primitive."""
        result = self._primitive.operator.run(tuple(values), None, False)
        return list(result) if self._returns_list else result

    def _kernel_for(self, device: str) -> Callable[..., Any]:
        if kernel := self.kernels.get(device):
            return kernel
        if self.strict and device == "meta":
            if self.schema.results:
                raise RuntimeError(f"{self.name} cannot run on the meta device until register_fake gives it a shape")
            return lambda *args, **kwargs: None
        if ANY_DEVICE not in self.kernels:
            raise NotImplementedError(f"{self.name} has no kernel for {device}; it has {sorted(self.kernels)}")
        return self.kernels[ANY_DEVICE]

    def _run_kernel(self, /, *args: Any, **kwargs: Any) -> Any:
        values, count = (*args, *kwargs.values()), len(self.schema.results)
        tensors = _tensors_in(values)
        result = self._apply(self._kernel_for(_device_type(tensors, values)), values)
        results = (result,) if count == 1 else () if result is None else result
        if not isinstance(results, _SEQUENCES) or len(results) != count:
            raise RuntimeError(f"the schema has {count} results, but the kernel returned {type(result).__name__}")
        for item, value in zip(self.schema.results, results, strict=True):
            expected = _SEQUENCES if item.is_list else Tensor if item.holds_tensors else object
            if not (isinstance(value, expected) or (value is None and not item.is_list)):
                raise RuntimeError(f"the schema promises {item.kind}, but the kernel returned {type(value).__name__}")
        if self.strict:
            self._require_new(_tensors_in(results), tensors)
        return tuple(results) if count > 1 else result

    def _require_new(self, results: list[Tensor], others: list[Tensor]) -> None:
        for result in results:
            for other in others:
                if result is other or _core.shares_memory(result, other):
                    raise RuntimeError(f"a result of {self.name} shares memory with an input or result; clone it")
            others.append(result)

    def _without_derivative(self, values: Any, compute: Callable[[], Any]) -> Any:
        def backward(ctx: Any, *grads: Any) -> Any:
            raise RuntimeError(f"cannot differentiate {self.name}: give it a derivative with register_autograd")

        if _core.any_transformed(values):
            return recording.record_under_transforms(self.name, values, self.below_autograd, lambda *_: None, backward)
        return self.record(values, lambda ctx: compute(), backward)

    def batch_by_kernel(self) -> None:
        """Makes `vmap` call the kernel for "vmap" with `(info, in_dims, *args, **kwargs)`, while there is one."""
        from rushlight.autograd.function_levels import by_vmap_rule
        from rushlight.transforms import Batch

        usual = Batch.rules.make(self._primitive)

        def given_values(info: Any, in_dims: tuple[Any, ...], *values: Any) -> Any:
            positional_dims = in_dims[: self.schema.positional_count]
            return self._apply(functools.partial(self.kernels["vmap"], info, positional_dims), values)

        def batched(level: Batch, operator: _core.Operator, args: tuple[Any, ...], in_place: bool) -> Any:
            if "vmap" not in self.kernels:
                return usual(level, operator, args, in_place)
            return by_vmap_rule(level, self.name, given_values, args)

        Batch.rules[self._primitive.operator] = batched

    def record(self, values: Any, forward: Callable[[Any], Any], backward: Callable[..., Any]) -> Any:
        """Makes `backward` the derivative of `forward(ctx)`."""
        inputs = values[: self.schema.positional_count]
        return (recording.record_with_lists if self._has_tensor_lists else recording.record)(
            self._function, inputs, forward, backward
        )

    @functools.cached_property
    def _function(self) -> type[recording.Recorded]:
        return type(f"GeneratedBackwardFor_{self.overload}".replace(".", "_"), (recording.Recorded,), {})
