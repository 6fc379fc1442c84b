"""Discrete Fourier transforms. Three along a dimension come from NumPy; the rest are made of those."""

from __future__ import annotations

from typing import Unpack

from rushlight.declare import (
    Ints,
    Options,
    Tensor,
    composite,
    float32,
    get_default_dtype,
    ops,
    output,
    primitive,
    wrap_dim,
)
from rushlight.operators._host import fill_by_numpy


def _by_numpy(name: str, input: Tensor, dim: int, count: int, length: int, scale: float) -> Tensor:
    """`scale` times NumPy's transform of `count` points, whose result has `length` elements along `dim`."""
    shape = list(input.shape)
    shape[dim], real = length, input.dtype.to_real()
    out = output(shape, real if name == "irfft" else real.to_complex(), input)
    # Unless NumPy divides by the count, it works in double precision, which takes over twice as long.
    divides = real is float32
    norm = "backward" if name.startswith("i") == divides else "forward"
    fill_by_numpy(name, [out], lambda numpy, signal: getattr(numpy.fft, name)(signal, count, dim, norm), [input])
    if (factor := scale * count if divides else scale) != 1:
        (ops.view_as_real(out) if out.is_complex() else out).mul_(factor)
    return out


def _resized(input: Tensor, dim: int, length: int) -> Tensor:
    """Cut short, or followed by zeros."""
    missing = length - input.size(dim)
    if missing > 0:
        return ops.pad(input, (0, 0) * (input.ndim - 1 - dim) + (0, missing))
    return input.narrow(dim, 0, length) if missing else input


@primitive(forms="", grads={"input": lambda grad, dim, inverse, scale: ops.dft(grad, dim, not inverse, scale)})
def dft(input: Tensor, dim: int, inverse: bool, scale: float) -> Tensor:
    """Every frequency of a signal."""
    return _by_numpy("ifft" if inverse else "fft", input, dim, input.shape[dim], input.shape[dim], scale)


