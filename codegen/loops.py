"""The C++ file for one file of operators: a loop for each formula and compute type, and its cell in the table."""

from __future__ import annotations

from collections.abc import Iterator

from rushlight.formulas.cpp import TYPES, Writer, helper_name, identifier, indented, usual_tests
from rushlight.formulas.expressions import (
    Branch,
    Category,
    Expression,
    Function,
    Raise,
    Return,
    Statement,
    always_ends,
    walk,
)
from rushlight.formulas.lowering import VARYING, Lowering, annotation_of, categories_of
from rushlight.formulas.source import Declaration, FormulaError, Module, Package

COMPUTE_TYPES: dict[Category, tuple[str, ...]] = {
    "bool": ("bool",),
    "integer": ("int64_t",),
    "float": ("float", "double"),
    "complex": ("Complex64", "Complex128"),
}
_MAX_TENSORS = 5

# The common narrow integers have loops of their own for formulas so cheap that a buffer would take most of the time.
_NARROW_TYPES = ("uint8_t", "int32_t")
_CHEAP_MATHS = ("abs", "divide", "fma", "fmod", "maximum", "minimum")
_FEW_NODES = 8


def _result_type(declaration: Declaration, compute: str) -> str:
    choices = {"same": compute, "bool": "bool", "real": f"Real<{compute}>", "complex": f"std::complex<Real<{compute}>>"}
    return choices[declaration.option("result", "same")]


def _raises(body: list[Statement]) -> bool:
    return any(isinstance(node, Raise) for node in walk(body))


def _is_cheap(body: list[Statement]) -> bool:
    calls = [node for node in walk(body) if isinstance(node, Expression) and node.operation in ("maths", "helper")]
    return all(
        _is_cheap(call.value.body) if call.operation == "helper" else call.value in _CHEAP_MATHS for call in calls
    )


def _item_types(category: Category, body: list[Statement]) -> tuple[str, ...]:
    """The types in memory that get a loop."""
    return COMPUTE_TYPES[category] + (_NARROW_TYPES if category == "integer" and _is_cheap(body) else ())


class _Pointwise:
    """One formula for one category. Leading tests of uniform parameters choose among loops."""

    def __init__(self, declaration: Declaration, formula: Function, writer: Writer) -> None:
        self.declaration, self.formula, self.writer = declaration, formula, writer
        self.name = identifier(declaration.name)
        self.varying = [p.arg for p in declaration.parameters if annotation_of(p) in VARYING]
        self.uniform = [p.arg for p in declaration.parameters if p.arg not in self.varying]
        self.elements: list[list[Statement]] = []
        if len(self.varying) > _MAX_TENSORS:
            raise FormulaError(
                declaration.module, declaration.function, f"a formula has {_MAX_TENSORS} tensors at most"
            )

    def element_name(self, number: int) -> str:
        return f"{self.name}_element{number or ''}"

    def choose_loop(self, body: list[Statement]) -> Iterator[str]:
        first, rest = body[0], body[1:]
        if isinstance(first, Raise):
            yield from self.writer.block([first], {})
        elif isinstance(first, Branch) and first.test.uniform:
            then, otherwise = (part if always_ends(part) else part + rest for part in (first.then, first.otherwise))
            yield f"if ({self.writer.expression(first.test)}) {{"
            yield from indented(self.choose_loop(then))
            yield "} else {"
            yield from indented(self.choose_loop(otherwise))
            yield "}"
        else:
            kinds = self.formula.parameters
            arguments = [identifier(name) + ("[i]" if name in self.varying else "") for name in kinds]
            # Arithmetic on narrow integers is written in int64, and the compiler narrows it again.
            operations = {node.operation for node in walk(body) if isinstance(node, Expression)}
            computes = operations & {"constant", "unary", "binary", "helper"}
            compute = "int64_t" if self.writer.category == "integer" and computes else "T"
            value = f"{self.element_name(len(self.elements))}<{compute}>({', '.join(arguments)})"
            self.elements.append(body)
            if self.writer.category == "complex" and self.declaration.option("result", "") == "real":
                value += ".real()"
            may_raise = _raises(body) or (self.formula.raises and not _raises(self.formula.body))
            simd = ["#pragma omp simd"] if self.writer.category != "complex" and not may_raise else []
            known = {name: text for name, text in zip(kinds, arguments, strict=True) if kinds[name] == "number"}
            usual = " & ".join(sorted(set(usual_tests(body, self.writer.category, known))))
            if not usual:
                if simd and self.writer.category == "float" and _is_cheap(body) and len(list(walk(body))) <= _FEW_NODES:
                    simd = ["RL_CHEAP_LOOP"]
                yield from (*simd, f"for (int64_t i = 0; i < length; ++i) out[i] = {value};")
                return
            yield f"by_blocks(length, [=](int64_t i) {{ return {usual}; }},"
            # Testing again tells the compiler which method the element takes.
            for pragma, result, after in (["#pragma omp simd"], f"{usual} ? {value} : 0", ","), (simd, value, ");"):
                yield "  [=](int64_t i_begin, int64_t i_end) {"
                yield from pragma
                yield f"    for (int64_t i = i_begin; i < i_end; ++i) out[i] = {result};"
                yield f"  }}{after}"

    def lines(self) -> Iterator[str]:
        kinds, loops = self.formula.parameters, list(self.choose_loop(self.formula.body))
        for number, body in enumerate(self.elements):
            yield from self.writer.function(self.formula, self.element_name(number), body)
        yield "template <class T>"
        yield f"void {self.name}_loop(char* const* operands, const Scalar* parameters, int64_t length) {{"
        yield f"  auto* const out = items<{_result_type(self.declaration, 'T')}>(operands[0]);"
        for position, name in enumerate(self.varying, 1):
            yield f"  const auto* const {identifier(name)} = items<{TYPES[kinds[name]]}>(operands[{position}]);"
        for position, name in enumerate(self.uniform):
            yield f"  const auto {identifier(name)} = parameter<{TYPES[kinds[name]]}>(parameters[{position}]);"
            if f"{name}_is_none" in kinds:
                yield f"  const bool {name}_is_none = parameters[{position}].is_none();"
        yield from indented(loops)
        yield "}"
        for compute in _item_types(self.writer.category, self.formula.body):
            types = [_result_type(self.declaration, compute)]
            types += ["bool" if kinds[name] == "truth" else compute for name in self.varying]
            arguments = f"{compute}, {self.name}_loop<{compute}>, {len(self.uniform)}, {', '.join(types)}"
            yield f'const bool {self.name}_for_{compute} = add_pointwise<{arguments}>("{self.declaration.name}");'


