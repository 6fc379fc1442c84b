"""Views without the aliasing: a copy of what a view shows, or of the whole tensor with that part replaced."""

from __future__ import annotations

from rushlight.declare import Ints, Tensor, composite, contiguous_format, ops
from rushlight.operators.view_history import end_of


def _copy(view: Tensor) -> Tensor:
    return view.clone(memory_format=contiguous_format)


@composite(forms="function method out")
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A contiguous copy of `narrow`."""
    if 0 < input.ndim <= dim:
        raise RuntimeError(f"expected a dimension below {input.ndim}, got {dim}")
    return _copy(input.narrow(dim, start, length))


@composite(forms="function out")
def alias_copy(input: Tensor) -> Tensor:
    """A contiguous copy of `input`."""
    return _copy(input)


@composite(forms="function out")
def as_strided_copy(input: Tensor, size: Ints, stride: Ints, storage_offset: int | None = None) -> Tensor:
    """A contiguous copy of `as_strided`."""
    return _copy(input.as_strided(size, stride, storage_offset))


@composite(forms="function out")
def diagonal_copy(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A contiguous copy of `diagonal`."""
    return _copy(input.diagonal(offset, dim1, dim2))


@composite(forms="function out")
def expand_copy(input: Tensor, size: Ints) -> Tensor:
    """A contiguous copy of `expand`."""
    return _copy(input.expand(size))


@composite(forms="function out")
def permute_copy(input: Tensor, dims: Ints) -> Tensor:
    """A contiguous copy of `permute`."""
    return _copy(input.permute(dims))


@composite(forms="function out", aten=".int")
def select_copy(input: Tensor, dim: int, index: int) -> Tensor:
    """A contiguous copy of `select`."""
    return _copy(input.select(dim, index))


@composite(forms="function out", aten=".default .dim .dims")
def squeeze_copy(input: Tensor, dim: Ints | None = None) -> Tensor:
    """A contiguous copy of `squeeze`."""
    return _copy(input.squeeze() if dim is None else input.squeeze(dim))


@composite(forms="function out")
def t_copy(input: Tensor) -> Tensor:
    """A contiguous copy of `t`."""
    return _copy(input.t())


@composite(forms="function out", aten=".int")
def transpose_copy(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A contiguous copy of `transpose`."""
    return _copy(input.transpose(dim0, dim1))


@composite(forms="function out")
def unfold_copy(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A contiguous copy of `unfold`."""
    return _copy(input.unfold(dimension, size, step))


@composite(forms="function out")
def unsqueeze_copy(input: Tensor, dim: int) -> Tensor:
    """A contiguous copy of `unsqueeze`."""
    return _copy(input.unsqueeze(dim))


@composite(forms="function out", aten=".default .dtype")
def view_copy(input: Tensor, size: Ints) -> Tensor:
    """A contiguous copy of `reshape`."""
    return _copy(input.reshape(size))


@composite(forms="function out", aten=".int")
def unbind_copy(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Contiguous copies of `unbind`."""
    return tuple(map(_copy, input.unbind(dim)))


@composite(forms="function out")
def split_with_sizes_copy(input: Tensor, split_sizes: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """Contiguous copies of `split_with_sizes`."""
    return tuple(map(_copy, input.split_with_sizes(split_sizes, dim)))


@composite(forms="function out", aten=".Tensor")
def split_copy(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Contiguous copies of `split`."""
    return tuple(map(_copy, input.split(split_size, dim)))


@composite(forms="function out", aten=".Tensor")
def slice_copy(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    """A contiguous copy of the slice `start:end:step` along `dim`."""
    return _copy(ops.slice(input, dim, start, end, step))


@composite(forms="function out")
def detach_copy(input: Tensor) -> Tensor:
    """A contiguous copy of `detach`."""
    return _copy(input.detach())


@composite(forms="function out")
def view_as_real_copy(input: Tensor) -> Tensor:
    """A contiguous copy of `view_as_real`."""
    return _copy(ops.view_as_real(input))


@composite(forms="function out")
def view_as_complex_copy(input: Tensor) -> Tensor:
    """A contiguous copy of `view_as_complex`."""
    return _copy(ops.view_as_complex(input))


def _replace(whole: Tensor, part: Tensor, src: Tensor) -> Tensor:
    if src.shape != part.shape:
        raise RuntimeError(f"expected a source of shape {list(part.shape)}, got {list(src.shape)}")
    part.copy_(src)
    return whole


@composite
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy of `input` with `src` in place of what `select` would show."""
    out = input.clone()
    return _replace(out, out.select(dim, index), src)


@composite(forms="function method out")
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy of `input` with `src` in place of the slice `start:end:step` along `dim`."""
    out = input.clone()
    return _replace(out, ops.slice(out, dim, start, end, step), src)


@composite
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy of `input` with `src` in place of what `diagonal` would show."""
    out = input.clone()
    return _replace(out, out.diagonal(offset, dim1, dim2), src)


@composite
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Ints, stride: Ints, storage_offset: int | None = None
) -> Tensor:
    """A copy of `input` with `src` in place of what `as_strided` would show."""
    windows = input, input.as_strided(size, stride, storage_offset)
    cells = max((end_of((w.shape, w.stride(), w.storage_offset())) for w in windows if w.numel()), default=0)
    out = input.as_strided((cells,), (1,), 0).clone().as_strided(input.shape, input.stride(), input.storage_offset())
    return _replace(out, out.as_strided(size, stride, storage_offset), src)
