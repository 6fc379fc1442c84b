"""Decides which values of a graph are stored, and which kernel stores each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rushlight import _core
from rushlight.compiler.terms import Kernel, Misfit, MustBeStored, Node

# A kernel passes over the elements behind a total again only if they are still in the cache.
MOST_REVISITED = 1 << 18
_MOST_REVISITED_ROWS = 1 << 11
_MOST_OPERANDS, _MOST_FOLDS, _MOST_TERMS = 48, 8, 1024
_MOST_WORDS = 500  # of its arguments, which CUDA limits
_MOST_CANDIDATES = 4


class Step(NamedTuple):
    """A kernel or, for one value that is not worth a kernel, its eager operator."""

    members: Sequence[int]
    kernel: Kernel | None
    spoilt: list[int]  # the values that must first move out of the memory that it writes to


def _is_reasonable(kernel: Kernel) -> bool:
    words = (len(kernel.operands) + 1) * (len(kernel.sizes) + 2) + kernel.number_count
    if len(kernel.operands) > _MOST_OPERANDS or len(kernel.folds) > _MOST_FOLDS or len(kernel.terms) > _MOST_TERMS:
        return False
    most = MOST_REVISITED if kernel.folded and kernel.folded[-1] else _MOST_REVISITED_ROWS
    return words <= _MOST_WORDS and (kernel.passes == 1 or kernel.count <= most)


def _is_worth_compiling(kernel: Kernel) -> bool:
    work = max(kernel.graph[value].operation.work for value in kernel.computed)
    return len(kernel.computed) > 1 and work >= _core.least_deferred()


def _touched(kernel: Kernel) -> set[int]:
    """The values that it computes, or reads a fair share of its work from."""
    work = math.prod(kernel.sizes)
    read = {
        value
        for value, _, (strides, _) in kernel.loaded
        if value >= 0 or math.prod(n for n, stride in zip(kernel.sizes, strides, strict=True) if stride) * 8 > work
    }
    return read | set(kernel.computed)


def _joined(graph: Sequence[Node], stored: set[int], kernels: list[Kernel], alone: Kernel) -> bool:
    """Adds a value to one of the kernels that touch the same values, if one has room for it."""
    needs, wanted = {operand.value for operand in alone.loaded}, _touched(alone)
    tries = 0
    for position in reversed(range(len(kernels))):
        kernel = kernels[position]
        if wanted & _touched(kernel) and (tries := tries + 1) <= _MOST_CANDIDATES:
            try:
                if _is_reasonable(larger := Kernel(graph, [*kernel.members, *alone.members], stored)):
                    kernels[position] = larger
                    return True
            except (Misfit, MustBeStored):
                pass
        if needs.intersection(kernel.members):
            break  # it cannot run before what it reads
    return False


def _grouped(graph: Sequence[Node], stored: set[int]) -> list[Kernel]:
    kernels: list[Kernel] = []
    for value in sorted(stored):
        alone = Kernel(graph, [value], stored)
        if not _is_reasonable(alone):
            inner = sorted(alone.computed)
            raise MustBeStored(inner[(len(inner) - 1) // 2])
        if not _joined(graph, stored, kernels, alone):
            kernels.append(alone)
    return kernels


def _groups(graph: Sequence[Node]) -> Iterator[tuple[Sequence[int], Kernel | None]]:
    stored = {value for value, node in enumerate(graph) if node.wanted or node.operation.folds}
    while True:
        try:
            kernels = _grouped(graph, stored)
            break
        except MustBeStored as needed:
            stored.add(needed.value)
    done: set[int] = set()
    for kernel in kernels:
        if _is_worth_compiling(kernel):
            yield kernel.members, kernel
        else:
            yield from (([value], None) for value in sorted(kernel.computed.keys() - done))
            done.update(kernel.computed)


def plan(graph: Sequence[Node], fuses: bool = True) -> list[Step]:
    """The steps that compute what is wanted. Without `fuses`, they are the eager operators."""
    groups = list(_groups(graph)) if fuses else [([value], None) for value in range(len(graph))]
    steps: list[Step] = []
    read_later: set[int] = set()
    for members, kernel in reversed(groups):
        spoilt = [
            old
            for member in members
            if (old := graph[member].overwrites) is not None
            and (old in read_later or (kernel and kernel.spoils(member)))
        ]
        steps.append(Step(members, kernel, spoilt))
        read_later.update((operand.value for operand in kernel.loaded) if kernel else graph[members[0]].inputs)
    return steps[::-1]
