"""Several operations as one nest of loops, and the scalar terms that are computed at each of its positions."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rushlight import _core
from rushlight.compiler.axes import Access, Ints, Straddles, dense_strides, followed
from rushlight.compiler.operations import MOST_UNROLLED, Operation
from rushlight.declare import DType
from rushlight.toolchain.loops import compute_dtype


class Node(NamedTuple):
    """A pending value in a graph. Others are referred to by position, and those that have memory as `~position`."""

    operation: Operation
    inputs: Ints
    wanted: bool
    overwrites: int | None  # the value whose memory it is to take


@dataclass(eq=False)
class Term:
    """A number at each position of the loops.

    `subject` is the index of a "load"'s operand or of a "number", or else the operation: an "apply" is a pointwise
    formula, an "unrolled" is a short reduction of its operands, and a "fold" is one along the folded axes.
    """

    kind: Literal["load", "number", "cast", "apply", "unrolled", "fold"]
    dtype: DType
    subject: Any = None
    operands: tuple[Term, ...] = ()
    stage: int = 0  # how many folds, one after the other, it waits for
    varies: bool = False  # along the folded axes


class Operand(NamedTuple):
    """Memory that a kernel reads or writes."""

    value: int
    dtype: DType
    access: Access


class MustBeStored(Exception):
    """A value cannot be computed where it is used, or should not be."""

    def __init__(self, value: int) -> None:
        self.value = value


class Misfit(Exception):
    """These values cannot share their loops."""


def in_order(roots: Iterable[Term], known: Collection[Term] = ()) -> list[Term]:
    """The terms that `roots` need, each after its operands, without looking into those that are `known`."""
    found: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in found:
            for operand in () if term in known else term.operands:
                visit(operand)
            found[term] = None

    for root in roots:
        visit(root)
    return list(found)


class Kernel:
    """The loops that store `members`. They load what is `stored` elsewhere, and compute the rest on the way."""

    def __init__(self, graph: Sequence[Node], members: Sequence[int], stored: Collection[int]) -> None:
        self.graph, self.members, self._stored = graph, members, stored
        operations = [graph[member].operation for member in members]
        lead = next((operation for operation in operations if operation.folds), operations[0])
        self.sizes, self._kept, _ = lead.loops
        self.count = lead.count if lead.folds else 1
        self._places = {member: self._place(graph[member].operation, lead) for member in members}
        self._folded_reads = {m: graph[m].operation.loops[2][0] for m in members if graph[m].operation.folds}
        self.order = dense_strides(self.sizes)
        while True:
            try:
                self._build()
                return
            except Straddles as straddle:
                self._split(straddle.axis, straddle.inner)

    def _place(self, operation: Operation, lead: Operation) -> Access:
        """Which element of a member each position gives."""
        sizes, out, _ = operation.loops
        if operation.folds and (sizes, out) != lead.loops[:2]:
            raise Misfit
        if operation.folds or math.prod(sizes) * self.count == math.prod(self.sizes):
            return self._kept
        if math.prod(sizes) != math.prod(self.sizes):
            raise Misfit
        return Access(dense_strides(self.sizes))

    def _split(self, axis: int, inner: int) -> None:
        self.sizes = (*self.sizes[:axis], self.sizes[axis] // inner, inner, *self.sizes[axis + 1 :])
        self.order, self._kept = dense_strides(self.sizes), self._kept.split(axis, inner)
        for accesses in (self._places, self._folded_reads):
            accesses.update({member: access.split(axis, inner) for member, access in accesses.items()})

    def _build(self) -> None:
        self.folded = tuple(not stride for stride in self._kept.strides)
        self.operands: list[Operand] = []
        self.computed: dict[int, int] = {}  # the values, and at how many accesses
        self.numbered: dict[int, int] = {}  # the values whose numbers it takes, and where those begin
        self.number_count = 0
        self._terms: dict[Operand, Term] = {}
        self.stores: list[tuple[int, Term]] = []
        for member, place in self._places.items():
            operand = Operand(member, self.graph[member].operation.site.out[0], place)
            self._terms[operand] = term = self._compute(member, place)
            self.stores.append((len(self.operands), term))
            self.operands.append(operand)
        self.terms = in_order(term for _, term in self.stores)
        self.folds = [term for term in self.terms if term.kind == "fold"]
        self.loaded = [self.operands[term.subject] for term in self.terms if term.kind == "load"]
        # The passes over the elements. A fold's consumers need a later one than it does.
        roots = [fold.operands[0] for fold in self.folds] + [term for at, term in self.stores if self.is_spread(at)]
        self.passes = 1 + max(root.stage for root in roots)

    def is_spread(self, operand: int) -> bool:
        """Whether an operand has an element for each position, and not merely one for each total."""
        strides = self.operands[operand].access.strides
        return not any(self.folded) or any(s and folded for s, folded in zip(strides, self.folded, strict=True))

    def pass_of_store(self, operand: int, term: Term) -> int:
        """A store into memory that earlier passes may still read waits for the last."""
        return term.stage if self.graph[self.operands[operand].value].overwrites is None else self.passes - 1

    def spoils(self, member: int) -> bool:
        """Whether storing a member could overwrite elements that this kernel has yet to read."""
        at = next(at for at, _ in self.stores if self.operands[at].value == member)
        store, old = self.operands[at], self.graph[member].overwrites
        return any(load.value == old and (load[1:] != store[1:] or not self.is_spread(at)) for load in self.loaded)

    def _term(self, operand: Operand) -> Term:
        if operand in self._terms:
            return self._terms[operand]
        value, dtype, access = operand
        if value in self._places:
            raise Misfit  # it is wanted at another position than the one at which it is computed
        if value < 0 or value in self._stored:
            self.operands.append(operand)
            term = Term("load", dtype, len(self.operands) - 1, varies=self.is_spread(len(self.operands) - 1))
        else:
            operation = self.graph[value].operation
            repeats = math.prod(size for size, stride in zip(self.sizes, access.strides, strict=True) if not stride)
            repeated = operation.cost and repeats > MOST_UNROLLED and access.strides[-1]
            if dtype is not operation.site.out[0] or repeated or self.computed.get(value, 0) >= MOST_UNROLLED:
                raise MustBeStored(value)
            term = self._compute(value, access)
        self._terms[operand] = term
        return term

    def _compute(self, value: int, access: Access) -> Term:
        operation, inputs, _, _ = self.graph[value]
        site, (sizes, _, reads) = operation.site, operation.loops
        accesses = [self._folded_reads[value]] if operation.folds else followed(self.sizes, access, sizes, reads)
        if accesses is None:
            raise Misfit if value in self._places else MustBeStored(value)
        self.computed[value] = self.computed.get(value, 0) + 1
        positions = [0] * len(accesses) if site.reduces else range(len(accesses))
        tensors = [self._term(Operand(inputs[i], site.view(i)[0], a)) for i, a in zip(positions, accesses, strict=True)]
        if site.formula is None:
            return _cast((tensors or list(self._numbers(value).values()))[0], site.out[0])
        if site.reduces:
            kind: Any = "fold" if operation.folds else "unrolled"
            term = _combined(kind, site.formula.result, operation, [_cast(t, site.formula.dtype) for t in tensors])
        else:
            term = _combined("apply", site.formula.result, operation, self._arguments(value, tensors))
        return _cast(term, site.out[0])

    def _numbers(self, value: int) -> dict[str, Term]:
        numbers = self.graph[value].operation.site.numbers
        if value not in self.numbered:
            self.numbered[value] = self.number_count
            self.number_count += len(numbers)
        return {
            name: Term("number", dtype, at) for at, (name, dtype) in enumerate(numbers.items(), self.numbered[value])
        }

    def _arguments(self, value: int, tensors: list[Term]) -> list[Term]:
        site = self.graph[value].operation.site
        assert site.op and site.formula
        terms = self._numbers(value)
        if site.formula.result is _core.bool and site.dtype.is_floating_point:
            # A number is compared with halves as a half.
            terms |= {name: _cast(terms[name], site.dtype) for name in site.formula.operands if name in terms}
        terms |= zip((site.formula.parameters[position] for position in site.tensors), tensors, strict=True)
        dtypes = {"number": site.formula.dtype, "truth": _core.bool, "choice": _core.int64}
        return [_cast(terms[name], dtypes[kind]) for name, kind in site.formula.function.parameters.items()]


def _combined(kind: Any, dtype: DType, subject: Any, operands: Sequence[Term]) -> Term:
    stage = max((operand.stage for operand in operands), default=0) + (kind == "fold")
    return Term(kind, dtype, subject, tuple(operands), stage, kind != "fold" and any(o.varies for o in operands))


def _cast(term: Term, dtype: DType) -> Term:
    # A half is held as a float32 already, and a narrow integer as an int64.
    return term if dtype in (term.dtype, compute_dtype(term.dtype)) else _combined("cast", dtype, None, [term])
