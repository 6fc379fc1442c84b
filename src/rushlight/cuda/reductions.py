"""The launches of a reduction: see `kernels/reduce.cuh`."""

from __future__ import annotations

import math
from typing import NamedTuple

from rushlight import _core
from rushlight.cuda import geometry
from rushlight.cuda.geometry import CODES, COMPUTE_TYPES, Form, by_geometry
from rushlight.cuda.programs import MOST_THREADS, Launch, for_teams, power_of_two
from rushlight.cuda.sources import Unit, reduction_unit
from rushlight.declare import DType, Tensor
from rushlight.declare.declaration import Declaration
from rushlight.toolchain.loops import Axis, ceil_div, in_memory_order

_TOTAL_BYTES = 16  # the largest that a total can be
_BUSY_THREADS = 1 << 18  # about what a large GPU holds at once
_QUADS_WORTH_SPLITTING = 32  # for each thread


class _Plan(NamedTuple):
    fold: Launch
    merge: Launch | None = None
    scratch_bytes: int = 0


def _team_size(results: int, folded: list[Axis], by_rows: bool) -> int:
    """Down columns, the threads of a team read far apart, so teams are only as large as keeps the GPU busy."""
    most = MOST_THREADS if by_rows else power_of_two(_BUSY_THREADS // max(results, 1), 32)
    return power_of_two(ceil_div(geometry.quad_count(folded), 2), most)


def _launch(index: int, unit: Unit, kept: list[Axis], folded: list[Axis], team: int, parts: int, *facts: int) -> Launch:
    grid = for_teams(math.prod(axis[0] for axis in kept), team, parts)
    fixed = geometry.words(*facts), geometry.walk(index, kept, 2), geometry.quads(index, folded, 1)
    return Launch(index, unit.source, unit.name, *grid, "PqPq", *fixed)


@by_geometry
def _plan(declaration: Declaration, dtype: DType, index: int, out: Form, input: Form) -> _Plan:
    unit = reduction_unit(declaration.function.__module__, declaration.name, COMPUTE_TYPES[dtype].name)
    axes = list(zip(input[1], geometry.byte_strides(input), geometry.byte_strides(out), out[1], strict=True))
    kept = in_memory_order([axis[:3] for axis in axes if axis[3] != 1])
    folded = in_memory_order([axis[:2] for axis in axes if axis[3] == 1])
    results, count = math.prod(out[1]), math.prod(axis[0] for axis in folded)
    team = _team_size(results, folded, not kept or not folded or folded[0][1] < kept[0][1])
    parts = min(geometry.quad_count(folded) // (team * _QUADS_WORTH_SPLITTING), _BUSY_THREADS // (results * team))
    if parts < 2:
        return _Plan(_launch(index, unit, kept, folded, team, 1, False, 0, count))
    # The totals lie as [results, parts].
    pitches = [_TOTAL_BYTES * parts * math.prod(axis[0] for axis in kept[:d]) for d in range(len(kept))]
    into: list[Axis] = [(size, stride, pitch) for (size, stride, _), pitch in zip(kept, pitches, strict=True)]
    out_of: list[Axis] = [(size, pitch, stride) for (size, _, stride), pitch in zip(kept, pitches, strict=True)]
    shares: list[Axis] = [(parts, _TOTAL_BYTES)]
    return _Plan(
        _launch(index, unit, into, folded, team, parts, False, _TOTAL_BYTES, count),
        _launch(index, unit, out_of, shares, _team_size(results, shares, True), 1, True, 0, count),
        _TOTAL_BYTES * parts * results,
    )


def reduction(declaration: Declaration, dtype: DType, out: Tensor, input: Tensor) -> None:
    (fold, merge, scratch_bytes), (to, source) = _plan((out, input), declaration, dtype)
    if merge is None:
        fold(to, CODES[out.dtype], source, CODES[input.dtype])
        return
    scratch = out.new_empty(scratch_bytes, dtype=_core.uint8)
    fold(scratch.data_ptr(), 0, source, CODES[input.dtype])
    merge(to, CODES[out.dtype], scratch.data_ptr(), 0)
