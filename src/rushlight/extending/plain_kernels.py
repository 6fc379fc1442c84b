"""Hand-written kernels said again in simpler operators, for a device that does not supply them.

Each has the arguments of its namesake in `csrc/cpu/`, and comes after the rule's checks. The fused kernels that are not
here are replaced one level up, by their operator's `decomposition`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

from rushlight import _core
from rushlight.declare import Ints, Tensor, ops

PLAIN_KERNELS: dict[str, Callable[..., None]] = {}


def plain_kernel(function: Callable[..., None]) -> Callable[..., None]:
    PLAIN_KERNELS[function.__name__] = function
    return function


def _widened(tensor: Tensor) -> Tensor:
    """The tensor in the type that the CPU's kernels compute in, with at least one dimension."""
    inexact = tensor.is_floating_point() or tensor.is_complex()
    return ops.atleast_1d(tensor.to(_core.promote_types(tensor.dtype, _core.float32 if inexact else _core.int64)))


def _deliver(out: Tensor | None, result: Tensor) -> None:
    if out is not None:
        out.copy_(result.reshape(out.shape))


def _positions(tensor: Tensor, dim: int) -> Tensor:
    """Each element's position along `dim`."""
    shape = [size if d == dim else 1 for d, size in enumerate(tensor.shape)]
    return ops.arange(shape[dim], device=tensor.device).view(shape).expand(tensor.shape)


@plain_kernel
def softmax(out: Tensor, input: Tensor, dim: int, log: bool) -> None:
    if input.numel():
        scores = _widened(input)
        shifted = scores - scores.amax(dim, True)
        total = shifted.exp().sum(dim, True)
        out.copy_(shifted - total.log() if log else shifted.exp() / total)


