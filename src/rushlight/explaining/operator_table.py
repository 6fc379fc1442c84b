"""`rushlight ops`: what the declarations and the kernel table say about each operator."""

from __future__ import annotations

import ast
import difflib
import importlib
import inspect
import linecache
import re
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from rushlight import _core, cuda
from rushlight.cuda.devices import load_backend
from rushlight.declare import journal, kernel_table, ops
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import placements
from rushlight.declare.guests import GUESTS
from rushlight.declare.registry import DECLARATIONS
from rushlight.explaining import sources
from rushlight.extending.layouts import definitions
from rushlight.observing import wording
from rushlight.tensors.dtypes import BUILT_IN

_PLACES = {"top": "rushlight", "method": "Tensor", "functional": "nn.functional"}
_POLICIES = {
    "": "none: it runs in its arguments' dtypes",
    "lower": "lower: its arguments are cast to the lower precision",
    "float32": "float32: its arguments are cast to float32",
    "widest": "widest: its arguments are cast to float32 if any is",
    "keep": "keep: neither its arguments nor its parts' are cast",
}
_KEY = f"""\
C: compiled, for {kernel_table.instruction_set}.  P: a back end's method, or Python.  s: a stand-in.
L: the layout's own cell.  m: shapes only.  A dot: none.  The dtype is the one computed in, after promotion."""
_DEEPEST = 4


def _public_names(declaration: Declaration) -> list[str]:
    if declaration in GUESTS.values():
        return [f"ops.{declaration.namespace}.{declaration.base_name}"]
    places = placements(declaration.base_name, declaration.forms, declaration.aliases)
    names = sorted({f"{_PLACES.get(place, place)}.{name}" for place, name, _ in places if place != "ops"})
    return names + [f"Tensor.{declaration.base_name}"] * ("property" in declaration.forms)


def _mentions(function: Callable[..., Any], seen: set[Any]) -> Iterator[Any]:
    """The kernels and operators that a function's text names, with those in the helpers that it calls."""
    seen.add(function)
    try:
        body = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].body  # type: ignore[attr-defined]
    except (OSError, SyntaxError, AttributeError):  # it was typed at a prompt, or is a lambda
        return
    for node in (node for statement in body for node in ast.walk(statement)):
        value = function.__globals__.get(node.id) if isinstance(node, ast.Name) else None
        if isinstance(node, ast.Attribute):
            owner = node.value.id if isinstance(node.value, ast.Name) else ""
            value = _core.kernel_table.get(node.attr) if owner == "kernels" else getattr(ops, node.attr, None)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            value = ops.matmul
        if isinstance(value, _core.Kernel):
            yield value
        elif isinstance(value, _core.Function):
            yield from (operator.declaration for operator, _ in value._overloads)
        elif inspect.isfunction(value) and value not in seen and value.__module__ != "rushlight.declare.maths":
            yield from _mentions(value, seen)


def _own_kernels(declaration: Declaration) -> list[str]:
    if declaration.family in ("pointwise", "reduction"):
        return [declaration.name]
    if declaration.native:
        return sources.kernels_of_rule(declaration)
    return [*dict.fromkeys(k.name for k in _mentions(declaration.function, set()) if isinstance(k, _core.Kernel))]


def _kernels(declaration: Declaration) -> list[str]:
    """Its own, or else those of the nearest operators below it that have any."""
    level, seen = [declaration], {declaration}
    for _ in range(_DEEPEST):
        if names := [name for member in level for name in _own_kernels(member)]:
            return list(dict.fromkeys(names))
        below = (used for member in level if member.family != "view" for used in _mentions(member.function, set()))
        level = [used for used in dict.fromkeys(below) if used not in seen]
        seen.update(level)
    return []


def _kernel_rows(name: str) -> Iterator[list[str]]:
    compiled = BUILT_IN if name in ("copy", "fill") else _core.find_kernel(name).cpu_dtypes

    def mark(device: str, dtype: _core.dtype) -> str:
        if device == "cpu" and dtype in compiled:
            return "C"
        if device in journal.clocks and compiled and dtype not in compiled:
            return "."
        return "P" if sources.python_body(name, device, dtype=dtype.name) else "s" if device in journal.clocks else "."

    sites = (sources.compiled_site(name, dtype.name) for dtype in (_core.float32, *compiled) if dtype in compiled)
    for device in dict.fromkeys(["cpu", *journal.clocks, *(key[1] for key in kernel_table.python_cells)]):
        site = next(sites, None) if device == "cpu" else sources.site_of(sources.python_body(name, device))
        marks = (mark(device, dtype) for dtype in BUILT_IN)
        yield [name * (device == "cpu"), device, "strided", *marks, sources.shown(site) if site else ""]
    yield ["", "meta", "strided", *"m" * len(BUILT_IN), ""]


