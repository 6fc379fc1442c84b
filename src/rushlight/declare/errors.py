"""The words of the errors that the boundary raises."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare.declaration import Declaration
from rushlight.declare.extending import supply


class IndexRangeError(IndexError, RuntimeError):
    """An index that does not fit. PyTorch raises one base or the other, by operator and memory layout."""


class LinAlgError(RuntimeError):
    """A matrix lacks what a factorisation needs of it: it is singular, say, or not positive-definite."""


_NAMED_TYPES: tuple[type, ...] = (RuntimeError, IndexError, ValueError, TypeError, NotImplementedError, OverflowError)
_NAMED_TYPES += (IndexRangeError, LinAlgError)
_EXPECTED = {
    "Tensor": "a tensor",
    "Mask": "a bool tensor",
    "Operand": "a tensor or a number",
    "Tensors": "a list or tuple of tensors",
    "Scalar": "a number",
    "Ints": "an int or a sequence of ints",
    "Shape": "a sequence of ints",
    "Literal": "a string",
}


@supply
def name_error(error: BaseException, function: Any) -> None:
    """Starts a message with the operator's name. The outermost call, the one that the user wrote, has the last word."""
    if type(error) in _NAMED_TYPES and len(error.args) == 1 and isinstance(error.args[0], str):
        inner, found, rest = error.args[0].partition("(): ")
        error.args = (f"{function.__name__}(): {rest if found and inner.isidentifier() else error.args[0]}",)


def _type_name(value: Any) -> str:
    if isinstance(value, list | tuple) and value:
        return f"{type(value).__name__} of {', '.join(dict.fromkeys(type(item).__name__ for item in value))}"
    return type(value).__name__


def _explain(declaration: Declaration, reason: str, name: str | None, value: Any) -> str:
    signature = declaration.signature()
    if reason == "too many":
        return f"it takes at most {signature.positional_count} positional arguments"
    if reason == "type":
        position = signature.position(name or "")
        kind = signature.parameters[position].kind_name if position >= 0 else "Tensor"
        return f"the argument '{name}' must be {_EXPECTED.get(kind, kind)}, not {_type_name(value)}"
    return {
        "missing": f"the required argument '{name}' is missing",
        "twice": f"it got several values for the argument '{name}'",
        "unknown": f"it got an unexpected keyword argument '{name}'",
    }.get(reason, "an argument changed during the call")


@supply
def describe_mismatch(
    failures: tuple[tuple[Declaration, str, str | None, Any], ...],
    values: tuple[Any, ...],
    keywords: tuple[str, ...] | None,
) -> str:
    """Says why the arguments fit none of a function's signatures."""
    for declaration, reason, name, value in failures:
        if reason == "type" and isinstance(value, _core.Tensor) and value.numel() == 1 and _core.is_batched(value):
            signature = declaration.signature()
            if signature.parameters[signature.position(name or "")].kind_name in ("Scalar", "int", "float"):
                value.item()  # says why it is no number
    if len(failures) == 1:
        return _explain(*failures[0])
    labels = [""] * (len(values) - len(keywords or ())) + [f"{keyword}=" for keyword in keywords or ()]
    given = ", ".join(label + _type_name(value) for label, value in zip(labels, values, strict=True))
    options = "".join(f"\n * {failure[0].signature()}\n     {_explain(*failure)}" for failure in failures)
    return f"the arguments ({given}) fit none of its signatures:{options}"
