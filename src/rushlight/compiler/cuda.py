"""Kernels for CUDA: their source, and their launch. See cuda/kernels/fused.cuh."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rushlight import _core
from rushlight.compiler.axes import merged
from rushlight.compiler.terms import Kernel, Term, in_order
from rushlight.compiler.writing import Fold, Source, braced
from rushlight.cuda.geometry import words
from rushlight.cuda.programs import MOST_THREADS, Launch, for_teams, power_of_two
from rushlight.declare import UntypedStorage, journal

_BUSY_THREADS = 1 << 18  # about what a large GPU holds at once
_THREAD_WORK = 8  # the fewest folded positions that are worth a thread
_PART_WORK = 64  # and the fewest for each thread that are worth a second launch


class _CudaSource(Source):
    """A pass over a team's elements, the merging of its totals, and so on by turns."""

    def _item(self, operand: int) -> str:
        return f"at.item<{self.item_type(operand)}>({operand})"

    def _computing(self, roots: list[Term], stores: list[tuple[int, Term]]) -> tuple[list[str], list[str]]:
        terms = in_order([*roots, *(term for _, term in stores)], self.kernel.folds)
        lines = [line for term in terms for line in self.statement(term, self._item)]
        return lines, self.stores(stores, terms, self._item)

    def _pass(self, number: int) -> Iterator[str]:
        folds = {term: Fold(term.subject) for term in self.folds_of_pass(number)}
        totals = {term: f"{self.names[term]}_total" for term in folds}
        yield from (f"{fold.total} {totals[term]} = {fold.start};" for term, fold in folds.items())
        lines, stores = self._computing([term.operands[0] for term in folds], self.stores_of_pass(number))
        lines += [f"{totals[t]} = {fold.add(totals[t], self.names[t.operands[0]])};" for t, fold in folds.items()]
        yield from braced("team.each([&](const Position<Given>& at)", lines + stores)[:-1]
        yield "});"
        for term, fold in folds.items():
            combine = f"[]({fold.total} a, {fold.total} b) {{ return {fold.call('combine', 'a', 'b')}; }}"
            yield f"whole = team.finish({self.kernel.folds.index(term)}, {totals[term]}, {combine});"
            yield self.declared(term, fold.call("finish", totals[term], "args.folded"))
        lines, stores = self._computing([], self.stores_of_totals(number + 1))
        if stores:
            yield from braced(
                "if (whole && team.leads())", ["const Position<Given>& at = team.corner;", *lines, *stores]
            )

    def text(self, kept_axes: int, axes: int) -> str:
        kernel = self.kernel
        body = [*self.numbers("args.numbers"), "const Team<Given> team(args);", *["bool whole;"] * bool(kernel.folds)]
        body += [line for number in range(kernel.passes) for line in self._pass(number)]
        given = f"using Given = Arguments<{len(kernel.operands)}, {kernel.number_count or 1}, {kept_axes}, {axes}>;\n"
        lines = ['#include "fused.cuh"\n', "namespace fused {", *self.heading(with_folds=True), given]
        return "\n".join([*lines, *braced("RL_KERNEL(fused_kernel, Given)", body), "}\n"])


class GpuProgram:
    """A kernel on one GPU, with everything about its launch that follows from its geometry."""

    def __init__(self, kernel: Kernel, device: _core.device) -> None:
        sizes, (_, *strides) = merged(kernel.sizes, [kernel.order, *(o.access.strides for o in kernel.operands)])
        totals = next((strides[at] for at, _ in kernel.stores if not kernel.is_spread(at)), None)
        axes = [(size, *(each[dim] for each in strides)) for dim, size in enumerate(sizes)][::-1]
        folded = [totals is not None and not totals[dim] for dim in range(len(sizes))][::-1]
        kept = [axis for axis, folds in zip(axes, folded, strict=True) if not folds] or [(1, *[0] * len(strides))]
        axes = kept + [axis for axis, folds in zip(axes, folded, strict=True) if folds]
        self.source = _CudaSource(kernel).text(len(kept), len(axes))

        teams = math.prod(axis[0] for axis in kept)
        # Down columns, the threads of a team read far apart, so teams are only as large as keeps the GPU busy.
        most = MOST_THREADS if folded and folded[0] else power_of_two(_BUSY_THREADS // teams, 32)
        team = power_of_two(kernel.count // _THREAD_WORK, most)
        parts = min(kernel.count // (team * _PART_WORK), _BUSY_THREADS // (teams * team), 2**15)
        parts = max(parts, 1) if kernel.passes == 1 else 1
        self._device, self._partial_bytes = device, 8 * teams * parts * len(kernel.folds) * (parts > 1)
        self._offsets = [operand.access.offset * operand.dtype.itemsize for operand in kernel.operands]
        layout = f"{len(kernel.operands)}q{8 * (kernel.number_count or 1)}s2q"
        fixed = words(teams, kernel.count, parts, *(number for axis in axes for number in axis))
        shapes = [for_teams(teams, team, parts), *[for_teams(teams, power_of_two(parts, MOST_THREADS))] * (parts > 1)]
        with journal.span("compile", "layer"):
            self._launches = [Launch(device.index or 0, self.source, "fused_kernel", *s, layout, fixed) for s in shapes]

    def calls(self, storages: Sequence[UntypedStorage], numbers: bytes) -> list[Callable[[], object]]:
        """What launches it on the memory of its operands."""
        partials = _core.unallocated_storage(self._partial_bytes, self._device)
        addresses = map(int.__add__, map(_core.unforced_address, storages), self._offsets)
        given = *addresses, numbers, _core.unforced_address(partials)
        launches = [partial(launch, *given, gathering) for gathering, launch in enumerate(self._launches)]
        return [*launches, partials.nbytes]  # which keeps it alive until then