@plain_kernel
def row_variance(out: Tensor, input: Tensor, divisor: float, root: bool) -> None:
    if out.numel():
        rows = _widened(input).reshape(out.numel(), input.numel() // out.numel())
        variance = (rows - rows.mean(1, True)).square().sum(1) / divisor
        _deliver(out, variance.sqrt() if root else variance)


def _doubling_steps(length: int, dim: int, reverse: bool) -> Iterator[tuple[Any, Any]]:
    """The keys of the earlier and the later elements that meet at each step of a scan, 1, 2, 4... apart."""
    for power in range(max(length - 1, 0).bit_length()):
        head, tail = ((*[slice(None)] * dim, part) for part in (slice(None, -(2**power)), slice(2**power, None)))
        yield (tail, head) if reverse else (head, tail)


def _scan(out: Tensor, input: Tensor, dim: int, reverse: bool, combine: Callable[[Tensor, Tensor], Tensor]) -> None:
    totals = _widened(input).clone()
    for earlier, later in _doubling_steps(totals.shape[dim], dim, reverse):
        totals[later] = combine(totals[earlier], totals[later])
    _deliver(out, totals)


@plain_kernel
def scan_sum(out: Tensor, input: Tensor, dim: int, reverse: bool) -> None:
    _scan(out, input, dim, reverse, ops.add)


@plain_kernel
def scan_product(out: Tensor, input: Tensor, dim: int) -> None:
    _scan(out, input, dim, False, ops.mul)


@plain_kernel
def scan_log_sum(out: Tensor, input: Tensor, dim: int) -> None:
    def add_logarithms(total: Tensor, x: Tensor) -> Tensor:
        rises = x.real > total.real
        high, low = ops.where(rises, x, total), ops.where(rises, total, x)
        return ops.where(high.real.isinf() & ~low.isnan(), high, high + (low - high).exp().log1p())

    if not input.is_complex():
        _scan(out, input, dim, False, add_logarithms)
        return
    # The branch of a complex logarithm depends on the order of the additions, so these are taken one at a time.
    totals = _widened(input).clone()
    for before, current in zip(totals.unbind(dim), totals.unbind(dim)[1:], strict=False):
        current.copy_(add_logarithms(before, current))
    _deliver(out, totals)


@plain_kernel
def scan_linked(out: Tensor, input: Tensor, links: Tensor, dim: int, reverse: bool) -> None:
    totals, factors = _widened(input).clone(), _widened(links).roll(-1 if reverse else 0, dim)
    for earlier, later in _doubling_steps(totals.shape[dim], dim, reverse):
        totals[later] += totals[earlier] * factors[later]
        factors[later] = factors[earlier] * factors[later]
    _deliver(out, totals)


@plain_kernel
def find_extreme(input: Tensor, values: Tensor | None, positions: Tensor, dim: int, largest: bool) -> None:
    lines = ops.atleast_1d(input)
    if not lines.shape[dim]:
        raise IndexError(f"cannot reduce over dimension {dim}, whose size is zero")
    best = lines.amax(dim, True) if largest else lines.amin(dim, True)
    first = ops.where((lines == best) | lines.isnan(), _positions(lines, dim), lines.shape[dim]).amin(dim, True)
    _deliver(positions, first)
    _deliver(values, lines.gather(dim, first))


@plain_kernel
def scan_extreme(input: Tensor, values: Tensor, positions: Tensor, dim: int, largest: bool) -> None:
    lines = ops.atleast_1d(input)
    _scan(values, lines, dim, False, ops.maximum if largest else ops.minimum)
    is_record = (lines == values) | lines.isnan()
    _scan(positions, ops.where(is_record, _positions(lines, dim), 0), dim, False, ops.maximum)
    _deliver(values, lines.gather(dim, ops.atleast_1d(positions)))


@plain_kernel
def pick_by_weight(weights: Tensor, units: Tensor, out: Tensor) -> None:
    totals = _widened(weights).cumsum(-1)
    wholes = totals[..., -1:]
    if not (weights.amin().item() >= 0 and wholes.amin().item() > 0 and wholes.isfinite().all()):
        raise RuntimeError("expected finite weights that are not negative, and a positive weight in every row")
    out.copy_(ops.searchsorted(totals.div(wholes).double(), units, right=True))


@plain_kernel
def search_sorted(sequence: Tensor, values: Tensor, out: Tensor, rows: int, right: bool) -> None:
    def below(a: Tensor, b: Tensor) -> Tensor:
        return (a < b) | (b.isnan() & ~a.isnan())

    if not out.numel():
        return
    sequence, values = sequence.reshape(rows, sequence.shape[-1]), values.reshape(rows, -1)
    length, found = sequence.shape[1], ops.zeros_like(values, dtype=_core.int64)
    for power in reversed(range(length.bit_length())):
        further = (found + 2**power).clamp(max=length)
        passed = sequence.gather(1, further - 1)
        found = ops.where(~below(values, passed) if right else below(passed, values), further, found)
    _deliver(out, found)


@plain_kernel
def nonzero(out: Tensor, mask: Tensor) -> None:
    flags = mask.reshape(-1)
    # The false elements all go to slot 0, and the true ones to the slots after it in turn.
    slots = out.new_empty(out.shape[1] + 1).scatter_(0, flags.cumsum(0) * flags, _positions(flags, 0))[1:]
    for dim in reversed(range(mask.ndim if out.numel() else 0)):
        out[dim] = slots % mask.shape[dim]
        slots = slots // mask.shape[dim]


@plain_kernel
def window_sums(out: Tensor, input: Tensor, sizes: Ints, divisor: int, *tables: Tensor | None) -> None:
    sums = _widened(input).reshape(sizes)
    for dim, bounds, weights in zip((1, 2, 3), tables[::2], tables[1::2], strict=True):
        if bounds is None:
            continue
        starts, lengths = bounds
        lines = sums.transpose(dim, -1)
        sums = lines.new_zeros(*lines.shape[:-1], len(starts))
        for tap in range(int(lengths.max()) if lines.numel() and len(starts) else 0):
            terms = lines.index_select(-1, (starts + tap).clamp_max(sizes[dim] - 1))
            sums += ops.where(tap < lengths, terms if weights is None else terms * weights[tap], 0)
        sums = sums.transpose(dim, -1)
    _deliver(out, sums.div(divisor, rounding_mode=None if sums.is_floating_point() else "trunc"))


def _pooling_windows(
    like: Tensor, size: int, count: int, kernel: int, stride: int, padding: int, dilation: int
) -> tuple[Tensor, Tensor]:
    """A row of positions for each window along one dimension, and which of them are not padding."""
    windows = ops.arange(count, device=like.device).unsqueeze(1)
    if kernel:
        positions = windows * stride - padding + ops.arange(kernel, device=like.device) * dilation
        return positions, (positions >= 0) & (positions < size)
    positions = windows * size // count + ops.arange(size // count + 2, device=like.device)
    return positions, positions * count < (windows + 1) * size


@plain_kernel
def max_pool(values: Tensor, indices: Tensor | None, input: Tensor, from_: Ints, to: Ints, *geometry: Ints) -> None:
    if not values.numel():
        return
    input, sizes, counts = input.reshape(from_), from_[1:4], to[1:4]
    places: Any = 0
    inside: Any = True
    for axis, (size, count, *window) in enumerate(zip(sizes, counts, *geometry, strict=True)):
        positions, present = _pooling_windows(input, size, count, *window)
        shape = [1] * 6
        shape[axis], shape[axis + 3] = positions.shape
        places, inside = places * size + positions.view(shape), present.view(shape) & inside
    # The windows' taps run along dimension 2 of [planes, windows, taps, channels].
    places, inside = (tensor.reshape(math.prod(counts), -1) for tensor in (places, inside))
    taps = input.flatten(1, 3)[:, ops.where(inside, places, 0)]
    places, inside = places.unsqueeze(2), inside.unsqueeze(2)
    lowest = -math.inf if input.is_floating_point() else -(2**63)
    taps = ops.where(inside, _widened(taps), lowest)
    best = taps.amax(2, True)
    _deliver(values, best)
    first = ops.where(inside & (taps == best), places, 2**31 - 1).amin(2, True)
    _deliver(indices, ops.where(best.isnan(), ops.where(taps.isnan(), places, 0).amax(2, True), first))
