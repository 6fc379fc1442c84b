"""Gather and scatter: see `kernels/indexing.cu`."""

from __future__ import annotations

import math

from rushlight import _core
from rushlight.backends.settings import are_deterministic_algorithms_enabled
from rushlight.cuda import geometry
from rushlight.cuda.geometry import CODES, Form, by_geometry
from rushlight.cuda.programs import Launch, for_threads, source_of
from rushlight.declare import Tensor
from rushlight.operators.gathering import MULTIPLY, REPLACE
from rushlight.toolchain.loops import Axis, in_memory_order, merged


def _axes(table: Form, items: Form, index: Form, dim: int) -> tuple[list[Axis], list[Axis]]:
    """The axes of the items along which the slots differ, and those along which only the index tells them apart."""
    spread, index_ndim = len(items[1]) - len(table[1]) + 1, len(index[1])
    if not (
        0 <= dim < len(table[1]) and table[0] is items[0] and spread >= 0 and index_ndim in (spread, len(items[1]))
    ):
        raise RuntimeError("the index does not fit its operands")
    first = dim if index_ndim == spread else 0
    in_table, in_items, in_index = map(geometry.byte_strides, (table, items, index))
    distinct: list[Axis] = []
    chosen: list[Axis] = []
    for d, size in reversed(list(enumerate(items[1]))):
        is_chosen, is_indexed = dim <= d < dim + spread, first <= d < first + index_ndim
        own = d if d < dim else d - spread + 1
        if (not is_chosen and size > table[1][own]) or (is_indexed and size != index[1][d - first]):
            shapes = [list(form[1]) for form in (index, table, items)]
            raise RuntimeError("an index of shape {} does not fit shapes {} and {}".format(*shapes))
        axis = size, 0 if is_chosen else in_table[own], in_items[d], in_index[d - first] if is_indexed else 0
        (chosen if is_chosen else distinct).append(axis)
    return distinct, chosen


@by_geometry
def _plan(dim: int, from_end: bool, mode: int, name: str, gpu: int, table: Form, items: Form, index: Form) -> Launch:
    """With no `name` it is a scatter whose items go in any order, for which replacing needs no atomics."""
    distinct, chosen = _axes(table, items, index, dim)
    in_turn = merged(chosen) if name == "scatter_in_turn" else []
    shared = in_memory_order(distinct if in_turn else distinct + chosen, leader=1)
    name = name or ("scatter_in_turn" if mode == REPLACE else "scatter_atomically")
    facts = geometry.words(CODES[table[0]], mode, table[1][dim], table[2][dim] * table[0].itemsize, from_end)
    fixed = facts, geometry.walk(gpu, shared, 3), geometry.walk(gpu, in_turn, 3)
    return Launch(gpu, source_of("indexing.cu"), name, *for_threads(math.prod(a[0] for a in shared)), "PPP", *fixed)


def _run(table: Tensor, items: Tensor, index: Tensor, dim: int, from_end: bool, mode: int, name: str) -> None:
    launch, addresses = _plan((table, items, index), dim, from_end, mode, name)
    launch(*addresses)


def gather(items: Tensor, table: Tensor, index: Tensor, dim: int, from_end: bool) -> None:
    _run(table, items, index, dim, from_end, REPLACE, "gather")


def scatter(table: Tensor, items: Tensor, index: Tensor, dim: int, from_end: bool, mode: int) -> None:
    if table.is_complex() and mode > MULTIPLY:
        raise NotImplementedError("elements of this dtype cannot be combined in that way")
    ordered = are_deterministic_algorithms_enabled() or (table.dtype is _core.complex128 and mode == MULTIPLY)
    _run(table, items, index, dim, from_end, mode, "scatter_in_turn" if ordered else "")
