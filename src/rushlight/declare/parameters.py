"""The closed set of parameter kinds, and how a declaration's annotations are read as them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias, TypedDict

from rushlight import _core
from rushlight._core import Tensor

# The marks keep apart kinds of the same type, where annotations are objects rather than strings.
Scalar: TypeAlias = Annotated[Any, "Scalar"]
Operand: TypeAlias = Annotated[Any, "Operand"]
Mask: TypeAlias = Tensor
Ints: TypeAlias = Sequence[int]
Shape: TypeAlias = Annotated[Sequence[int], "Shape"]
Tensors: TypeAlias = Sequence[Tensor]
DType: TypeAlias = _core.dtype
Device: TypeAlias = _core.device
Layout: TypeAlias = _core.layout
MemoryFormat: TypeAlias = _core.memory_format


class Generator:
    """What a `Generator` parameter accepts: the base of the random number generators."""


class Options(TypedDict, total=False):
    """The keywords that every factory takes."""

    dtype: DType | None
    layout: Layout | None
    device: Any
    pin_memory: bool | None
    requires_grad: bool | None


# In the order of `Parameter::Kind` in csrc/dispatch/operator.h.
KINDS = ("Tensor", "Operand", "Mask", "Tensors", "Scalar", "int", "float", "bool", "Literal", "Ints", "Shape")
_KINDS_BY_NAME = {name: number for number, name in enumerate((*KINDS, "Device", "instance", "Any"))}
_CLASSES = {
    "DType": DType,
    "Layout": Layout,
    "MemoryFormat": MemoryFormat,
    "Generator": Generator,
    "str": str,
    "None": type(None),
}
_OPTIONS = {"dtype": "DType", "layout": "Layout", "device": "Device", "pin_memory": "bool", "requires_grad": "bool"}
_REQUIRED = object()
_HAS_VARARGS, _HAS_OPTIONS = 0x04, 0x08  # flags of a code object


class Parameter:
    """One parameter, with the attributes that the core reads."""

    def __init__(self, name: str, annotation: str, default: Any = _REQUIRED) -> None:
        self.name, self.annotation, self.default = name, annotation, default
        self.required = default is _REQUIRED
        self.optional = annotation.endswith(" | None")
        self.mutated = self.weak = False
        self.kind_name = annotation.removesuffix(" | None")
        self.detail: Any = _CLASSES.get(self.kind_name)
        if self.kind_name.startswith("Literal["):
            self.detail = tuple(choice.strip(" '\"") for choice in self.kind_name[8:-1].split(","))
            self.kind_name = "Literal"
        try:
            self.kind = _KINDS_BY_NAME["instance" if self.kind_name in _CLASSES else self.kind_name]
        except KeyError:
            raise TypeError(f"the parameter `{name}` is annotated `{annotation}`, which is no parameter kind") from None

    @property
    def holds_tensors(self) -> bool:
        return self.kind <= _KINDS_BY_NAME["Tensors"]

    def __str__(self) -> str:
        return f"{self.name}: {self.annotation}" + ("" if self.required else f" = {self.default!r}")


def _annotation(function: Callable[..., Any], name: str) -> str:
    if name not in function.__annotations__:
        raise TypeError(f"the parameter `{name}` of {function.__name__} needs an annotation")
    annotation = function.__annotations__[name]
    if isinstance(annotation, str):
        kind = annotation.removesuffix(" | None").partition("[")[0]
        if kind in _KINDS_BY_NAME or kind in _CLASSES:
            return annotation
    from rushlight.declare.spelling import spell  # the package's own declarations never need it

    return spell(annotation, function.__globals__)


class Signature:
    """A declaration's parameters. It reads the code object, since importing `inspect` would slow every start."""

    def __init__(self, function: Callable[..., Any]) -> None:
        code = function.__code__
        self.takes_varargs = bool(code.co_flags & _HAS_VARARGS)
        self.takes_options = bool(code.co_flags & _HAS_OPTIONS) and not self.takes_varargs
        self.positional_count = code.co_argcount
        self.parameters: list[Parameter] = []
        if self.takes_varargs:
            return
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        trailing = reversed(function.__defaults__ or ())
        defaults = dict(zip(reversed(names[: code.co_argcount]), trailing, strict=False))
        defaults |= function.__kwdefaults__ or {}
        for name in names:
            self.parameters.append(Parameter(name, _annotation(function, name), defaults.get(name, _REQUIRED)))
        if self.takes_options:
            self.parameters += [Parameter(name, f"{kind} | None", None) for name, kind in _OPTIONS.items()]

    @property
    def draws(self) -> bool:
        """Whether the operator draws random numbers."""
        return any(parameter.kind_name == "Generator" for parameter in self.parameters)

    def position(self, name: str) -> int:
        """Where the parameter of that name stands, or -1."""
        return next((i for i, parameter in enumerate(self.parameters) if parameter.name == name), -1)

    def __str__(self) -> str:
        parts = [str(parameter) for parameter in self.parameters]
        if len(parts) > self.positional_count:
            parts.insert(self.positional_count, "*")
        return f"({', '.join(parts)})"
