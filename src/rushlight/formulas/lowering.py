"""Reads a formula's syntax tree into the typed form. Syntax that is not understood fails the build."""

from __future__ import annotations

import ast
from typing import Any, get_args

from rushlight.formulas.expressions import (
    Assign,
    Branch,
    Category,
    Expression,
    Fold,
    Function,
    Kind,
    Raise,
    Return,
    Statement,
    always_ends,
)
from rushlight.formulas.source import MATHS, Declaration, FormulaError, Module, Package

VARYING = ("Tensor", "Operand", "Mask")
_BINARY = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
_BINARY |= {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_COMPARE = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


def annotation_of(parameter: ast.arg) -> str:
    return ast.unparse(parameter.annotation) if parameter.annotation else "Any"


def categories_of(declaration: Declaration) -> list[str]:
    """The categories of dtype that a formula is compiled for."""
    every = get_args(Category)
    possible = "float complex" if declaration.option("promote", "common") == "float" else " ".join(every)
    names = declaration.option("dtypes", possible).split()
    if not set(names) <= set(every):
        raise FormulaError(declaration.module, declaration.function, f"`dtypes` may name only {list(every)}")
    return [name for name in names if name not in declaration.option("refuses", {})]


def _make(operation: str, kind: Kind, value: Any, *operands: Expression) -> Expression:
    return Expression(operation, kind, value, operands, all(operand.uniform for operand in operands))


def _constant(value: Any) -> Expression:
    return Expression("constant", "truth" if isinstance(value, bool) else "number", value)


def _as(kind: Kind, expression: Expression) -> Expression:
    if expression.kind == kind:
        return expression
    if expression.operation == "constant":
        return _constant(bool(expression.value) if kind == "truth" else int(expression.value))
    return _make("convert", kind, None, expression)


class Lowering:
    """Lowers the formulas of one generated file for one category, and collects the helpers that they call."""

    def __init__(self, package: Package, category: Category) -> None:
        self.package, self.category = package, category
        self.helpers: dict[tuple[str, str, tuple[Kind, ...]], Function] = {}

    def pointwise(self, declaration: Declaration) -> Function:
        scope = _Scope(self, declaration.module, Function(declaration.name, {}))
        for parameter in declaration.parameters:
            scope.add_parameter(parameter)
        return scope.finish(declaration.function, "truth" if declaration.option("result", "") == "bool" else "number")

    def reduction(self, declaration: Declaration) -> Fold:
        module, function = declaration.module, declaration.function
        calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
        folds = [call for call in calls if module.dotted(call.func) == f"{MATHS}.fold"]
        if len(folds) != 1 or len(folds[0].args) != 3 or not isinstance(combine := folds[0].args[2], ast.Lambda):
            raise FormulaError(module, function, "a reduction needs one `fold(element, start, lambda total, x: ...)`")

        def lower(name: str, node: ast.expr, parameters: dict[str, Kind], result: Kind | None) -> Function:
            return _Scope(self, module, Function(name, parameters)).finish(node, result)

        element = lower("element", folds[0].args[0], {function.args.args[0].arg: "number"}, None)
        total = element.result
        finish = _Scope(self, module, Function("finish", {"folded": total, "count": "number"}))
        return Fold(
            element,
            lower("start", folds[0].args[1], {}, total),
            lower("combine", combine.body, {argument.arg: total for argument in combine.args.args}, total),
            finish.finish(function, "truth" if declaration.option("result", "") == "bool" else "number"),
        )

    def helper(self, module: Module, definition: ast.FunctionDef, kinds: tuple[Kind, ...]) -> Function:
        key = (module.name, definition.name, kinds)
        if key not in self.helpers:
            names = [argument.arg for argument in definition.args.args]
            if len(names) != len(kinds):
                raise FormulaError(module, definition, f"a call gives {len(kinds)} arguments, not {len(names)}")
            function = Function(definition.name, dict(zip(names, kinds, strict=True)))
            self.helpers[key] = _Scope(self, module, function).finish(definition, None)
        return self.helpers[key]


class _Scope:
    """Lowers one function."""

    def __init__(self, lowering: Lowering, module: Module, function: Function) -> None:
        self.lowering, self.module, self.function = lowering, module, function
        self.uniform: set[str] = set()
        self.choices: dict[str, list[str]] = {}
        self.returned: set[Kind] = set()
        self.wanted: Kind | None = None

    def add_parameter(self, parameter: ast.arg) -> None:
        annotation, name = annotation_of(parameter), parameter.arg
        kind: Kind = "truth" if annotation.removesuffix(" | None") in ("Mask", "bool") else "number"
        if annotation.startswith("Literal[") or annotation == "None":
            kind = "choice"
            constants = [node.value for node in ast.walk(parameter) if isinstance(node, ast.Constant)]
            self.choices[name] = [value for value in constants if isinstance(value, str)]
        self.function.parameters[name] = kind
        if annotation not in VARYING:
            self.uniform.add(name)
        if annotation.endswith("| None"):
            if annotation.removesuffix(" | None") in VARYING:
                raise self.error(parameter, "a formula's tensors cannot be optional")
            self.function.parameters[f"{name}_is_none"] = "truth"
            self.uniform.add(f"{name}_is_none")

    def finish(self, source: ast.FunctionDef | ast.expr, wanted: Kind | None) -> Function:
        self.wanted = wanted
        statements: list[ast.stmt] = source.body if isinstance(source, ast.FunctionDef) else [ast.Return(source)]
        self.function.body = self.block(statements)
        if not always_ends(self.function.body):
            raise self.error(source, "a path through this formula returns nothing")
        if len(self.returned) > 1:
            return self.finish(source, "number")
        self.function.result = wanted or next(iter(self.returned), "number")
        return self.function

    def error(self, node: ast.AST, message: str) -> FormulaError:
        return FormulaError(self.module, node, f"{message} (for {self.lowering.category} dtypes)")

    def block(self, statements: list[ast.stmt]) -> list[Statement]:
        body: list[Statement] = []
        for statement in statements:
            if not always_ends(body):
                body += self.statement(statement)
        return body

    def statement(self, node: ast.stmt) -> list[Statement]:
        match node:
            case ast.Expr(value=ast.Constant(value=str())):
                return []
            case ast.Return(value=ast.expr() as value):
                result = self.expression(value)
                if self.wanted:
                    self.returned = {self.wanted}
                self.returned.add(self.wanted or result.kind)
                return [Return(_as(self.wanted or result.kind, result))]
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                return [self.assign(name, self.expression(value))]
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
                targets = [ast.unparse(name) for name in names]
                if any(isinstance(n, ast.Name) and n.id in targets for value in values for n in ast.walk(value)):
                    raise self.error(node, "an assignment to several names cannot read them")
                return [self.assign(name, self.expression(value)) for name, value in zip(targets, values, strict=True)]
            case ast.AugAssign(target=ast.Name(id=name) as target):
                return [self.assign(name, self.expression(ast.BinOp(target, node.op, node.value)))]
            case ast.If():
                test = _as("truth", self.expression(node.test))
                if test.operation == "constant":
                    return self.block(node.body if test.value else node.orelse)
                return [Branch(test, self.block(node.body), self.block(node.orelse))]
            case ast.For(target=ast.Name(id=name), orelse=[]):
                unrolled: list[Statement] = []
                for value in self.lowering.package.evaluate(self.module, node.iter):
                    unrolled += [self.assign(name, _constant(value)), *self.block(node.body)]
                return unrolled
            case ast.Raise(exc=ast.Call(func=ast.Name(id=exception), args=[message])):
                self.function.raises = True
                return [Raise(exception, self.lowering.package.evaluate(self.module, message))]
        raise self.error(node, f"a formula cannot contain `{ast.unparse(node)}`")

    def assign(self, name: str, value: Expression) -> Assign:
        kind = self.function.parameters.get(name) or self.function.variables.setdefault(name, value.kind)
        if kind == "truth" and value.kind != kind:
            raise FormulaError(self.module, self.module.tree, f"`{name}` cannot be both a truth value and a number")
        self.uniform.discard(name)
        return Assign(name, _as(kind, value))

    def variable(self, name: str) -> Expression | None:
        kind = self.function.parameters.get(name) or self.function.variables.get(name)
        return Expression("variable", kind, name, (), name in self.uniform) if kind else None

    def number(self, node: ast.expr) -> Expression:
        return _as("number", self.expression(node))

    def expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name() | ast.Attribute() | ast.Constant():
                return self.variable(ast.unparse(node)) or self.constant(node)
            case ast.UnaryOp(op=ast.Not()):
                inner = _as("truth", self.expression(node.operand))
                return (
                    _constant(not inner.value) if inner.operation == "constant" else _make("unary", "truth", "!", inner)
                )
            case ast.UnaryOp(op=ast.USub() | ast.Invert()):
                inner, symbol = self.number(node.operand), "-" if isinstance(node.op, ast.USub) else "~"
                if inner.operation == "constant" and symbol == "-":
                    return _constant(-inner.value)
                return _make("unary", "number", symbol, inner)
            case ast.BinOp() if type(node.op) in _BINARY:
                return self.binary(_BINARY[type(node.op)], self.expression(node.left), self.expression(node.right))
            case ast.BoolOp():
                return self.logic(node)
            case ast.Compare():
                pairs = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
                tests = [self.compare(*pair) for pair in pairs]
                return tests[0] if len(tests) == 1 else _make("logic", "truth", "and", *tests)
            case ast.IfExp():
                test = _as("truth", self.expression(node.test))
                if test.operation == "constant":
                    return self.expression(node.body if test.value else node.orelse)
                then, otherwise = self.expression(node.body), self.expression(node.orelse)
                kind = then.kind if then.kind == otherwise.kind else "number"
                return _make("select", kind, None, test, _as(kind, then), _as(kind, otherwise))
            case ast.Call(keywords=[]):
                return self.call(node)
        raise self.error(node, f"a formula cannot contain `{ast.unparse(node)}`")

    def constant(self, node: ast.expr) -> Expression:
        value = self.lowering.package.evaluate(self.module, node)
        exact = self.lowering.category in ("bool", "integer")
        allowed = {"float": (int, float), "complex": (int, float, complex)}.get(self.lowering.category, (int,))
        if exact and isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, allowed):
            raise self.error(node, f"{value!r} is not a number of the compute type")
        return _constant(value)

    def binary(self, symbol: str, left: Expression, right: Expression) -> Expression:
        if symbol in "&|^" and left.kind == right.kind == "truth":
            return _make("binary", "truth", symbol, left, right)
        left, right = _as("number", left), _as("number", right)
        if symbol == "%" or (symbol == "/" and self.lowering.category in ("bool", "integer")):
            return _make("maths", "number", "fmod" if symbol == "%" else "divide", left, right)
        return _make("binary", "number", symbol, left, right)

    def logic(self, node: ast.BoolOp) -> Expression:
        decisive, tests = isinstance(node.op, ast.Or), []
        for value in node.values:
            test = _as("truth", self.expression(value))
            if test.operation != "constant":
                tests.append(test)
            elif test.value == decisive:
                return test
        if len(tests) < 2:
            return tests[0] if tests else _constant(not decisive)
        return _make("logic", "truth", "or" if decisive else "and", *tests)

    def compare(self, left: ast.expr, relation: ast.cmpop, right: ast.expr) -> Expression:
        name = ast.unparse(left)
        if isinstance(relation, ast.Is | ast.IsNot) and ast.unparse(right) == "None":
            if absent := self.variable(f"{name}_is_none"):
                return absent if isinstance(relation, ast.Is) else _make("unary", "truth", "!", absent)
        elif name in self.choices and isinstance(right, ast.Constant) and right.value in self.choices[name]:
            position = Expression("constant", "choice", self.choices[name].index(str(right.value)))
            return _make("compare", "truth", _COMPARE[type(relation)], self.expression(left), position)
        elif name not in self.choices and type(relation) in _COMPARE:
            return _make("compare", "truth", _COMPARE[type(relation)], self.number(left), self.number(right))
        raise self.error(left, f"cannot compare `{name}` with `{ast.unparse(right)}` in that way")

    def call(self, node: ast.Call) -> Expression:
        if self.module.dotted(node.func) == "abs":
            return _make("maths", "number", "abs", *map(self.number, node.args))
        owner, name = self.lowering.package.locate(self.module, node.func)
        definition = owner.functions.get(name) if owner else None
        if owner and definition and owner.name == MATHS:
            if name.startswith("is_"):
                return _constant(name == f"is_{self.lowering.category}")
            if name == "element":
                return self.expression(*node.args)
            if name in ("lowest", "highest"):
                return Expression("limit", "number", name)
            if name in ("fold", "count") and (found := self.variable("folded" if name == "fold" else name)):
                return found
            kind: Kind = "truth" if definition.returns and ast.unparse(definition.returns) == "bool" else "number"
            return _make("maths", kind, name, *map(self.number, node.args))
        if not (owner and definition and "formula" in map(ast.unparse, definition.decorator_list)):
            raise self.error(node, f"`{ast.unparse(node.func)}` is neither in `declare.maths` nor marked `@formula`")
        operands = [self.expression(argument) for argument in node.args]
        helper = self.lowering.helper(owner, definition, tuple(operand.kind for operand in operands))
        self.function.raises |= helper.raises
        return _make("helper", helper.result, helper, *operands)
