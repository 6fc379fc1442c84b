"""CUDA source for the formulas, from the declarations that the CPU's loops come from.

The pointwise formulas of one file of operators share a kernel for each compute type, and an argument chooses among
them. Most of a kernel is the code that finds and converts elements, so that makes compiling several times quicker.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rushlight.formulas.cpp import TYPES, Writer, helper_name, identifier, indented
from rushlight.formulas.expressions import Category, Kind, Raise, Statement
from rushlight.formulas.lowering import VARYING, Lowering, annotation_of, categories_of
from rushlight.formulas.source import Declaration, Package

# The category and the C++ name of each compute type.
COMPUTE: dict[str, tuple[Category, str]] = {
    "bool": ("bool", "bool"),
    "int64": ("integer", "int64_t"),
    "float32": ("float", "float"),
    "float64": ("float", "double"),
    "complex128": ("complex", "Complex128"),
}
_package = Package(Path(__file__).parent.parent)


class DeviceWriter(Writer):
    """A kernel cannot throw, so it notes an error and goes on."""

    def block(self, body: list[Statement], undeclared: dict[str, Kind]) -> Iterator[str]:
        for statement in body:
            yield from super().block([statement], undeclared)
            if isinstance(statement, Raise):
                yield "return {};"


class Unit(NamedTuple):
    """The source of one kernel."""

    name: str
    source: str
    formulas: list[str]  # in the order of the numbers that choose them
    slots: int = 0  # of a pointwise kernel: for the output, and then the most arguments that a formula has


def _formulas(module: str, family: str, compute: str) -> list[Declaration]:
    found = _package.module(module)
    declared = _package.declarations(found) if found else []
    return [each for each in declared if each.family == family and COMPUTE[compute][0] in categories_of(each)]


def _source(name: str, header: str, compute: str, lowering: Lowering, lines: list[str], kernel: list[str]) -> str:
    writer = DeviceWriter(lowering.category)
    helpers = [line for helper in lowering.helpers.values() for line in writer.function(helper, helper_name(helper))]
    opening = [f'#include "{header}"', "", f"namespace for_{name} {{", f"using Compute = {COMPUTE[compute][1]};", ""]
    return "\n".join([*opening, *helpers, *lines, *kernel, "}", ""])


def _case(declaration: Declaration, kinds: dict[str, Kind], result: Kind) -> Iterator[str]:
    """Reads the arguments, and applies a formula to each lane."""
    values = []
    for slot, parameter in enumerate(declaration.parameters, 1):
        annotation, kind = annotation_of(parameter), TYPES[kinds[parameter.arg]]
        method = "operand" if annotation == "Operand" else "read" if annotation in VARYING else "number"
        yield f"const auto x{slot} = at.{method}<{kind}>({slot});"
        values.append(f"x{slot}[i]" if annotation in VARYING else f"x{slot}")
        if f"{parameter.arg}_is_none" in kinds:
            values.append(f"at.is_none({slot})")
    value = f"{identifier(declaration.name)}_element<T>({', '.join(values)})"
    yield f"RL_EACH_LANE(i) out[i] = {value};" if result == "number" else f"RL_EACH_LANE(i) truths[i] = {value};"
    yield "break;" if result == "number" else "return at.write(0, truths);"


@functools.cache
def pointwise_unit(module: str, compute: str) -> Unit:
    """The kernel for the pointwise formulas that a module declares."""
    name, category = f"{module.rpartition('.')[2]}_{compute}", COMPUTE[compute][0]
    formulas, lowering = _formulas(module, "pointwise", compute), Lowering(_package, category)
    lines: list[str] = []
    cases: list[str] = []
    for number, declaration in enumerate(formulas):
        formula = lowering.pointwise(declaration)
        lines += DeviceWriter(category).function(formula, f"{identifier(declaration.name)}_element")
        cases += [f"case {number}: {{", *indented(_case(declaration, formula.parameters, formula.result)), "}"]
    slots = 1 + max((len(declaration.parameters) for declaration in formulas), default=0)
    body = ["using T = Compute;", f"const Quad<{slots}> at(args);", "if (!at) return;"]
    body += ["Four<T> out = {};", "[[maybe_unused]] Four<bool> truths;"]
    body += ["switch (args.choice) {", *indented(cases), "}", "at.write(0, out);"]
    kernel = [f"RL_KERNEL({name}, Elementwise<{slots}>) {{", *indented(body), "}"]
    source = _source(name, "elementwise.cuh", compute, lowering, lines, kernel)
    return Unit(name, source, [declaration.name for declaration in formulas], slots)


@functools.cache
def reduction_unit(module: str, formula: str, compute: str) -> Unit:
    """The kernel for one reduction."""
    name, category = f"fold_{identifier(formula)}_{compute}", COMPUTE[compute][0]
    (declaration,) = (each for each in _formulas(module, "reduction", compute) if each.name == formula)
    lowering = Lowering(_package, category)
    fold, writer = lowering.reduction(declaration), DeviceWriter(category)
    parts = fold.start, fold.element, fold.combine, fold.finish
    members = [
        "using Input = Compute;",
        f"using T = {'double' if category == 'float' and declaration.option('wide', False) else 'Compute'};",
        f"using Total = {TYPES[fold.element.result]};",
        "static RL_INLINE Total start() { return fold_start<T>(); }",
        "static RL_INLINE Total element(Input x) { return fold_element<T>(x); }",
        "static RL_INLINE Total combine(Total a, Total b) { return fold_combine<T>(a, b); }",
        "static RL_INLINE auto finish(Total total, int64_t count) { return fold_finish<T>(total, T(count)); }",
    ]
    lines = [line for part in parts for line in writer.function(part, f"fold_{part.name}")]
    kernel = ["struct Fold {", *indented(members), "};", "", f"RL_KERNEL({name}, Reduction) {{ reduce<Fold>(args); }}"]
    return Unit(name, _source(name, "reduce.cuh", compute, lowering, lines, kernel), [formula])


def every_unit(compute: str) -> Iterator[Unit]:
    """All the kernels that formulas have for a compute type."""
    for module in _package.operator_modules:
        if _formulas(module.name, "pointwise", compute):
            yield pointwise_unit(module.name, compute)
        for declaration in _formulas(module.name, "reduction", compute):
            yield reduction_unit(module.name, declaration.name, compute)