def _is_identity(function: Function) -> bool:
    first = function.body[0]
    return isinstance(first, Return) and not first.value.operands and first.value.value in function.parameters


def _is_addition(function: Function) -> bool:
    first = function.body[0]
    if not isinstance(first, Return) or (first.value.operation, first.value.value) != ("binary", "+"):
        return False
    return [operand.value for operand in first.value.operands] == list(function.parameters)


def _reduction_lines(declaration: Declaration, lowering: Lowering, writer: Writer) -> Iterator[str]:
    fold, name = lowering.reduction(declaration), identifier(declaration.name)
    for part in (fold.start, fold.element, fold.combine, fold.finish):
        yield from writer.function(part, f"{name}_{part.name}")
    result = f"{name}_finish<T>(total, T(count))"
    if writer.category == "complex" and declaration.option("result", "") == "real":
        result += ".real()"
    yield "template <class Compute>"
    yield f"struct {name}_fold {{"
    yield "  using Input = Compute;"
    yield f"  using T = {'Wide<Input>' if declaration.option('wide', False) else 'Input'};"
    yield f"  using Total = {TYPES[fold.element.result]};"
    yield f"  using Result = {_result_type(declaration, 'Input')};"
    yield f"  static Total start() {{ return {name}_start<T>(); }}"
    yield f"  static Total element(Input x) {{ return {name}_element<T>(T(x)); }}"
    yield f"  static Total combine(Total total, Total x) {{ return {name}_combine<T>(total, x); }}"
    if _is_identity(fold.element):
        yield f"  static Input join(Input a, Input b) {{ return {name}_combine<Input>(a, b); }}"
        if _is_addition(fold.combine):
            yield "  static constexpr bool kAdds = true;"
    yield f"  static Result finish(Total total, int64_t count) {{ return Result({result}); }}"
    yield "};"
    keeps_type = _is_identity(fold.element) and not declaration.option("wide", False)
    for compute in _item_types(writer.category, fold.combine.body) if keeps_type else COMPUTE_TYPES[writer.category]:
        yield f'const bool {name}_for_{compute} = add_reduction<{name}_fold<{compute}>>("{declaration.name}");'


def _category_lines(package: Package, formulas: list[Declaration], category: Category) -> Iterator[str]:
    lowering, writer, lines = Lowering(package, category), Writer(category), []
    for declaration in formulas:
        if category in categories_of(declaration):
            lines.append(f"// {declaration.name}, from `{declaration.function.name}` in {declaration.module.path.name}")
            if declaration.family == "pointwise":
                lines += _Pointwise(declaration, lowering.pointwise(declaration), writer).lines()
            else:
                lines += _reduction_lines(declaration, lowering, writer)
            lines.append("")
    if lines:
        yield f"namespace for_{category} {{\n"
        for helper in lowering.helpers.values():
            yield from writer.function(helper, helper_name(helper))
        yield from lines
        yield f"}}  // namespace for_{category}\n"


def loop_file(package: Package, module: Module) -> str:
    """The whole file. It has no line numbers, so that editing a rule nearby compiles nothing."""
    formulas = [d for d in package.declarations(module) if d.family in ("pointwise", "reduction")]
    lines = [f"// Generated from src/rushlight/operators/{module.path.name}. Edit that file, not this one."]
    if formulas:
        lines += ['#include "cpu/loops.h"\n', "namespace rushlight::cpu {", "namespace {\n"]
        lines += [line for category in COMPUTE_TYPES for line in _category_lines(package, formulas, category)]
        lines += ["}  // namespace", "}  // namespace rushlight::cpu"]
    return "\n".join(lines) + "\n"
