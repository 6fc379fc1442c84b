"""`custom_op`, which makes an annotated function an operator, and the functions that add to any defined operator."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from rushlight import _core
from rushlight.declare import DType, Tensor
from rushlight.interception.namespaces import OpOverload, OpOverloadPacket
from rushlight.library import recording
from rushlight.library.definitions import ANY_DEVICE, DEFINITIONS, Definition, kernels_of
from rushlight.library.schemas import Schema, infer_schema
from rushlight.utils import _pytree as pytree

if TYPE_CHECKING:
    from rushlight.library.libraries import Library


# What PyTorch's compilers may be told about an operator.
Tag = enum.Enum(
    "Tag",
    "core cudagraph_unsafe data_dependent_output dynamic_output_shape flexible_layout generated inplace_view "
    "maybe_aliasing_or_mutating needs_contiguous_strides needs_exact_strides needs_fixed_stride_order "
    "nondeterministic_bitwise nondeterministic_seeded pointwise pt2_compliant_tag reduction view_copy",
)


def qualified_name(op: Any) -> str:
    """`namespace::name`, or `namespace::name.overload`, for an operator or its name."""
    if isinstance(op, CustomOpDef):
        return op._qualname
    if isinstance(op, OpOverload | OpOverloadPacket):
        return op.name() if isinstance(op, OpOverload) else op._qualified_op_name
    if not isinstance(op, str) or op.count("::") != 1:
        raise ValueError(f"expected an operator, or a name such as 'my_library::sine', got {op!r}")
    return op.removesuffix(".default")


def _definition(op: Any) -> Definition:
    name = qualified_name(op)
    if name not in DEFINITIONS:
        raise AttributeError(f"rushlight.library has not defined an operator named {name}")
    return DEFINITIONS[name]


def register(op: Any, keys: Iterable[str], kernel: Any, lib: Library | None) -> Any:
    """Enters a kernel under each key, or without one gives a decorator that does."""
    name = qualified_name(op)
    if kernel is None:
        return lambda kernel: register(name, keys, kernel, lib)
    for key in keys:
        kernels_of(name).give(key, kernel, lib)
        if lib:
            lib._registered[name, key] = kernels_of(name)
    return kernel


def device_keys(device_types: str | Sequence[str] | None) -> list[str]:
    names = [device_types] if isinstance(device_types, str) else device_types or ["default"]
    return [ANY_DEVICE if name == "default" else name.lower() for name in names]


def register_kernel(
    op: Any, device_types: str | Sequence[str] | None, func: Any = None, /, *, lib: Library | None = None
) -> Any:
    """Gives an operator its kernel for these types of device, or for all if they are None. Also a decorator."""
    return register(op, device_keys(device_types), func, lib)


def register_fake(op: Any, func: Any = None, /, *, lib: Library | None = None, allow_override: bool = True) -> Any:
    """Gives an operator, defined or not, the function that makes its results on the meta device. Also a decorator."""
    if not allow_override and "meta" in kernels_of(qualified_name(op)):
        raise RuntimeError(f"{qualified_name(op)} has a fake kernel already")
    return register(op, ["meta"], func, lib)


impl_abstract = register_fake


def register_autograd(
    op: Any, backward: Callable[..., Any], /, *, setup_context: Any = None, lib: Library | None = None
) -> None:
    """Gives an operator a derivative: `backward(ctx, *grads)`, after `setup_context(ctx, inputs, output)`.

    If the operator has keyword-only parameters, `setup_context` gets them too, as `keyword_only_inputs`.
    """
    definition = _definition(op)
    schema = definition.schema
    if any(item.alias for item in schema.arguments):
        raise RuntimeError(f"{definition.name} writes to or aliases an input, so it cannot be given a derivative")
    if any(item.holds_tensors for item in schema.arguments[schema.positional_count :]):
        raise NotImplementedError(f"{definition.name} has a keyword-only tensor, which no gradient could reach")

    def differentiable(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values())

        def prepare(ctx: Any, given: tuple[Any, ...], output: Any) -> Any:
            if setup_context:
                keywords = {"keyword_only_inputs": kwargs} if kwargs else {}
                setup_context(ctx=ctx, inputs=given[: len(args)], output=output, **keywords)
            return output

        if _core.any_transformed(values):
            return recording.record_under_transforms(
                definition.name, values, definition.below_autograd, prepare, backward
            )
        return definition.record(values, lambda ctx: prepare(ctx, values, definition.below_autograd(values)), backward)

    register(op, ["autograd"], differentiable, lib)


def register_vmap(op: Any, func: Any = None, /, *, lib: Library | None = None) -> Any:
    """Gives an operator a batching rule, like a Function's `vmap`, in place of the loop. Also a decorator."""
    if func is None:
        return functools.partial(register_vmap, op, lib=lib)
    _definition(op).batch_by_kernel()
    return register(op, ["vmap"], func, lib)


