"""Kernels for the CPU: how their loops are cut into blocks, their C++ source, and their launch. See csrc/fused.h."""

from __future__ import annotations

import ctypes
import math
import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from rushlight import _core
from rushlight.compiler.axes import merged
from rushlight.compiler.planning import MOST_REVISITED
from rushlight.compiler.terms import Kernel, Term, in_order
from rushlight.compiler.writing import ITEMS, Source, braced, held_as
from rushlight.declare import DType, UntypedStorage, journal, kernel_table
from rushlight.formulas.cpp import usual_tests
from rushlight.tensors.dtypes import BUILT_IN
from rushlight.toolchain import cpp_compiler
from rushlight.toolchain.loops import ceil_div

_PRELUDE = '#include "fused.h"\n'
_BLOCK_ITEMS, _MOST_KEPT = 8192, 1024  # as in fused.h
_BUFFERED_ITEMS = 2048  # in a block that is read again, and so should stay in the nearest cache
_MOST_STAGED = 8
_LEAST_COLUMNS = 16  # a shorter axis is not worth vectorising, even if it is the contiguous one
_CROSSWISE_COLUMNS = 128  # of a block that has an operand which runs down its rows
_GRAIN, _PART_WORK, _WANTED_TASKS = 1 << 15, 1 << 16, 64


