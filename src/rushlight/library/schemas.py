"""PyTorch's schema strings, such as `scale(Tensor(a!) x, float by=2.) -> ()`: reading them, and writing them."""

from __future__ import annotations

import ast
import inspect
import re
import typing
from collections.abc import Callable, Iterable
from typing import Any

import rushlight
from rushlight.declare.parameters import Parameter, Signature
from rushlight.declare.spelling import resolve, spell

# A schema's types, and the kinds of parameter that stand for them.
_KINDS = {
    "Tensor": "Tensor",
    "Tensor[]": "Tensors",
    "SymInt": "int",
    "SymInt[]": "Ints",
    "float": "float",
    "bool": "bool",
    "str": "str",
    "Scalar": "Scalar",
    "ScalarType": "DType",
    "Device": "Device",
    "Layout": "Layout",
    "MemoryFormat": "MemoryFormat",
    "Generator": "Generator",
}
_TYPES = {kind: name for name, kind in _KINDS.items()}
_SYNONYMS = {"int": "SymInt", "SymFloat": "float", "SymBool": "bool"}

_SCHEMA = re.compile(r"\s*(?:(\w+)::)?(\w+(?:\.\w+)?)?\s*\((.*)\)\s*->\s*(.*?)\s*", re.DOTALL)
_ITEM = re.compile(
    r"(?P<base>\w+)(?P<alias>\([^)]*\)|!)?(?P<holes>\?(?=\[))?(?P<list>\[(?P<length>\d*)\])?(?P<late_alias>\([^)]*\))?"
    r"(?P<optional>\?)?(?:\s+(?P<name>\w+))?\s*(?:=\s*(?P<default>.+))?",
    re.DOTALL,
)
_BETWEEN_COMMAS = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^]]*]|\([^)]*\)|[^,])+""")


def _items(text: str) -> list[str]:
    return [item.strip() for item in _BETWEEN_COMMAS.findall(text) if item.strip()]


class Item:
    """One argument or result of a schema."""

    def __init__(self, text: str) -> None:
        match = _ITEM.fullmatch(text)
        base = match and _SYNONYMS.get(match["base"], match["base"])
        if not match or base not in _KINDS:
            raise RuntimeError(f"cannot read `{text}` in a schema; the types are int, {', '.join(_KINDS)}")
        self.name, self.is_list, self.is_optional = match["name"], bool(match["list"]), bool(match["optional"])
        self.holds_tensors = base == "Tensor"
        self.alias = match["alias"] or match["late_alias"] or ""
        self.kind = _KINDS.get(base + (match["holes"] or "") + "[]" * self.is_list, "Any")
        self._length, self._default = int(match["length"] or 0), match["default"]

    def parameter(self) -> Parameter:
        annotation = self.kind + " | None" * self.is_optional
        if self._default is None:
            return Parameter(self.name, annotation)
        return Parameter(self.name, annotation, self._read_default())

    def _read_default(self) -> Any:
        try:
            value = ast.literal_eval(self._default)
        except (ValueError, SyntaxError):
            value = float(self._default) if self._default in ("inf", "-inf") else getattr(rushlight, self._default, ...)
        if value is ... or (self.holds_tensors and value not in (None, [])):
            raise RuntimeError(f"cannot read `{self._default}` as the default of `{self.name}`")
        if isinstance(value, list):
            return tuple(value)
        if value is not None and self.is_list:
            return (value,) * self._length
        convert = {"float": float, "Device": rushlight.device}.get(self.kind)
        return convert(value) if convert and value is not None else value

    def for_kernel(self, value: Any) -> Any:
        """A kernel gets lists, in which one number has been repeated if the schema fixes their length."""
        if not self.is_list or value is None:
            return value
        if not isinstance(value, list | tuple):
            raise RuntimeError(f"the argument '{self.name}' must be a list, not {type(value).__name__}")
        return list(value) * (self._length if self._length and len(value) == 1 else 1)


class Schema(Signature):
    """A signature that is read from a schema string."""

    takes_varargs = takes_options = False

    def __init__(self, text: str) -> None:
        if not (match := _SCHEMA.fullmatch(text)):
            raise RuntimeError(f"expected a schema such as `name(Tensor x, int n=1) -> Tensor`, got `{text}`")
        self.namespace, self.name = match[1], match[2]
        arguments, results = _items(match[3]), match[4]
        self.positional_count = arguments.index("*") if "*" in arguments else len(arguments)
        self.arguments = [Item(argument) for argument in arguments if argument != "*"]
        self.results = [Item(result) for result in _items(results[1:-1] if results.startswith("(") else results)]
        names = {argument.name for argument in self.arguments} - {None}
        if len(names) < len(self.arguments):
            raise RuntimeError(f"each argument in a schema needs a name of its own, got `{text}`")
        self.parameters = [argument.parameter() for argument in self.arguments]
        self.mutated = [argument.name for argument in self.arguments if "!" in argument.alias]
        if any("!" in argument.alias and argument.kind == "Any" for argument in self.arguments):
            raise NotImplementedError("an operator cannot write to a list of optional tensors")


def _type_of(kind: str) -> str | None:
    """The schema's type for an annotation as `spell` gives it."""
    if kind.endswith(" | None"):
        inner = _type_of(kind.removesuffix(" | None"))
        return inner and f"{inner}?"
    if kind.startswith("Sequence["):
        inner = _type_of(kind[9:-1])
        return f"{inner}[]" if inner in ("Tensor?", "float", "bool", "Scalar") else None
    return _TYPES.get(kind)


