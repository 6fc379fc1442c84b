"""Kernels in which a team of threads takes a line: softmax, class losses, norms, scans and sorting."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.cuda.elementwise import copy
from rushlight.cuda.geometry import COMPUTE_TYPES, array, planned, words
from rushlight.cuda.indexing import gather
from rushlight.cuda.programs import MOST_THREADS, Launch, for_teams, for_threads, power_of_two, source_of
from rushlight.declare import DType, Ints, Tensor
from rushlight.toolchain.loops import ceil_div

_NONE = array(None)
_MANY_LINES = 1 << 15  # enough to keep a GPU busy with a thread for each
_SEGMENT = 8192  # of a scan


def _lines(shape: Ints, dim: int) -> tuple[int, int, int]:
    """The fields of `Lines`."""
    inner = math.prod(shape[dim + 1 :])
    return math.prod(shape[:dim]) * inner, shape[dim] if shape else 1, inner


def _team_size(count: int, length: int, inner: int) -> int:
    """A warp needs no barrier, so it takes any line of up to 1024. Lines that lie side by side get small teams."""
    most = (32 if length <= 1024 else MOST_THREADS) if inner == 1 else power_of_two(_MANY_LINES // max(count, 1), 32)
    return power_of_two(ceil_div(length, 4), most)


@planned
def _along(file: str, name: str, dtype: DType, layout: str, index: int, shape: Ints, dim: int) -> Launch:
    """A kernel whose struct ends in `Lines`."""
    lines = _lines(shape, dim)
    grid = for_teams(lines[0], _team_size(*lines))
    return Launch(index, source_of(file), f"{name}_{COMPUTE_TYPES[dtype].name}", *grid, layout, words(*lines))


def _dense(tensor: Tensor | None, like: Tensor) -> Any:
    """Contiguous, and on the device of `like`, since one with no dimensions may come from the CPU."""
    if tensor is None:
        return None
    return tensor.contiguous() if tensor.device is like.device else tensor.to(like.device)


def _fills_dense(kernel: Callable[..., None]) -> Callable[..., None]:
    """Lets a kernel take its first argument, which it fills, to be contiguous."""

    @functools.wraps(kernel)
    def staged(out: Tensor, *arguments: Any) -> None:
        dense = out if out.is_contiguous() else out.new_empty(out.shape)
        kernel(dense, *arguments)
        if dense is not out:
            copy(out, dense)

    return staged


@_fills_dense
def softmax(
    out: Tensor, input: Tensor, dim: int, log: bool, queries: int = 0, causal: bool = False, statistics: Any = None
) -> None:
    input = input.contiguous()
    launch = _along("softmax.cu", "softmax", input.dtype, "PqPqqqqPq", out.get_device(), input.shape, dim)
    launch(*array(out), *array(input), log, queries, causal, *array(statistics))


@_fills_dense
def softmax_backward(out: Tensor, grad: Tensor, result: Tensor, dim: int, log: bool) -> None:
    if not out.numel() == grad.numel() == result.numel():
        raise RuntimeError("the gradient must have the result's size")
    grad, result = _dense(grad, out), result.contiguous()
    launch = _along("softmax.cu", "softmax_backward", out.dtype, "PqPqPqq", out.get_device(), result.shape, dim)
    launch(*array(out), *array(grad), *array(result), log)


def _class_loss(name: str, out: Tensor, labelled: tuple[Any, ...], grads: tuple[Any, ...], *options: int) -> None:
    scores, target, weight = labelled
    if target.numel() != _lines(scores.shape, 1)[0] or (weight is not None and weight.numel() != scores.shape[1]):
        raise RuntimeError("the operands' sizes disagree")
    tensors = [_dense(tensor, out) for tensor in (out, *labelled, *grads)]
    launch = _along("softmax.cu", name, scores.dtype, "Pq" * 6 + "qqq", out.get_device(), scores.shape, 1)
    launch(*[field for tensor in tensors for field in array(tensor)], *options)


def _losses_and_weights(scores: Tensor, target: Tensor, weight: Tensor | None, ignored: int, logits: bool) -> Tensor:
    both = scores.new_empty((2, target.numel()), dtype=COMPUTE_TYPES[scores.dtype])
    _class_loss("class_loss", both, (scores, target, weight), (None, None), 0, ignored, logits)
    return both


def class_loss(
    out: Tensor, scores: Tensor, target: Tensor, weight: Tensor | None, ignored: int, logits: bool, mean: bool
) -> None:
    both = _losses_and_weights(scores, target, weight, ignored, logits)
    if out.ndim:
        copy(out, both[0].view(out.shape))
    else:
        loss, total_weight = both.sum(1)
        copy(out, loss / total_weight if mean else loss)


@_fills_dense
def class_loss_backward(
    out: Tensor,
    grad: Tensor,
    scores: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignored: int,
    logits: bool,
    mean: bool,
) -> None:
    if grad.ndim and grad.numel() != target.numel():
        raise RuntimeError("the gradient has the wrong size")
    total_weight = _losses_and_weights(scores, target, weight, ignored, False)[1].sum() if mean else None
    labelled = scores, target, weight
    _class_loss("class_loss_backward", out, labelled, (grad, total_weight), bool(grad.ndim), ignored, logits)


def _row_norm(name: str, out: Tensor, width: int, centred: bool, eps: float, *tensors: Tensor | None) -> None:
    shape = out.numel() // width, width
    launch = _along("norm.cu", name, out.dtype, "Pq" * 6 + "qd", out.get_device(), shape, 1)
    launch(*array(out), *[field for tensor in tensors for field in array(tensor)], centred, eps)


@_fills_dense
def row_norm(
    out: Tensor, input: Tensor, weight: Tensor | None, bias: Tensor | None, width: int, centred: bool, eps: float
) -> None:
    if input.numel():
        operands = input.contiguous(), _dense(weight, out), _dense(bias, out)
        _row_norm("row_norm", out, width, centred, eps, *operands, None, None)


def row_norm_backward(
    sums: Tensor, out: Tensor, grad: Tensor, input: Tensor, weight: Tensor | None, width: int, centred: bool, eps: float
) -> None:
    if not input.numel():
        sums.zero_()
        return
    if grad.numel() != input.numel() or (weight is not None and weight.numel() != width):
        raise RuntimeError("the operands' sizes disagree")
    rows, blocks = input.numel() // width, sums.shape[0]
    grad, input, moments = _dense(grad, out), input.contiguous(), sums.new_empty((2, rows))
    _row_norm("row_norm_backward", out, width, centred, eps, input, _dense(weight, out), None, grad, moments)
    shape = blocks, ceil_div(rows, blocks), width
    launch = _along("norm.cu", "column_sums", sums.dtype, "Pq" * 4 + "q", out.get_device(), shape, 1)
    launch(*array(sums), *array(grad), *array(input), *array(moments), rows)


@planned
def _plan_scan(compute: DType, index: int, shape: Ints, dim: int) -> tuple[Launch, int, int]:
    count, length, inner = _lines(shape, dim)
    segments = ceil_div(length, _SEGMENT) if count < _MANY_LINES else 1
    each = min(length, _SEGMENT) if segments > 1 else length
    grid = for_teams(count * segments, _team_size(count * segments, each, inner))
    fixed = words(segments, each, count, length, inner)
    return Launch(index, source_of("scan.cu"), f"scan_{compute.name}", *grid, "PqPqPqqq", fixed), count, segments


@_fills_dense
def _scan(out: Tensor, input: Tensor, dim: int, product: bool, reverse: bool) -> None:
    if not out.numel():
        return
    compute = _core.float64 if out.is_floating_point() else _core.complex128 if out.is_complex() else _core.int64
    input, totals = input.contiguous(), None
    launch, count, segments = _plan_scan(compute, out.get_device(), input.shape, dim)
    if segments > 1:
        totals = out.new_empty((count, segments), dtype=compute)
        launch(*_NONE, *array(input), *array(totals), product, reverse)
        _scan(totals, totals, 1, product, False)
    launch(*array(out), *array(input), *array(totals), product, reverse)


def scan_sum(out: Tensor, input: Tensor, dim: int, reverse: bool) -> None:
    _scan(out, input, dim, False, reverse)


def scan_product(out: Tensor, input: Tensor, dim: int) -> None:
    _scan(out, input, dim, True, False)


@planned
def _plan_sort(index: int, shape: Ints, dim: int) -> tuple[Launch, list[Launch]]:
    count, length, inner = _lines(shape, dim)
    source, tile = source_of("sort.cu"), power_of_two(length, MOST_THREADS)
    grid = for_teams(count * ceil_div(length, tile), tile)
    runs = [tile << doubling for doubling in range(((length - 1) // tile).bit_length())]
    total = count * length
    merges = [Launch(index, source, "merge_runs", *for_threads(total), "PP", words(total, length, run)) for run in runs]
    return Launch(index, source, "sort_tiles", *grid, "PPqq", words(count, length, inner)), merges


def sort_leading(input: Tensor, values: Tensor | None, positions: Tensor, dim: int, descending: bool) -> None:
    if input.is_complex():
        raise NotImplementedError(f"complex numbers have no order, got {input.dtype}")
    if not positions.numel():
        return
    if not input.ndim:
        input, positions, values = input.view(1), positions.view(1), None if values is None else values.view(1)
    input, shape = input.contiguous(), input.shape
    sort_tiles, merges = _plan_sort(input.get_device(), shape, dim)
    entries = positions.new_empty((*shape[:dim], *shape[dim + 1 :], shape[dim], 2), dtype=_core.int64)
    spare = entries.new_empty(entries.shape if merges else 0)
    sort_tiles(entries.data_ptr(), *array(input), descending)
    for merge in merges:
        merge(spare.data_ptr(), entries.data_ptr())
        entries, spare = spare, entries
    copy(positions, entries[..., : positions.shape[dim], 1].movedim(-1, dim))
    if values is not None:
        gather(values, input, positions, dim, False)