class _Blocks:
    """A kernel's axes, with those of the columns and the rows first, and the tile of each."""

    def __init__(self, kernel: Kernel) -> None:
        # An axis that is folded never merges with one that is kept, since the totals' stride is zero only there.
        sizes, (_, *strides) = merged(kernel.sizes, [kernel.order, *(o.access.strides for o in kernel.operands)])
        totals = [strides[at] for at, _ in kernel.stores if not kernel.is_spread(at)]
        axes = [
            (size, bool(totals) and not totals[0][dim], [each[dim] for each in strides])
            for dim, size in reversed(list(enumerate(sizes)))
        ]
        idle = (1, False, [0] * len(strides))
        axes = axes or [idle]
        column = next((axis for axis in axes if axis[0] >= _LEAST_COLUMNS), max(axes, key=lambda axis: axis[0]))
        axes.remove(column)
        self.by_columns = bool(totals) and not column[1]
        rows = [axis for axis in axes if axis[1] or not self.by_columns] or [idle]
        across = [at for at, stride in enumerate(column[2]) if stride > 1]
        row = next((axis for axis in rows if any(axis[2][at] == 1 for at in across)), rows[0])
        if row is not idle:
            axes.remove(row)
        self.sizes, self.folded, self.strides = zip(column, row, *axes, strict=True)
        self.kept_axis = 0 if self.by_columns else 1 if totals and not row[1] else -1
        crosswise = [at for at in across if row[2][at] == 1 and row[0] >= _LEAST_COLUMNS]
        self.staged = self._stage(kernel, crosswise)
        self.tiles = [*self._tile(kernel, bool(crosswise)), *(1 for _ in axes)]
        self.counts = list(map(ceil_div, self.sizes, self.tiles))
        self.blocks = math.prod(count for count, folded in zip(self.counts, self.folded, strict=True) if folded)
        self.tasks = math.prod(self.counts) // self.blocks
        self.task_work = ceil_div(math.prod(self.sizes), self.tasks)
        splits = min(self.blocks, self.task_work // _PART_WORK, _WANTED_TASKS // self.tasks)
        self.parts = max(1, splits) if kernel.passes == 1 else 1

    def _stage(self, kernel: Kernel, crosswise: list[int]) -> dict[int, DType]:
        """The operands that pass through a buffer, and their dtype there. What is only copied keeps its bits."""
        copied = {operand for at, term in kernel.stores if term.kind == "load" for operand in (at, term.subject)}
        totals = {at for at, _ in kernel.stores if not kernel.is_spread(at)}
        staged = {at: kernel.operands[at].dtype for at in crosswise}
        for at, operand in enumerate(kernel.operands):
            if operand.dtype is _core.float16 and self.strides[0][at] and at not in copied:
                staged[at] = _core.float32
        return dict([(at, dtype) for at, dtype in staged.items() if at not in totals][:_MOST_STAGED])

    def _tile(self, kernel: Kernel, crosswise: bool) -> tuple[int, int]:
        buffered = kernel.folds or (self.staged and not crosswise)
        items = _BLOCK_ITEMS if not buffered else 4 * _MOST_KEPT if self.by_columns else _BUFFERED_ITEMS
        width = _CROSSWISE_COLUMNS if crosswise else _MOST_KEPT if self.by_columns else items
        revisited = max(1, MOST_REVISITED // kernel.count) if kernel.passes > 1 else _MOST_KEPT
        columns = min(self.sizes[0], width, revisited if self.by_columns else width)
        return columns, min(self.sizes[1], items // columns, _MOST_KEPT, items if self.by_columns else revisited)

    def packed(self) -> list[int]:
        """The axes. Folded ones count fastest, so that the blocks of a task have consecutive numbers."""
        periods, period = {}, 1
        for dim in sorted(range(len(self.sizes)), key=lambda dim: not self.folded[dim]):
            periods[dim], period = period, period * self.counts[dim]
        columns = zip(self.sizes, self.tiles, self.counts, strict=True)
        return [number for dim, facts in enumerate(columns) for number in (*facts, periods[dim], *self.strides[dim])]


class _CpuSource(Source):
    """A pass over a task's elements, a loop over its totals, and so on by turns."""

    def __init__(self, kernel: Kernel, blocks: _Blocks) -> None:
        super().__init__(kernel)
        self.by_columns, self.staged = blocks.by_columns, blocks.staged
        self.column_strides = [1 if at in self.staged else stride for at, stride in enumerate(blocks.strides[0])]
        # What follows from the totals alone is computed once for each, and kept in an array.
        self.per_total = {term for term in kernel.terms if term.stage and not term.varies}
        self.carried: dict[Term, int] = {}  # costly terms, and the pass that computes them for later ones
        self.passes = [self._terms_of_pass(number) for number in range(kernel.passes)]

    def _terms_of_pass(self, number: int) -> list[Term]:
        earlier: dict[Term, int] = {}
        for before in reversed(range(number)):
            earlier |= dict.fromkeys(self._needed(before), before)
        costly = {t for t in earlier if t.varies and any(_cost(part) for part in in_order([t], self.per_total))}
        terms = in_order(self._roots(number), self.per_total | costly)
        self.carried |= {term: earlier[term] for term in terms if term in costly}
        return terms

    def _roots(self, number: int) -> list[Term]:
        return [fold.operands[0] for fold in self.folds_of_pass(number)] + [
            term for _, term in self.stores_of_pass(number)
        ]

    def _needed(self, number: int) -> list[Term]:
        return in_order(self._roots(number), self.per_total | {t for t, at in self.carried.items() if at < number})

    def _item(self, operand: int) -> str:
        index = {0: "0", 1: "i"}.get(self.column_strides[operand])
        return f"row{operand}[{index}]" if index else _stepped_item(operand)

    def _pointers(self, operands: Sequence[int], block: str, row: str) -> list[str]:
        return [f"auto* const row{at} = {block}.row<{self.item_type(at)}>({at}, {row});" for at in operands]

    def _element(self, number: int, hopeful: bool) -> tuple[list[str], list[str]]:
        """The statements of a pass that are the same along a row, and those for each element."""
        before: list[str] = []
        inside: list[str] = []
        steady: set[Term] = set()
        for term in self.passes[number]:
            carry = f"{self.names[term]}_carried.items[(number - task.first) * span + r * columns + i]"
            if term in self.per_total:
                lines = [self.declared(term, f"{self._array(term)}[{'i' if self.by_columns else 'r * pitch'}]")]
                is_steady = not self.by_columns
            elif self.carried.get(term, number) < number:
                lines, is_steady = [self.declared(term, carry)], False
            else:
                lines = list(self.statement(term, self._item))
                is_steady = not self.column_strides[term.subject] if term.kind == "load" else steady >= {*term.operands}
                if hopeful and not is_steady and (usual := self._usual(term)):
                    lines = [
                        f"unusual |= {usual} ? 0 : -1;",
                        self.declared(term, f"{usual} ? {self.applied(term)} : 0"),
                    ]
            (before if is_steady else inside).extend(lines)
            if is_steady:
                steady.add(term)
            if self.carried.get(term) == number:
                inside.append(f"{carry} = {self.names[term]};")
        for fold in self.folds_of_pass(number):
            inside.append(f"{self.names[fold]}_totals.items[r * columns + i] = {self.names[fold.operands[0]]};")
        return before, inside + self.stores(self.stores_of_pass(number), self.passes[number], self._item)

    def _usual(self, term: Term) -> str:
        """The test that lets a term take its quick method, if it has one."""
        if term.kind != "apply":
            return ""
        body, element = term.subject.body, term.subject.body.functions["element"]
        known = dict(zip(element.parameters, (self.names[operand] for operand in term.operands), strict=True))
        return " & ".join(sorted(set(usual_tests(element.body, body.category, known))))

    def _pass(self, number: int) -> Iterator[str]:
        terms, stores, folds = self.passes[number], self.stores_of_pass(number), self.folds_of_pass(number)
        operands = [term.subject for term in terms if term.kind == "load"] + [at for at, _ in stores]
        self.seen_as = [self.staged.get(at, operand.dtype) for at, operand in enumerate(self.kernel.operands)]
        staged = [at for at in operands if at in self.staged]
        before = self._pointers([at for at in operands if at not in staged], "block", "r")
        before += [f"auto* const row{at} = staged{at}.items + r * columns;" for at in staged]
        before += [f"const int64_t step{at} = block.stride({at}, 0);" for at in operands if self.column_strides[at] > 1]
        steady, inside = self._element(number, hopeful=False)
        columns = "for (int64_t i = 0; i < columns; ++i)"
        rows = [*before, *steady]
        # See Note [Usual arguments] in maths.h. A row may be done twice only if it overwrites nothing that it reads.
        _, quick = self._element(number, hopeful=True)
        if interleaved := _waits_on_roundings(terms):
            quick, inside = ([*lines, "interleaver.bytes[i] = i;"] for lines in (quick, inside))
        if quick != inside and all(self.kernel.graph[member].overwrites is None for member in self.kernel.members):
            rows += ["int unusual = 0;", "#pragma omp simd reduction(| : unusual)", *braced(columns, quick)]
            rows.append("if (!unusual) continue;")
        rows += ["#pragma omp simd", *braced(columns, inside)]
        body = ["const Block<Given> block(arguments, number);", "const int64_t columns = block.columns;"]
        body += ["Interleaver interleaver;"] * interleaved
        body += [f"Staged<{ITEMS[self.staged[at]]}, {self.item_type(at)}> staged{at};" for at in staged]
        body += [f"staged{at}.load(block, {at});" for at in staged if at not in dict(stores)]
        body += braced("for (int64_t r = 0; r < block.rows; ++r)", rows)
        body += [f"staged{at}.store(block, {at});" for at in staged if at in dict(stores)]
        body += [f"{self.names[fold]}_totals.fold(block);" for fold in folds]
        yield from braced("for (int64_t number = task.first; number < task.last; ++number)", body)

    def _array(self, term: Term) -> str:
        return f"{self.names[term]}_totals.results" if term.kind == "fold" else f"{self.names[term]}_kept"

    def _totals(self, stage: int) -> Iterator[str]:
        """What follows from the folds that have just finished."""
        stores = self.stores_of_totals(stage)
        used = dict.fromkeys(term for terms in self.passes for term in terms if term in self.per_total)
        kept = [term for term in used if term.stage == stage and term.kind != "fold"]
        terms = in_order([*(term for _, term in stores), *kept], self.kernel.folds)
        operands = [term.subject for term in terms if term.kind == "load"] + [at for at, _ in stores]
        self.seen_as = [operand.dtype for operand in self.kernel.operands]
        before = self._pointers(operands, "task.corner", "0")
        before += [f"const int64_t step{at} = task.corner.stride({at}, {int(not self.by_columns)});" for at in operands]
        inside: list[str] = []
        for term in terms:
            is_fold = term.kind == "fold"
            inside += (
                [self.declared(term, f"{self._array(term)}[i]")] if is_fold else self.statement(term, _stepped_item)
            )
        inside += [f"{self._array(term)}[i] = {self.names[term]};" for term in kept]
        inside += self.stores(stores, terms, _stepped_item)
        yield from (f"Stored<{held_as(term.dtype)}> {self._array(term)}[kMostKept];" for term in kept)
        if inside:
            yield from braced("", [*before, *braced("for (int64_t i = 0; i < task.kept; ++i)", inside)])

    def _task(self) -> Iterator[str]:
        yield "const Task<Given> task(arguments, position);"
        for number in range(self.kernel.passes):
            folds = self.folds_of_pass(number)
            for fold in folds:
                types = f"{held_as(fold.operands[0].dtype)}, {held_as(fold.dtype)}, Given"
                yield f"Totals<{types}> {self.names[fold]}_totals(task, {self.kernel.folds.index(fold)});"
            yield from self._pass(number)
            if folds:
                yield f"if (!({' & '.join(f'{self.names[fold]}_totals.finish()' for fold in folds)})) continue;"
                yield from self._totals(number + 1)

    def text(self) -> str:
        kernel = self.kernel
        counts = f"{len(kernel.operands)}, {kernel.number_count or 1}, {len(kernel.folds) or 1}"
        body = list(self.numbers("arguments.numbers"))
        if kernel.passes > 1:
            body += ["const int64_t pitch = arguments.kept_axis > 0;"] * (not self.by_columns)
            body += ["const int64_t span = arguments.axes[0].tile * arguments.axes[1].tile;"] * bool(self.carried)
        body += [f"Carried<{held_as(t.dtype)}> {self.names[t]}_carried(arguments.blocks * span);" for t in self.carried]
        body += braced("for (int64_t position = begin; position < end; ++position)", list(self._task()))
        lines = ["namespace rushlight::cpu::fused {", *self.heading(with_folds=False)]
        lines += [f"using Given = Arguments<{counts}>;\n", *braced("RL_FUSED_KERNEL(Given)", body), "}\n"]
        return "\n".join(lines)


def _cost(term: Term) -> int:
    return term.subject.cost if term.kind in ("apply", "unrolled") else 0


def _waits_on_roundings(terms: Sequence[Term]) -> bool:
    """Whether a loop is a long chain through halves. Rounding to bfloat16 is quick, so that takes a costly term too."""
    halves = [term.dtype for term in terms if term.kind == "cast" and term.dtype in (_core.float16, _core.bfloat16)]
    return len(halves) > 1 and (_core.float16 in halves or any(map(_cost, terms)))


def _stepped_item(operand: int) -> str:
    return f"row{operand}[i * step{operand}]"


@cache
def _backend() -> ctypes.CDLL:
    library = ctypes.CDLL(kernel_table.library_path(kernel_table.instruction_set))
    run, converter = library.rushlight_run_in_chunks, library.rushlight_converter
    run.argtypes, run.restype = (ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p), None
    converter.argtypes, converter.restype = (ctypes.c_uint8, ctypes.c_uint8), ctypes.c_void_p
    return library


def _converters(kernel: Kernel, blocks: _Blocks) -> Iterator[int]:
    """For each operand, the routine that would take it into its buffer or, if it is stored, out of that."""
    for at, operand in enumerate(kernel.operands):
        types = [BUILT_IN.index(dtype) for dtype in (blocks.staged.get(at, operand.dtype), operand.dtype)]
        yield _backend().rushlight_converter(*(types[::-1] if at in dict(kernel.stores) else types))


@cache
def _loaded(source: str) -> int:
    """The address of the kernel in `source`. Its library stays loaded."""
    with journal.span("compile", "layer"):
        library = ctypes.CDLL(str(cpp_compiler.library("fused", _PRELUDE, source)))
    return ctypes.cast(library.kernel, ctypes.c_void_p).value or 0


class Program:
    """A kernel, compiled, with everything about its launch that follows from its geometry."""

    def __init__(self, kernel: Kernel) -> None:
        blocks = _Blocks(kernel)
        self.source = _CpuSource(kernel, blocks).text()
        self._entry, self._run = _loaded(self.source), _backend().rushlight_run_in_chunks
        self._tasks, self._parts = blocks.tasks, blocks.parts
        weight = len(kernel.operands) + 8 * sum(map(_cost, kernel.terms))
        self._grain = max(1, 2 * _GRAIN * blocks.parts // (blocks.task_work * weight))
        self._offsets = [operand.access.offset * operand.dtype.itemsize for operand in kernel.operands]
        self._addresses = struct.Struct(f"{len(kernel.operands)}q")
        self._partial_bytes = blocks.tasks * blocks.parts * len(kernel.folds) * _MOST_KEPT * 8
        sites = [fold.subject.site for fold in kernel.folds]
        bodies = [loop for site in sites for loop in _core.reduction_loops(site.op, site.formula.dtype)] or [0] * 5
        facts = [blocks.blocks, blocks.parts, kernel.count, blocks.kept_axis, len(blocks.sizes), *bodies]
        self._facts = array("q", [*facts, *_converters(kernel, blocks), *blocks.packed()]).tobytes()

    def calls(self, storages: Sequence[UntypedStorage], numbers: bytes) -> list[Callable[[], object]]:
        """What launches it on the memory of its operands."""
        addresses = map(int.__add__, map(_core.unforced_address, storages), self._offsets)
        given = self._addresses.pack(*addresses) + (numbers or bytes(8))
        if self._parts == 1:
            return [partial(self._run, self._tasks, self._grain, self._entry, given + bytes(16) + self._facts)]
        partials = _core.unallocated_storage(self._partial_bytes, _core.cpu)
        first, second = (given + struct.pack("2q", _core.unforced_address(partials), n) + self._facts for n in (0, 1))
        return [
            partial(self._run, self._tasks * self._parts, self._grain, self._entry, first),
            partial(self._run, self._tasks, self._tasks, self._entry, second),
            partials.nbytes,  # which keeps it alive until then
        ]
