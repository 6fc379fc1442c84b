"""Type stubs for the core and for the namespaces that declarations fill, so that editors see real signatures."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from rushlight.formulas.source import Declaration, Package

_HEADER = """\
# Generated from the declarations. Edit those, not this file.
# mypy: ignore-errors
import builtins
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias, Unpack, overload

from rushlight.declare.parameters import Device, DType, Generator, Layout, MemoryFormat, Options
from rushlight.declare.size import Size
"""
_KNOWN = {"Tensor", "UntypedStorage", "Size", "Device", "DType", "Generator", "Layout", "MemoryFormat", "Options"}
_KNOWN |= {"Callable", "Iterable", "Iterator", "Sequence", "Any", "Literal", "Self", "Unpack"}
_BUILTINS = {"bool", "int", "float", "complex", "str", "tuple", "list", "dict", "slice", "type", "object", "bytes"}
_RETURNED = {"Tensors": "Sequence[Tensor]", "Ints": "Sequence[builtins.int]", "Mask": "Tensor"}
# A caller may pass more than the body receives.
_ACCEPTED = _RETURNED | {
    "Operand": "Tensor | builtins.complex",
    "Scalar": "Tensor | builtins.complex",
    "Ints": "builtins.int | Sequence[builtins.int]",
    "Shape": "builtins.int | Sequence[builtins.int]",
    "Device": "Device | builtins.str | builtins.int",
}
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_COMPARISONS = "eq ne lt le gt ge"


def _annotation(node: ast.expr | None, table: dict[str, str]) -> ast.expr:
    """The annotation in names that the stub has. Members may shadow builtins, so those are written in full."""

    class Rename(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            fallback = f"builtins.{name.id}" if name.id in _BUILTINS else name.id if name.id in _KNOWN else "Any"
            return ast.Name(table.get(name.id, fallback))

        def visit_Attribute(self, attribute: ast.Attribute) -> ast.expr:
            return ast.Name("Any")

        def visit_Subscript(self, subscript: ast.Subscript) -> ast.AST:
            if ast.unparse(subscript.value) == "Literal":
                return ast.Name("builtins.str")
            return (
                ast.Name("Any") if ast.unparse(self.visit(subscript.value)) == "Any" else self.generic_visit(subscript)
            )

    return Rename().visit(copy.deepcopy(node)) if node else ast.Name("Any")


def _stub(function: ast.FunctionDef, name: str, is_method: bool) -> ast.FunctionDef:
    """The function with only its signature and docstring."""
    stub = copy.copy(function)
    stub.name, stub.args, stub.returns = name, copy.deepcopy(function.args), _annotation(function.returns, _RETURNED)
    stub.body = [ast.Expr(ast.Constant(ast.get_docstring(function) or ...))]
    stub.decorator_list = [
        d for d in function.decorator_list if ast.unparse(d) in ("property", "staticmethod", "classmethod")
    ]
    arguments = stub.args
    for argument in filter(None, [*arguments.args, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg]):
        argument.annotation = _annotation(argument.annotation, _ACCEPTED)
    arguments.defaults = [d if isinstance(d, ast.Constant) else ast.Constant(...) for d in arguments.defaults]
    arguments.kw_defaults = [
        d and (d if isinstance(d, ast.Constant) else ast.Constant(...)) for d in arguments.kw_defaults
    ]
    if is_method and arguments.args and "staticmethod" not in map(ast.unparse, stub.decorator_list):
        arguments.args[0] = ast.arg("self")
    return stub


def _results_name(declaration: Declaration) -> str:
    return f"_{declaration.name.replace('.', '_')}_results"


def _overloads(declaration: Declaration, place: str, name: str, form: int) -> Iterator[ast.FunctionDef]:
    forms, stub = declaration.package.forms, _stub(declaration.function, name, place == "method")
    declared = declaration.function.args
    if declaration.option("returns", ()):
        stub.returns = ast.Name(_results_name(declaration))
    if form == forms["WITH_OUT"]:
        stub.args.kwonlyargs.append(ast.arg("out", ast.Name("Tensor | Sequence[Tensor] | None")))
        stub.args.kw_defaults.append(ast.Constant(None))
    elif form == forms["WITH_IN_PLACE_FLAG"]:
        stub.args.args.append(ast.arg("inplace", ast.Name("builtins.bool")))
        stub.args.defaults.append(ast.Constant(False))
    yield stub
    if declared.args and ast.unparse(declared.args[-1].annotation or ast.Name("")).startswith("Shape"):
        spread = copy.deepcopy(stub)
        spread.args.vararg = ast.arg(spread.args.args.pop().arg, ast.Name("builtins.int"))
        spread.args.defaults = []
        yield spread


def _text(stubs: list[ast.FunctionDef]) -> Iterator[str]:
    for stub in stubs:
        yield ("@overload\n" if len(stubs) > 1 else "") + ast.unparse(stub)


def _extensions(package: Package) -> dict[str, list[str]]:
    """The members that `@extend` classes add, by the name of the core's class."""
    members: dict[str, list[str]] = defaultdict(list)
    for module in [m for folder in ("declare", "tensors", "autograd", "sparse") for m in package.modules_in(folder)]:
        for node in (node for node in module.tree.body if isinstance(node, ast.ClassDef)):
            calls = [d for d in node.decorator_list if isinstance(d, ast.Call) and ast.unparse(d.func) == "extend"]
            for target in (ast.unparse(call.args[0]).removeprefix("_core.") for call in calls):
                for member in node.body:
                    match member:
                        case ast.FunctionDef(name=name) if name != "__getattr__":
                            members[target].append(ast.unparse(_stub(member, name, True)))
                        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=ast.Name(id=maker))):
                            # A method made by a factory has the signature of the function inside the factory.
                            inner = [n for n in module.functions[maker].body if isinstance(n, ast.FunctionDef)]
                            members[target].append(ast.unparse(_stub(inner[0], name, True)))
    if sparse := package.module("rushlight.sparse.methods"):  # which Tensor loads on first use
        layouts = package.module("rushlight.tensors.layouts")
        assert layouts
        for name in package.evaluate(layouts, layouts.constants["SPARSE_METHODS"]).split():
            known = sparse.functions.get(name)
            fallback = f"def {name}(self, *args: Any, **kwargs: Any) -> Any: ..."
            members["Tensor"].append(ast.unparse(_stub(known, name, True)) if known else fallback)
    return members


