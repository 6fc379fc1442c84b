"""The package's source as syntax trees: its declarations, and what the names in a formula refer to."""

from __future__ import annotations

import ast
import math
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

FAMILIES = ("composite", "primitive", "pointwise", "reduction", "view")
MATHS = "rushlight.declare.maths"


class FormulaError(Exception):
    """A declaration that the build cannot follow, reported as a compiler would."""

    def __init__(self, module: Module, node: ast.AST, message: str) -> None:
        super().__init__(f"{module.path}:{getattr(node, 'lineno', 1)}: error: {message}")


class Module:
    """One source file."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.tree = ast.parse(path.read_text(encoding="utf-8"), str(path))
        self.functions: dict[str, ast.FunctionDef] = {}
        self.constants: dict[str, ast.expr] = {}
        self.imports: dict[str, str] = {}  # the local name, and the dotted one that it stands for
        for node in self.tree.body:
            match node:
                case ast.FunctionDef():
                    self.functions[node.name] = node
                case ast.Assign(targets=[ast.Name(id=target)], value=value):
                    self.constants[target] = value
                case ast.AnnAssign(target=ast.Name(id=target), value=ast.expr() as value):
                    self.constants[target] = value
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                    self.constants |= zip(map(ast.unparse, targets), values, strict=False)
                case ast.ImportFrom():
                    self.imports |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}

    def dotted(self, node: ast.expr) -> str:
        """The full name of what a name or attribute refers to."""
        head, dot, rest = ast.unparse(node).partition(".")
        if head in self.functions or head in self.constants:
            return f"{self.name}.{head}{dot}{rest}"
        return self.imports.get(head, head) + dot + rest


@dataclass(frozen=True)
class Declaration:
    """A decorated function."""

    package: Package
    module: Module
    function: ast.FunctionDef
    family: str
    options: dict[str, ast.expr]

    def option(self, name: str, default: Any) -> Any:
        return self.package.evaluate(self.module, self.options[name]) if name in self.options else default

    @property
    def name(self) -> str:
        return self.option("name", self.function.name)

    @property
    def forms(self) -> set[str]:
        return set(self.option("forms", self.package.forms["DEFAULT_FORMS"][self.family]).split())

    def placements(self) -> list[tuple[str, str, int]]:
        """Each (namespace, name, form) under which it can be called."""
        return list(
            self.package.forms["placements"](self.name.partition(".")[0], self.forms, self.option("aliases", ()))
        )

    @property
    def parameters(self) -> list[ast.arg]:
        return self.function.args.args + self.function.args.kwonlyargs


class Package:
    """The source tree under `src/rushlight`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._modules: dict[str, Module] = {}

    @cached_property
    def operator_modules(self) -> list[Module]:
        return self.modules_in("operators")

    def module(self, name: str) -> Module | None:
        path = self.root.parent / f"{name.replace('.', '/')}.py"
        if name not in self._modules and path.exists():
            self._modules[name] = Module(path, name)
        return self._modules.get(name)

    def modules_in(self, folder: str) -> list[Module]:
        names = [f"rushlight.{folder}.{path.stem}" for path in sorted((self.root / folder).glob("[a-z]*.py"))]
        return [module for module in map(self.module, names) if module]

    @cached_property
    def forms(self) -> dict[str, Any]:
        """The contents of `declare/forms.py`, which the package and the stubs must agree on."""
        return runpy.run_path(str(self.root / "declare" / "forms.py"))

    def declarations(self, module: Module) -> list[Declaration]:
        found = []
        for function in module.tree.body:
            for decorator in function.decorator_list if isinstance(function, ast.FunctionDef) else ():
                call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
                if (family := module.dotted(call.func).removeprefix("rushlight.declare.")) in FAMILIES:
                    assert isinstance(function, ast.FunctionDef)
                    options = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
                    found.append(Declaration(self, module, function, family, options))
        return found

    def locate(self, module: Module, node: ast.expr) -> tuple[Module | None, str]:
        """The module of ours that defines what `node` names, if any, and its name there."""
        owner, _, name = module.dotted(node).rpartition(".")
        return (self.module(owner) if owner else None), name

    def evaluate(self, module: Module, node: ast.expr) -> Any:
        """The value of an expression made of literals, `math` and the constants of our modules."""
        names: dict[str, Any] = {"math": math, "float": float, "range": range, "__builtins__": {}}
        for name in ast.walk(node):
            if isinstance(name, ast.Name) and name.id not in names:
                owner, defined = self.locate(module, name)
                if owner is None or defined not in owner.constants:
                    raise FormulaError(module, node, f"`{name.id}` is not a constant that the build can work out")
                names[name.id] = self.evaluate(owner, owner.constants[defined])
        return eval(compile(ast.Expression(node), str(module.path), "eval"), names)


@cache
def _installed_package() -> Package:
    return Package(Path(__file__).parents[1])


def source_of(function: Callable[..., Any], name: str) -> Declaration:
    """The source of the operator `name`, which `function` declares, read while a program runs."""
    package = _installed_package()
    module = package.module(function.__module__)
    assert module is not None
    return next(declaration for declaration in package.declarations(module) if declaration.name == name)