@primitive(
    forms="",
    grads={"input": lambda grad, dim, scale, input_shape: dft(_resized(grad, dim, input_shape[dim]), dim, True, scale)},
)
def real_dft(input: Tensor, dim: int, scale: float) -> Tensor:
    """The frequencies of a real signal that are not negative."""
    return _by_numpy("rfft", input, dim, input.shape[dim], input.shape[dim] // 2 + 1, scale)


def _real_inverse_grad(grad: Tensor, dim: int, count: int, scale: float) -> Tensor:
    """Each frequency but zero and the highest also stands for its mirror image."""
    uses = grad.new_ones(count // 2 + 1)
    uses[1 : (count + 1) // 2] = 2
    return real_dft(grad, dim, scale) * uses.view(-1, *[1] * (grad.ndim - 1 - dim))


@primitive(forms="", grads={"input": _real_inverse_grad})
def real_inverse_dft(input: Tensor, dim: int, count: int, scale: float) -> Tensor:
    """The real signal of `count` points that has these frequencies and their mirror images."""
    return _by_numpy("irfft", input, dim, count, count, scale)


def _plan(input: Tensor, sizes: Ints | None, dims: Ints | None, to_real: bool = False) -> dict[int, int]:
    """The number of points along each dimension that is transformed."""
    if dims is None:
        dims = tuple(range(-(input.ndim if sizes is None else len(sizes)), 0))
        if len(dims) > input.ndim:
            raise RuntimeError(f"expected at most {input.ndim} sizes, got {len(dims)}")
    if dims and not input.ndim:
        raise IndexError("a tensor with no dimensions cannot be transformed")
    if sizes is not None and len(sizes) != len(dims):
        raise RuntimeError(f"expected a size for each dimension, got {sizes} for {dims}")
    plan, shape = {}, input.shape
    for position, dim in enumerate(dims):
        dim, count = wrap_dim(dim, len(shape)), sizes[position] if sizes else -1
        if dim in plan:
            raise RuntimeError(f"expected distinct dimensions, got {dims}")
        if count == -1:
            count = 2 * (shape[dim] - 1) if to_real and position == len(dims) - 1 else shape[dim]
        if count < 1:
            raise RuntimeError(f"expected at least one point along each dimension, got {count}")
        plan[dim] = count
    return plan


def _inexact(input: Tensor) -> Tensor:
    if not (input.is_floating_point() or input.is_complex()):
        return input.to(get_default_dtype())
    if input.element_size() < 4:
        raise RuntimeError(f"expected single or double precision, got {input.dtype}")
    return input


def _along_each(input: Tensor, plan: dict[int, int], inverse: bool, power: float) -> Tensor:
    for dim, count in plan.items():
        input = dft(_resized(input, dim, count), dim, inverse, count**power)
    return input


def _power(norm: str | None, inverse: bool) -> float:
    """Each dimension scales the result by its number of points, to this power."""
    if norm not in (None, "backward", "forward", "ortho"):
        raise RuntimeError(f"expected 'backward', 'forward' or 'ortho' as the norm, got {norm!r}")
    return -0.5 if norm == "ortho" else -1 if (norm == "forward") != inverse else 0


def _complex(input: Tensor, sizes: Ints | None, dims: Ints | None, norm: str | None, inverse: bool) -> Tensor:
    signal, plan, power = _inexact(input), _plan(input, sizes, dims), _power(norm, inverse)
    return _along_each(signal, plan, inverse, power) if plan else signal.to(signal.dtype.to_complex(), copy=True)


def _take_last(plan: dict[int, int]) -> tuple[int, int]:
    if not plan:
        raise RuntimeError("expected at least one dimension to transform")
    return plan.popitem()


def _from_real(input: Tensor, sizes: Ints | None, dims: Ints | None, norm: str | None, inverse: bool) -> Tensor:
    if input.is_complex():
        raise RuntimeError(f"expected a real signal, got {input.dtype}")
    plan, power = _plan(input, sizes, dims), _power(norm, inverse)
    dim, count = _take_last(plan)
    result = _along_each(real_dft(_resized(_inexact(input), dim, count), dim, count**power), plan, False, power)
    return result.conj_physical() if inverse else result


def _to_real(input: Tensor, sizes: Ints | None, dims: Ints | None, norm: str | None, inverse: bool) -> Tensor:
    signal, plan, power = _inexact(input), _plan(input, sizes, dims, to_real=True), _power(norm, inverse)
    dim, count = _take_last(plan)
    half = _along_each(_resized(signal if inverse else signal.conj(), dim, count // 2 + 1), plan, True, power)
    return real_inverse_dft(half, dim, count, count**power)


def _one(n: int | None) -> Ints | None:
    if n is not None and n < 1:
        raise RuntimeError(f"expected at least one point, got {n}")
    return None if n is None else (n,)


@composite(forms="fft out", autocast="float32")
def fft_fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The frequencies of a signal, cut or padded to `n` points."""
    return _complex(input, _one(n), (dim,), norm, inverse=False)


@composite(forms="fft out", autocast="float32")
def fft_fft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`fftn`, by default over the last two dimensions."""
    return fft_fftn(input, s, dim, norm)


@composite(forms="fft out", autocast="float32")
def fft_fftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """`fft` in several dimensions, of the sizes `s`."""
    return _complex(input, s, dim, norm, inverse=False)


@composite(forms="fft out", autocast="float32")
def fft_ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The signal that has these frequencies."""
    return _complex(input, _one(n), (dim,), norm, inverse=True)


@composite(forms="fft out", autocast="float32")
def fft_ifft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`ifftn`, by default over the last two dimensions."""
    return fft_ifftn(input, s, dim, norm)


@composite(forms="fft out", autocast="float32")
def fft_ifftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """`ifft` in several dimensions, of the sizes `s`."""
    return _complex(input, s, dim, norm, inverse=True)


@composite(forms="fft out", autocast="float32")
def fft_rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The frequencies of a real signal that are not negative."""
    return _from_real(input, _one(n), (dim,), norm, inverse=False)


@composite(forms="fft out", autocast="float32")
def fft_rfft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`rfftn`, by default over the last two dimensions."""
    return fft_rfftn(input, s, dim, norm)


@composite(forms="fft out", autocast="float32")
def fft_rfftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """`rfft` in several dimensions, of the sizes `s`."""
    return _from_real(input, s, dim, norm, inverse=False)


@composite(forms="fft out", autocast="float32")
def fft_irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`: a real signal of `n` points."""
    return _to_real(input, _one(n), (dim,), norm, inverse=True)


@composite(forms="fft out", autocast="float32")
def fft_irfft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`irfftn`, by default over the last two dimensions."""
    return fft_irfftn(input, s, dim, norm)


@composite(forms="fft out", autocast="float32")
def fft_irfftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """`irfft` in several dimensions, of the sizes `s`."""
    return _to_real(input, s, dim, norm, inverse=True)


@composite(forms="fft out", autocast="float32")
def fft_hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The `n` real frequencies of a Hermitian signal, given its first half."""
    return _to_real(input, _one(n), (dim,), norm, inverse=False)


@composite(forms="fft out")
def fft_hfft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`hfftn`, by default over the last two dimensions."""
    return fft_hfftn(input, s, dim, norm)


@composite(forms="fft out")
def fft_hfftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """`hfft` in several dimensions, of the sizes `s`."""
    return _to_real(input, s, dim, norm, inverse=False)


@composite(forms="fft out", autocast="float32")
def fft_ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return _from_real(input, _one(n), (dim,), norm, inverse=True)


@composite(forms="fft out")
def fft_ihfft2(input: Tensor, s: Ints | None = None, dim: Ints = (-2, -1), norm: str | None = None) -> Tensor:
    """`ihfftn`, by default over the last two dimensions."""
    return fft_ihfftn(input, s, dim, norm)


@composite(forms="fft out")
def fft_ihfftn(input: Tensor, s: Ints | None = None, dim: Ints | None = None, norm: str | None = None) -> Tensor:
    """`ihfft` in several dimensions, of the sizes `s`."""
    return _from_real(input, s, dim, norm, inverse=True)


def _shifted(input: Tensor, dims: Ints | None, sign: int) -> Tensor:
    dims = tuple(range(input.ndim)) if dims is None else dims
    return input.roll([sign * (input.size(dim) // 2) for dim in dims], dims)


@composite(forms="fft")
def fft_fftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """The frequencies in rising order, with zero in the middle."""
    return _shifted(input, dim, 1)


@composite(forms="fft")
def fft_ifftshift(input: Tensor, dim: Ints | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(input, dim, -1)


def _frequencies(first: int, end: int, span: float, options: Options) -> Tensor:
    return ops.arange(first, end, **options | {"dtype": options["dtype"] or get_default_dtype()}).div_(span)


@composite(forms="fft out")
def fft_fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element of `fft`, for `n` points that are `d` apart."""
    return _frequencies(-(n // 2), (n + 1) // 2, n * d, options).roll(-(n // 2))


@composite(forms="fft out")
def fft_rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequency of each element of `rfft`, for `n` points that are `d` apart."""
    return _frequencies(0, n // 2 + 1, n * d, options)
