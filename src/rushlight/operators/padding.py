"""Borders added to, or cut from, the last dimensions of a tensor.

`pad` lists a width before and a width after for each dimension, starting from the last.
"""

from __future__ import annotations

from functools import partial

from rushlight.declare import Ints, Scalar, Tensor, composite, float32, float64, ops, output, primitive
from rushlight.operators.windows import CPU, Resampling, Windows, check_images, format_for, format_of, remembered


def _padded_rank(ndim: int, pad: Ints) -> int:
    if len(pad) % 2 or len(pad) > 2 * ndim:
        raise RuntimeError(f"expected two widths each for up to {ndim} dimensions, got {list(pad)}")
    return len(pad) // 2


@remembered
def _borders(ndim: int, pad: Ints) -> tuple[tuple[int, int, int], ...]:
    """Each padded dimension, with its two widths."""
    return tuple((ndim - 1 - i, pad[2 * i], pad[2 * i + 1]) for i in range(_padded_rank(ndim, pad)))


def _cropped(input: Tensor, dim: int, before: int, after: int) -> Tensor:
    """`input` without what negative widths cut off."""
    start, stop = max(-before, 0), input.shape[dim] + min(after, 0)
    if stop < start:
        raise RuntimeError(f"widths of {before} and {after} cut more than the {input.shape[dim]} elements there are")
    return input.narrow(dim, start, stop - start)


@primitive(
    forms="function", grads={"input": lambda grad, pad: ops.constant_pad_nd(grad, tuple(-width for width in pad))}
)
def constant_pad_nd(input: Tensor, pad: Ints, value: Scalar = 0) -> Tensor:
    """`input` inside a border of `value`. A negative width cuts instead."""
    borders = _borders(input.ndim, pad)
    shape, kept = list(input.shape), input
    for dim, before, after in borders:
        if before < 0 or after < 0:
            kept = _cropped(kept, dim, before, after)
        shape[dim] += before + after
    out = inside = output(shape, input.dtype, input, format_of(input))
    for dim, before, after in reversed(borders):
        start, length = before if before > 0 else 0, kept.size(dim)
        if before > 0:
            inside.narrow(dim, 0, before).fill_(value)
        if after > 0:
            inside.narrow(dim, start + length, after).fill_(value)
        inside = inside.narrow(dim, start, length)
    inside.copy_(kept)
    return out


def _repeats(size: int, before: int, after: int, mode: str) -> list[tuple[int, int, int, int]]:
    """For each border of a padded dimension, its start and width, then those of the stretch that it repeats."""
    end = before + size
    if mode == "replicate":
        both = [(0, before, before, 1), (end, after, end - 1, 1)]
    elif mode == "reflect":
        both = [(0, before, before + 1, before), (end, after, end - 1 - after, after)]
    else:
        both = [(0, before, size, before), (end, after, before, after)]
    return [repeat for repeat in both if repeat[1]]


def _repeating_pad_grad(grad: Tensor, input_shape: Ints, input_interleaved: bool, pad: Ints, mode: str) -> Tensor:
    total = grad.clone()
    for dim, before, after in _borders(grad.ndim, pad):
        for start, width, source, length in _repeats(input_shape[dim], before, after, mode):
            border = total.narrow(dim, start, width)
            border = border.sum(dim, keepdim=True) if mode == "replicate" else border
            total.narrow(dim, source, length).add_(border.flip(dim) if mode == "reflect" else border)
        total = total.narrow(dim, before, input_shape[dim])
    return total.contiguous(memory_format=format_for(total.ndim, input_interleaved))


def _sources(size: int, before: int, after: int, mode: str) -> Windows:
    """For each position of a padded dimension, a window of the one element that it repeats."""
    places = ops.arange(-before, size + after, device=CPU)
    if mode == "reflect":
        starts = size - 1 - (size - 1 - places.abs()).abs()
    else:
        starts = places.clamp(0, size - 1) if mode == "replicate" else places % size
    return Windows(starts, starts + 1)


