"""Type stubs for packages' front pages, which tell checkers what is re-exported, and what loads on first use."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator

from rushlight.formulas.source import Module, Package

_HEADER = "# Generated from __init__.py. Edit that, not this file.\n# mypy: ignore-errors\n"


def _homes(module: Module, node: ast.expr) -> Iterator[tuple[str, str]]:
    """Each name, with its module, that is written out in a table for `submodule_loader`."""
    match node:
        case ast.Name(id=name) if name in module.constants:
            yield from _homes(module, module.constants[name])
        case ast.BinOp(left=left, right=right):
            yield from (*_homes(module, left), *_homes(module, right))
        case ast.Dict(keys=keys, values=values):
            for key, value in zip(keys, values, strict=True):
                yield from _homes(module, value) if key is None else [(ast.literal_eval(key), ast.literal_eval(value))]
        case ast.Call(args=[ast.Tuple(elts=names), ast.Constant(value=str(home))]):
            yield from ((str(name.value), home) for name in names if isinstance(name, ast.Constant))


class _Reexporting(ast.NodeTransformer):
    """Checkers take `import x as x` for a re-export. They would trust an `__all__`, but cannot compute one."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        if node.module != "typing":
            for alias in node.names:
                alias.asname = alias.asname or (alias.name if alias.name != "*" else None)
        return None if node.module == "__future__" else node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        return ast.Pass() if ast.unparse(node.targets[0]) in ("__all__", "__getattr__") else node


def _stub(module: Module) -> str:
    lines = [ast.unparse(_Reexporting().visit(copy.deepcopy(module.tree)))]
    for node in ast.walk(module.tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "submodule_loader":
            homes = dict(pair for table in node.args[1:] for pair in _homes(module, table))
            inside = (path.stem for path in module.path.parent.iterdir() if path.suffix == ".py" or path.is_dir())
            homes = dict.fromkeys(sorted(name for name in inside if name[0].isalpha()), ".") | homes
            lines += [f"from {home} import {name} as {name}" for name, home in homes.items()]
            lines.append("import builtins, typing\ndef __getattr__(name: builtins.str) -> typing.Any: ...")
    return _HEADER + "\n".join(lines) + "\n"


def front_page_stubs(package: Package) -> dict[str, str]:
    """A stub hides its source from mypy, so only a page that defines nothing of its own gets one."""
    stubs = {}
    for path in sorted(package.root.rglob("__init__.py")):
        module = Module(path, "")
        defined = [node for node in module.tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        if module.imports and all(node.name.startswith("__") for node in defined):
            stubs[f"{path.relative_to(package.root).as_posix()}i"] = _stub(module)
    return stubs
