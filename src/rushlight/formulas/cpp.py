"""Writes the typed form as C++, in terms of a compute type `T`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator

from rushlight.formulas.expressions import (
    Assign,
    Branch,
    Category,
    Expression,
    Function,
    Kind,
    Raise,
    Return,
    Statement,
    walk,
)

TYPES: dict[Kind, str] = {"number": "T", "truth": "bool", "choice": "int64_t"}
_RESERVED = {"T", "auto", "bool", "case", "char", "const", "default", "double", "float", "int", "long", "new", "short"}
_RESERVED |= {"signed", "this", "union", "i", "out", "length", "operands", "parameters", "items", "parameter"}

# See Note [Usual arguments] in maths.h.
_USUAL_TESTS = {
    "float": {**dict.fromkeys(("sin", "cos", "tan"), "is_usual_angle"), "fmod": "is_usual_division"},
    "integer": dict.fromkeys(("divide", "fmod"), "is_usual_division"),
}


def identifier(name: str) -> str:
    name = name.replace(".", "_").lstrip("_")
    return f"{name}_" if name in _RESERVED else name


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (line if line.startswith("#") or not line else f"  {line}" for line in lines)


def _literal(value: float) -> str:
    if math.isnan(value) or math.isinf(value):
        return "NAN" if math.isnan(value) else "HUGE_VAL" if value > 0 else "-HUGE_VAL"
    return repr(value)


def helper_name(function: Function) -> str:
    kinds = "".join(kind[0] for kind in function.parameters.values())
    return f"{identifier(function.name)}_of_{kinds}"


def usual_tests(body: list[Statement], category: Category, known: dict[str, str]) -> Iterator[str]:
    """The tests for usual arguments of the calls that take only `known` variables, whose C++ it gives."""
    for call in walk(body):
        if not isinstance(call, Expression) or call.operation not in ("maths", "helper"):
            continue
        given = [known.get(operand.value, "") if operand.operation == "variable" else "" for operand in call.operands]
        if call.operation == "helper":
            yield from usual_tests(call.value.body, category, dict(zip(call.value.parameters, given, strict=False)))
        elif all(given) and (test := _USUAL_TESTS.get(category, {}).get(call.value)):
            yield f"maths::{test}({', '.join(given)})"


class Writer:
    """C++ for one category of dtype."""

    def __init__(self, category: Category) -> None:
        self.category = category

    def operand(self, expression: Expression) -> str:
        text = self.expression(expression)
        needs_brackets = expression.operation in ("binary", "compare", "logic", "select", "unary")
        return f"({text})" if needs_brackets else text

    def expression(self, expression: Expression) -> str:
        value, operands = expression.value, expression.operands
        match expression.operation:
            case "constant" if expression.kind != "number":
                return str(value).lower()
            case "constant":
                return (
                    f"T({_literal(value.real)}, {_literal(value.imag)})"
                    if isinstance(value, complex)
                    else f"T({_literal(value)})"
                )
            case "variable":
                return identifier(value)
            case "limit":
                return f"{value}<T>()"
            case "convert":
                return (
                    f"T({self.expression(operands[0])})"
                    if expression.kind == "number"
                    else f"({self.operand(operands[0])} != T(0))"
                )
            case "unary":
                return ("!" if value == "~" and self.category == "bool" else value) + self.operand(operands[0])
            case "binary":
                return self.binary(expression)
            case "compare":
                parts = [self.operand(operand) for operand in operands]
                if self.category == "complex" and value[0] in "<>":
                    parts = [f"{part}.real()" for part in parts]
                return f" {value} ".join(parts)
            case "logic":
                return (" && " if value == "and" else " || ").join(map(self.operand, operands))
            case "select":
                return "{} ? {} : {}".format(*map(self.operand, operands))
            case "helper":
                return f"{helper_name(value)}<T>({', '.join(map(self.expression, operands))})"
        call = f"maths::{value}({', '.join(map(self.expression, operands))})"
        return f"T({call})" if expression.kind == "number" and self.category != "float" else call

    def binary(self, expression: Expression) -> str:
        left, right = map(self.operand, expression.operands)
        if self.category == "bool":
            return f"bool(int({left}) {expression.value} int({right}))"
        if self.category == "complex" and expression.value in "*/":
            # A real factor scales both parts, where a complex one would turn an infinity into NaN.
            is_real = [o.operation == "constant" and not isinstance(o.value, complex) for o in expression.operands]
            if is_real[1]:
                right += ".real()"
            elif is_real[0] and expression.value == "*":
                left += ".real()"
            elif expression.value == "/":
                return f"maths::divide({left}, {right})"
        return f"{left} {expression.value} {right}"

    def block(self, body: list[Statement], undeclared: dict[str, Kind]) -> Iterator[str]:
        for statement in body:
            match statement:
                case Assign(name, value):
                    declared = f"{TYPES[undeclared.pop(name)]} " if name in undeclared else ""
                    yield f"{declared}{identifier(name)} = {self.expression(value)};"
                case Return(value):
                    yield f"return {self.expression(value)};"
                case Raise(exception, message):
                    yield f"fail<ErrorKind::{exception.removesuffix('Error')}>({json.dumps(message)});"
                case Branch(test, then, otherwise):
                    for name in [name for name in undeclared if _assigns(statement, name)]:
                        yield f"{TYPES[undeclared.pop(name)]} {identifier(name)}{{}};"
                    yield f"if ({self.expression(test)}) {{"
                    yield from indented(self.block(then, undeclared))
                    if otherwise:
                        yield "} else {"
                        yield from indented(self.block(otherwise, undeclared))
                    yield "}"

    def function(self, function: Function, name: str, body: list[Statement] | None = None) -> Iterator[str]:
        parameters = ", ".join(f"{TYPES[kind]} {identifier(name)}" for name, kind in function.parameters.items())
        yield "template <class T>"
        yield f"RL_INLINE {TYPES[function.result]} {name}({parameters}) {{"
        yield from indented(self.block(function.body if body is None else body, dict(function.variables)))
        yield "}"
        yield ""


def _assigns(statement: Statement, name: str) -> bool:
    if isinstance(statement, Branch):
        return any(_assigns(inner, name) for inner in statement.then + statement.otherwise)
    return isinstance(statement, Assign) and statement.name == name
