"""Borders added to, or cut from, the last dimensions of a tensor.

`pad` lists a width before and a width after for each dimension, starting from the last.
"""

from __future__ import annotations

from rushlight.declare import Ints, Scalar, Tensor, composite, contiguous_format, ops, output, primitive
from rushlight.operators.windows import check_images, format_of


def _borders(input: Tensor, pad: Ints) -> list[tuple[int, int, int]]:
    """Each padded dimension, with its two widths."""
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise RuntimeError(f"expected two widths each for up to {input.ndim} dimensions, got {list(pad)}")
    return [(input.ndim - 1 - i // 2, pad[i], pad[i + 1]) for i in range(0, len(pad), 2)]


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
    borders = _borders(input, pad)
    shape, kept = list(input.shape), input
    for dim, before, after in borders:
        kept = _cropped(kept, dim, before, after)
        shape[dim] += before + after
    out = inside = output(shape, input.dtype, input, format_of(input))
    for dim, before, after in reversed(borders):
        start, length = max(before, 0), kept.shape[dim]
        if before > 0:
            inside.narrow(dim, 0, before).fill_(value)
        if after > 0:
            inside.narrow(dim, start + length, after).fill_(value)
        inside = inside.narrow(dim, start, length)
    inside.copy_(kept)
    return out


def _sources(input: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    """For each position of the padded dimension, the position in `input` that it repeats."""
    size = input.shape[dim]
    if size + before + after < (0 if mode == "circular" else 1):
        raise RuntimeError(f"widths of {before} and {after} leave nothing of a length of {size}")
    positions = ops.arange(-before, size + after, device=input.device)
    if mode == "replicate":
        return positions.clamp(0, size - 1)
    start = max(-before, 0)
    period = size - start + min(after, 0)  # circular padding repeats only what is not cut off
    widest = size - 1 if mode == "reflect" else period
    if max(before, after, 0) > widest:
        raise RuntimeError(f"expected {mode} padding of at most {widest} here, got {before} and {after}")
    return widest - (widest - positions.abs()).abs() if mode == "reflect" else (positions - start) % period + start


@composite(forms="functional")
def pad(input: Tensor, pad: Ints, mode: str = "constant", value: Scalar | None = None) -> Tensor:
    """Add a border: of `value` (`"constant"`), or of `input`'s elements (`"reflect"`, `"replicate"`, `"circular"`)."""
    if mode == "constant":
        return ops.constant_pad_nd(input, pad, 0 if value is None else value)
    borders = _borders(input, pad)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(f"expected the mode constant, reflect, replicate or circular, got {mode!r}")
    if value:
        raise RuntimeError(f"only constant padding takes a value, got {value} for {mode} padding")
    if not 1 <= len(borders) <= 3 or input.ndim - len(borders) not in (1, 2):
        raise NotImplementedError(
            f"{mode} padding is for the 1 to 3 dimensions after the channels, "
            f"got widths {list(pad)} for shape {list(input.shape)}"
        )
    check_images(input, len(borders))
    # `index_select` gives contiguous results, so channels that are last in memory go last in the shape meanwhile.
    moved = input.ndim == len(borders) + 2 and mode != "circular" and format_of(input) is not contiguous_format
    padded = input.movedim(1, -1) if moved else input
    for dim, before, after in borders:
        padded = padded.index_select(dim - moved, _sources(input, dim, before, after, mode))
    return padded.movedim(-1, 1) if moved else padded