@remembered
def _padding_plan(shape: Ints, pad: Ints, mode: str) -> Resampling:
    sizes, counts, makers = shape[-len(pad) // 2 :], [], []
    for size, before, after in zip(sizes, pad[-2::-2], pad[::-2], strict=True):
        widest = size - (mode == "reflect")
        if mode != "replicate" and max(before, after) > widest:
            raise RuntimeError(f"expected {mode} padding of at most {widest} here, got {before} and {after}")
        counts.append(before + size + after)
        makers.append(partial(_sources, size, before, after, mode) if before or after else None)
    return Resampling(sizes, counts, makers)


@primitive(forms="", grads={"input": _repeating_pad_grad})
def repeating_pad(input: Tensor, pad: Ints, mode: str) -> Tensor:
    """`input` inside a border of its own elements. No width is negative."""
    plan = _padding_plan(input.shape, pad, mode)
    if (
        len(pad) > 2
        and input.is_cpu
        and input.dtype in (float32, float64)
        and (mode != "circular" or input.is_contiguous())
    ):
        return plan.apply(input)  # one pass, where copying the sides of many rows would take several
    borders, shape = _borders(input.ndim, pad), (*input.shape[: -len(plan.counts)], *plan.counts)
    keeps_format = mode != "circular" and input.ndim == len(borders) + 2
    out = output(shape, input.dtype, input, format_of(input) if keeps_format else None)
    # The filled region grows by one dimension's borders at a time.
    regions = [out]
    for dim, before, _ in reversed(borders):
        regions.append(regions[-1].narrow(dim, before, input.shape[dim]))
    regions.pop().copy_(input)
    for (dim, before, after), region in zip(borders, reversed(regions), strict=True):
        for start, width, source, length in _repeats(input.shape[dim], before, after, mode):
            stretch = region.narrow(dim, source, length)
            region.narrow(dim, start, width).copy_(stretch.flip(dim) if mode == "reflect" and width > 1 else stretch)
    return out


def _autocast_policy(pad: Ints, mode: str) -> str:
    return "float32" if mode == "replicate" or (mode == "reflect" and len(pad) < 6) else "keep"


@remembered
def _check_repeating(shape: Ints, pad: Ints, mode: str, value: Scalar | None) -> None:
    rank = _padded_rank(len(shape), pad)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"expected the mode constant, reflect, replicate or circular, got {mode!r}")
    if value:
        raise RuntimeError(f"only constant padding takes a value, got {value} for {mode} padding")
    if not 1 <= rank <= 3 or len(shape) - rank not in (1, 2):
        raise NotImplementedError(
            f"{mode} padding is for the 1 to 3 dimensions after the channels, "
            f"got widths {list(pad)} for shape {list(shape)}"
        )
    check_images(shape, rank)


@composite(forms="functional", autocast=_autocast_policy, aten=".default", autocast_cuda="keep")
def pad(input: Tensor, pad: Ints, mode: str = "constant", value: Scalar | None = None) -> Tensor:
    """Add a border: of `value` (`"constant"`), or of `input`'s elements (`"reflect"`, `"replicate"`, `"circular"`)."""
    if mode == "constant":
        return ops.constant_pad_nd(input, pad, 0 if value is None else value)
    _check_repeating(input.shape, pad, mode, value)
    if min(pad) >= 0:
        return ops.repeating_pad(input, pad, mode)
    growth, cuts = [max(width, 0) for width in pad], [min(width, 0) for width in pad]
    if mode == "circular":  # it repeats only what is not cut off
        return ops.repeating_pad(ops.constant_pad_nd(input, cuts), growth, mode)
    if any(input.shape[dim] + before + after < 1 for dim, before, after in _borders(input.ndim, pad)):
        raise RuntimeError(f"the widths {list(pad)} leave nothing of shape {list(input.shape)}")
    return ops.constant_pad_nd(ops.repeating_pad(input, growth, mode), cuts)
