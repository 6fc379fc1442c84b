"""The formulas of deferred calls, lowered for one compute type and cut down to the branch that a call chooses."""

from __future__ import annotations

import dataclasses
import functools
import operator
from array import array
from collections.abc import Iterator, Mapping
from typing import Any

from rushlight import _core
from rushlight.declare import DType
from rushlight.declare.declaration import Declaration
from rushlight.formulas.cpp import Writer, helper_name, identifier
from rushlight.formulas.expressions import Branch, Category, Expression, Function, Raise, Statement, always_ends, walk
from rushlight.formulas.lowering import VARYING, Lowering, annotation_of
from rushlight.formulas.source import source_of

_FREE_MATHS = {"abs", "fma", "maximum", "minimum", "copysign", "isnan", "isinf", "signbit", "real", "imag", "conj"}
_FREE_MATHS |= {"floor", "ceil", "trunc", "rint", "sqrt", "shift_left", "shift_right"}
_RELATIONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
_RELATIONS |= {">": operator.gt, ">=": operator.ge}


def _reached(body: list[Statement]) -> Iterator[Statement | Expression]:
    for node in walk(body):
        yield node
        if isinstance(node, Expression) and node.operation == "helper":
            yield from _reached(node.value.body)


class Body:
    """C++ functions, in a namespace of their own, with what is known of their cost."""

    def __init__(self, name: str, category: Category, functions: Mapping[str, Function]) -> None:
        self.name, self.category, self.functions = name, category, functions
        nodes = [node for function in functions.values() for node in _reached(function.body)]
        calls = [node for node in nodes if isinstance(node, Expression)]
        self.raises = any(isinstance(node, Raise) for node in nodes)
        self.cost = sum(call.operation == "maths" and call.value not in _FREE_MATHS for call in calls)
        # A helper comes after those that it calls.
        self.helpers = {helper_name(c.value): c.value for c in reversed(calls) if c.operation == "helper"}

    def lines(self) -> Iterator[str]:
        writer = Writer(self.category)
        yield f"namespace {self.name} {{"
        for name, function in {**self.helpers, **self.functions}.items():
            yield from list(writer.function(function, name))[:-1]
        yield "}\n"


class Formula:
    """A pointwise operator or a reduction, for one compute dtype."""

    def __init__(self, declaration: Declaration, dtype: DType) -> None:
        self.dtype, self.wide = dtype, declaration.wide
        self.category: Category = "float" if dtype.is_floating_point else "bool" if dtype is _core.bool else "integer"
        self.parameters = [parameter.name for parameter in declaration.signature().parameters]
        self.result = _core.bool if declaration.result == "bool" else dtype
        self._name = f"{identifier(declaration.name)}_{dtype.name}"
        self._branches: dict[str, Body] = {}
        source = source_of(declaration.function, declaration.name)
        lowering = Lowering(source.package, self.category)
        if declaration.family == "pointwise":
            self.function = lowering.pointwise(source)
            varying = [parameter.arg for parameter in source.parameters if annotation_of(parameter) in VARYING]
            self.operands = [name for name in varying if self.function.parameters[name] == "number"]
        else:
            self.fold = Body(self._name, self.category, vars(lowering.reduction(source)))

    def branch(self, numbers: Mapping[str, Any]) -> Body:
        """What is left of a pointwise formula after the leading tests of its options, as in its eager loops."""
        statements, path = self.function.body, ""
        while isinstance(first := statements[0], Branch) and first.test.uniform:
            holds = self._value(first.test, numbers)
            if holds is None:
                break
            taken = first.then if holds else first.otherwise
            statements, path = taken if always_ends(taken) else taken + statements[1:], path + "ny"[bool(holds)]
        if path not in self._branches:
            element = dataclasses.replace(self.function, body=statements)
            self._branches[path] = Body(f"{self._name}_{path}".rstrip("_"), self.category, {"element": element})
        return self._branches[path]

    def _value(self, test: Expression, numbers: Mapping[str, Any]) -> Any:
        """The value of a part of a test, or None if it takes arithmetic, which is left to the kernel."""
        if test.operation in ("constant", "variable"):
            value = test.value if test.operation == "constant" else numbers[test.value]
            return array("f", [value])[0] if self.dtype is _core.float32 else value
        values = [self._value(operand, numbers) for operand in test.operands]
        if None in values or test.kind != "truth":
            return None
        match test.operation:
            case "compare":
                return _RELATIONS[test.value](*values)
            case "logic":
                return all(values) if test.value == "and" else any(values)
            case "unary" | "convert":
                return bool(values[0]) == (test.operation == "convert")
        return None


formula_of = functools.cache(Formula)