def _write_default(value: Any) -> str:
    if isinstance(value, rushlight.dtype | rushlight.layout | rushlight.memory_format):
        return value.name
    if isinstance(value, str | rushlight.device):
        return '"' + repr(str(value))[1:-1].replace('"', r"\x22") + '"'
    if value is None or isinstance(value, int | float):
        return str(value)
    raise ValueError(f"a default must be a number, a string, a dtype, a device or None, got {value!r}")


def _write_results(annotation: Any, scope: dict[str, Any]) -> str:
    annotation = resolve(annotation, scope)
    several = typing.get_origin(annotation) is tuple and ... not in typing.get_args(annotation)
    kinds = [spell(part, scope) for part in (typing.get_args(annotation) if several else (annotation,))]
    if kinds == ["None"]:
        return "()"
    if not set(kinds) <= {"Tensor", "Tensors", "int", "float", "bool", "Scalar"}:
        raise ValueError(f"an operator returns tensors, lists of them, numbers or None, not {annotation}")
    text = ", ".join(_TYPES[kind] for kind in kinds)
    return f"({text})" if several else text


def infer_schema(
    prototype_function: Callable[..., Any], /, *, mutates_args: Iterable[str] | str, op_name: str | None = None
) -> str:
    """The schema that a function's annotations amount to. With `mutates_args="unknown"`, every tensor is written to."""
    signature = inspect.signature(prototype_function)
    scope = getattr(inspect.unwrap(prototype_function), "__globals__", {})
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueError(f"mutates_args must be a collection of names or 'unknown', got {mutates_args!r}")
    mutated = set() if mutates_args == "unknown" else set(mutates_args)
    if strangers := mutated - set(signature.parameters):
        raise ValueError(f"mutates_args names {sorted(strangers)}, which are not among the parameters {signature}")
    parts: list[str] = []
    for position, (name, parameter) in enumerate(signature.parameters.items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError(f"an operator's parameters are named ones, unlike `{parameter}`")
        if not (kind := _type_of(spell(parameter.annotation, scope))):
            raise ValueError(
                f"`{parameter}` must be annotated as a Tensor, int, float or bool (or a sequence of them), "
                "or as a str, dtype or device; any of these may be optional"
            )
        if name in mutated and not kind.startswith("Tensor"):
            raise ValueError(f"mutates_args names `{name}`, which is not a tensor")
        if name in mutated or mutates_args == "unknown":
            kind = kind.replace("Tensor", f"Tensor(a{position}!)")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        default = "" if parameter.default is parameter.empty else f"={_write_default(parameter.default)}"
        parts.append(f"{kind} {name}{default}")
    if signature.return_annotation is signature.empty:
        raise ValueError(f"the function needs a return annotation, got the signature {signature}")
    return f"{op_name or ''}({', '.join(parts)}) -> {_write_results(signature.return_annotation, scope)}"
