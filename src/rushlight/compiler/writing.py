"""Terms as C++ statements: the part of a kernel's source that is the same on the CPU and on CUDA."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

from rushlight import _core
from rushlight.compiler.operations import Operation
from rushlight.compiler.terms import Kernel, Term
from rushlight.declare import DType
from rushlight.formulas.cpp import indented
from rushlight.toolchain.loops import compute_dtype

ITEMS = {_core.bool: "Bool", _core.float16: "Float16", _core.bfloat16: "BFloat16"}
ITEMS |= {_core.float32: "float", _core.float64: "double"}
ITEMS |= {dtype: f"{dtype.name}_t" for dtype in (_core.uint8, _core.int8, _core.int16, _core.int32, _core.int64)}


def held_as(dtype: DType) -> str:
    """The C++ type of a term."""
    return "bool" if dtype is _core.bool else ITEMS[compute_dtype(dtype)]


def braced(head: str, lines: Iterable[str]) -> list[str]:
    """A block of C++."""
    return [f"{head} {{".lstrip(), *indented(lines), "}"]


def operator_names(kernel: Kernel) -> list[str]:
    """What a kernel fuses, in the order of the calls."""
    return [kernel.graph[value].operation.site.name for value in sorted(kernel.computed)]


class Fold:
    """The parts of a reduction, as calls of its formula's functions."""

    def __init__(self, operation: Operation) -> None:
        formula = operation.site.formula
        assert formula and operation.body
        self._space = operation.body.name
        self._type = "double" if formula.wide and formula.dtype is _core.float32 else held_as(formula.dtype)
        self.total = "bool" if operation.body.functions["element"].result == "truth" else self._type
        self.start = self.call("start")

    def call(self, part: str, *arguments: str) -> str:
        return f"{self._space}::{part}<{self._type}>({', '.join(arguments)})"

    def add(self, total: str, item: str) -> str:
        return self.call("combine", total, self.call("element", item))


class Source:
    """Names a kernel's terms, and writes them. A subclass says how memory is reached."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.seen_as = [operand.dtype for operand in kernel.operands]  # in the loop that is being written
        self.names: dict[Term, str] = {}
        for position, term in enumerate(kernel.terms):
            if term.kind in ("load", "number"):
                self.names[term] = f"{'x' if term.kind == 'load' else 'number'}{term.subject}"
            else:
                self.names[term] = f"{term.subject.site.name if term.subject else term.dtype.name}_{position}"

    def stores_of_pass(self, number: int) -> list[tuple[int, Term]]:
        kernel = self.kernel
        return [(at, t) for at, t in kernel.stores if kernel.is_spread(at) and kernel.pass_of_store(at, t) == number]

    def folds_of_pass(self, number: int) -> list[Term]:
        return [fold for fold in self.kernel.folds if fold.stage == number + 1]

    def stores_of_totals(self, stage: int) -> list[tuple[int, Term]]:
        kernel = self.kernel
        return [(at, term) for at, term in kernel.stores if not kernel.is_spread(at) and max(term.stage, 1) == stage]

    def heading(self, with_folds: bool) -> Iterator[str]:
        """A comment that lists the operators, and their formulas."""
        yield f"// Fused: {', '.join(operator_names(self.kernel))}\n"
        kinds = ("apply", "unrolled", "fold") if with_folds else ("apply", "unrolled")
        for body in dict.fromkeys(term.subject.body for term in self.kernel.terms if term.kind in kinds):
            yield from body.lines()

    def numbers(self, array: str) -> Iterator[str]:
        for term in {term.subject: term for term in self.kernel.terms if term.kind == "number"}.values():
            field = "real" if term.dtype.is_floating_point else "integer"
            yield self.declared(term, f"{array}[{term.subject}].{field}")

    def item_type(self, operand: int) -> str:
        return ITEMS[self.kernel.operands[operand].dtype]

    def declared(self, term: Term, value: str) -> str:
        return f"const {held_as(term.dtype)} {self.names[term]} = {value};"

    def applied(self, term: Term) -> str:
        operands = ", ".join(self.names[operand] for operand in term.operands)
        return f"{term.subject.body.name}::element<{held_as(term.subject.site.dtype)}>({operands})"

    def statement(self, term: Term, item: Callable[[int], str]) -> Iterator[str]:
        """The line that computes a term, if it needs one. `item` gives the memory of an operand."""
        operands = [self.names[operand] for operand in term.operands]
        if term.kind == "load":
            yield self.declared(term, f"widened<{ITEMS[self.seen_as[term.subject]]}>({item(term.subject)})")
        elif term.kind == "cast":
            yield self.declared(term, f"as<{ITEMS[term.dtype]}>({operands[0]})")
        elif term.kind == "apply":
            yield self.declared(term, self.applied(term))
        elif term.kind == "unrolled":
            fold = Fold(term.subject)
            total = fold.start
            for operand in operands:
                total = fold.add(total, operand)
            yield self.declared(term, fold.call("finish", total, str(len(operands))))

    def stores(self, stores: list[tuple[int, Term]], named: Collection[Term], item: Callable[[int], str]) -> list[str]:
        """Every load comes before any store, because a store may go where an operand was."""
        lines = [f"const auto out{at} = {self._narrowed(at, term, named, item)};" for at, term in stores]
        return lines + [f"{item(at)} = out{at};" for at, _ in stores]

    def _narrowed(self, operand: int, term: Term, named: Collection[Term], item: Callable[[int], str]) -> str:
        """A term as `operand` stores it, in a loop that has the `named` terms. A copy keeps every bit."""
        dtype = self.kernel.operands[operand].dtype
        if term.kind == "load" and self.seen_as[term.subject] is self.seen_as[operand]:
            return item(term.subject)
        if term.dtype is dtype and term.kind == "cast" and term.operands[0] in named:
            term = term.operands[0]
        return f"narrowed<{ITEMS[self.seen_as[operand]]}>({self.names[term]})"