def _grid(declaration: Declaration, kernels: list[str]) -> str:
    rows = [row for name in kernels for row in _kernel_rows(name)]
    for name, definition in definitions.items():
        if site := sources.site_of(definition.cell_for(declaration)):
            rows.append([declaration.name, "any", name, *"L" * len(BUILT_IN), sources.shown(site)])
    dtypes = [re.sub(r"(b?.)[a-z]+(\d+)", r"\1\2", dtype.name) for dtype in BUILT_IN]
    header = ["Kernel", "Device", "Layout", *dtypes, "Source"]
    return wording.table(header, rows, "<<<" + "^" * len(BUILT_IN) + "<") if rows else ""


def _derivative_text(function: Callable[..., Any]) -> str:
    """A lambda's expression, or where a named function is."""
    site = sources.site_of(function)
    assert site
    if site.function == "<lambda>":
        spans = set(function.__code__.co_positions())
        for node in ast.walk(ast.parse("".join(linecache.getlines(site.file)))):
            if isinstance(node, ast.Lambda) and node.lineno == site.line:
                parts = (part for part in ast.walk(node.body) if isinstance(part, ast.expr))
                if any((p.lineno, p.end_lineno, p.col_offset, p.end_col_offset) in spans for p in parts):
                    return ast.unparse(node.body)
    return f"{site.function}, at {sources.shown(site)}"


def _derivatives(declaration: Declaration) -> list[str]:
    if declaration.family == "composite":
        return ["those of the operators that it calls"]
    if not declaration.grads:
        return ["those of its decomposition" if declaration.decomposition else "none"]
    lines = [
        f"{key if isinstance(key, str) else ', '.join(key)}: {_derivative_text(function)}"
        for key, function in declaration.grads.items()
    ]
    captures = [capture.name for capture in declaration.derivative_plan().captures]
    return [*lines, f"its node is {declaration.node_name}, which may save {', '.join(captures) or 'nothing'}"]


def _policy(policy: str | Callable[..., str]) -> str:
    return f"chosen for each call by {_derivative_text(policy)}" if callable(policy) else _POLICIES.get(policy, policy)


def _entry(declaration: Declaration) -> str:
    site, rule = sources.site_of(declaration.function), sources.rule_site(declaration)
    assert site
    facts = {
        "family": [declaration.family],
        "called as": [
            ", ".join(_public_names(declaration)) + ", with out=" * ("out" in declaration.forms) or "internal"
        ],
        "declared": [sources.shown(site)],
        "rule": [sources.shown(rule)] if rule else [],
        "derivative": _derivatives(declaration),
        "autocast": [_policy(declaration.autocast)],
        "on a GPU": [f"autocast: {_policy(declaration.autocast_cuda)}"] if declaration.autocast_cuda else [],
    }
    lines = [(declaration.function.__doc__ or "").partition("\n")[0], ""]
    lines += [f"{'' if at else name:12}{line}" for name, values in facts.items() for at, line in enumerate(values)]
    kernels = _kernels(declaration)
    grid = _grid(declaration, kernels)
    if kernels and not _own_kernels(declaration):
        lines.append(f"{'kernels':12}none of its own; these are of the nearest operators that it names")
    lines += ["", grid] if grid else [f"{'kernels':12}none"]
    return f"{declaration.name}{declaration.signature()}\n" + textwrap.indent("\n".join(lines), "  ")


def _declarations() -> list[Declaration]:
    importlib.import_module("rushlight.sparse")  # which fills its layouts' cells
    if cuda.is_available():
        load_backend()
    return sorted([*DECLARATIONS, *GUESTS.values()], key=lambda declaration: declaration.base_name)


def describe(name: str) -> str:
    """Every overload of an operator, which may be named as it is declared or as it is called."""
    name = name.removeprefix("torch.").removeprefix("aten::").replace("F.", "nn.functional.")
    known = {d: {d.name, d.base_name, *_public_names(d)} for d in _declarations()}
    found = [d for d, names in known.items() if name in names]
    found = found or [d for d, names in known.items() if any(other.endswith(f".{name}") for other in names)]
    if not found:
        close = difflib.get_close_matches(name, {declaration.base_name for declaration in known})
        raise LookupError(
            f"there is no operator named {name!r}" + f"; did you mean {' or '.join(close)}?" * bool(close)
        )
    return "\n\n".join([*map(_entry, found), _KEY])


def listing() -> str:
    """A row for each signature."""
    declarations = _declarations()
    rows = [
        [
            declaration.name,
            declaration.family,
            "by parts"
            if declaration.family == "composite"
            else "yes"
            if declaration.grads or declaration.decomposition
            else "none",
            "by call" if callable(declaration.autocast) else declaration.autocast,
            str(declaration.signature()),
        ]
        for declaration in declarations
    ]
    counts = f"{len({d.base_name for d in declarations}):,} operators, with {len(rows):,} signatures"
    table = wording.table(["Operator", "Family", "Derivative", "Autocast", "Signature"], rows, "<<<<<", most_ruled=40)
    return f"{table}\n\n{counts}. `rushlight ops NAME` shows one, with its kernels."