def register_autocast(op: Any, device_type: str, cast_inputs: DType, /, *, lib: Library | None = None) -> None:
    """Under autocast for that type of device, the operator gets its floating-point inputs as `cast_inputs`."""
    overload = _definition(op).overload

    def is_eligible(leaf: Any) -> bool:
        is_float = isinstance(leaf, Tensor) and leaf.is_floating_point()
        return is_float and leaf.element_size() < 8 and leaf.device.name == device_type

    def cast(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = pytree.tree_map_only(is_eligible, lambda tensor: tensor.to(cast_inputs), (args, kwargs))
        return overload(*args, **kwargs)

    register(op, [f"autocast{device_type}"], cast, lib)


def get_ctx() -> NoReturn:
    """Always raises: a fake kernel asks this for sizes that depend on the data, which meta tensors cannot have."""
    raise RuntimeError("the shape of this operator's result depends on its data, so it cannot run on the meta device")


class CustomOpDef:
    """What `custom_op` returns. Calling it calls the operator."""

    def __init__(self, name: str, schema: str, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._qualname, self._schema = name, schema
        self._namespace, _, self._name = name.partition("::")
        self._opoverload = Definition(name, Schema(schema), strict=True).overload

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._opoverload._function(*args, **kwargs)

    def register_kernel(self, device_types: str | Sequence[str] | None, fn: Any = None, /) -> Any:
        """As `library.register_kernel`."""
        return register_kernel(self, device_types, fn)

    def register_fake(self, fn: Any, /) -> Any:
        """As `library.register_fake`."""
        return register_fake(self, fn)

    def register_autograd(self, backward: Callable[..., Any], /, *, setup_context: Any = None) -> None:
        """As `library.register_autograd`."""
        register_autograd(self, backward, setup_context=setup_context)

    def register_vmap(self, func: Any = None) -> Any:
        """As `library.register_vmap`."""
        return register_vmap(self, func)

    def register_autocast(self, device_type: str, cast_inputs: DType) -> None:
        """As `library.register_autocast`."""
        register_autocast(self, device_type, cast_inputs)

    @contextlib.contextmanager
    def set_kernel_enabled(self, device_type: str, enabled: bool = True) -> Iterator[None]:
        """With `enabled=False`, inside the block that device's calls go to the kernel for all devices."""
        kernels, keys = kernels_of(self._qualname), (f"disabled {device_type}", device_type)
        source, target = keys if enabled else reversed(keys)
        if moved := source in kernels:
            kernels[target] = kernels.pop(source)
        try:
            yield
        finally:
            if moved:
                kernels[source] = kernels.pop(target)

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._qualname})>"


def custom_op(
    name: str,
    fn: Callable[..., Any] | None = None,
    /,
    *,
    mutates_args: Iterable[str] | str,
    device_types: str | Sequence[str] | None = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """A decorator that makes a function the kernel of the operator `name`, which is `namespace::name`.

    Autograd, modes and wrappers see one call, and nothing inside it. `tags` are hints to a compiler, with no effect.
    """
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types, schema=schema)
    if schema is None:
        schema = infer_schema(fn, mutates_args=mutates_args)
    elif mutates_args != "unknown" and set(Schema(schema).mutated) != set(mutates_args):
        raise ValueError(f"the schema `{schema}` and mutates_args={mutates_args!r} disagree on what is written to")
    operator = CustomOpDef(qualified_name(name), schema, fn)
    operator.register_kernel(device_types, fn)
    return operator