def _operator_methods() -> Iterator[str]:
    binary = [prefix + name for name in _ARITHMETIC.split() for prefix in ("", "r", "i")] + _COMPARISONS.split()
    for name in binary:
        yield f"def __{name}__(self, other: Any, /) -> Tensor: ..."
    for name in ("neg", "pos", "abs", "invert"):
        yield f"def __{name}__(self) -> Tensor: ..."


def _core_stub(members: dict[str, list[str]]) -> str:
    tree = ast.parse(Path(__file__).with_name("core.pyi.in").read_text(encoding="utf-8"))
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            node.body += [statement for text in members[node.name] for statement in ast.parse(text).body]
    return ast.unparse(tree)


def stub_files(package: Package) -> dict[str, str]:
    """The text of each stub, by its path inside the package."""
    places: dict[str, dict[str, list[ast.FunctionDef]]] = defaultdict(lambda: defaultdict(list))
    members, result_types = _extensions(package), {}
    for declaration in [d for module in package.operator_modules for d in package.declarations(module)]:
        name = declaration.name.partition(".")[0]
        for place, public, form in declaration.placements():
            places[place][public] += _overloads(declaration, place, public, form)
        if "property" in declaration.forms:
            members["Tensor"].append("@property\n" + ast.unparse(_stub(declaration.function, name, True)))
        if fields := declaration.option("returns", ()):
            lines = "".join(f"\n    {field}: Tensor" for field in fields)
            result_types[_results_name(declaration)] = f"class {_results_name(declaration)}(NamedTuple):{lines}"
    members["Tensor"] += [*_operator_methods(), *(t for stubs in places.pop("method").values() for t in _text(stubs))]

    files = {"_core.pyi": "\n".join([_HEADER, _core_stub(members), *result_types.values()])}
    imports = f"from rushlight._core import {', '.join(['Tensor', 'UntypedStorage', *result_types])}\n"
    for place, functions in places.items():
        texts = [text for stubs in functions.values() for text in _text(stubs)]
        files[f"declare/published/{place}.pyi"] = "\n".join([_HEADER, imports, *texts])
    files["declare/published/kernels.pyi"] = f"{_HEADER}\ndef __getattr__(name: str) -> Callable[..., None]: ..."
    return {path: text + "\n" for path, text in files.items()}
