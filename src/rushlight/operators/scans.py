"""Running totals and differences along a dimension."""

from __future__ import annotations

import math

from rushlight.declare import DType, Tensor, composite, int64, kernels, ops, output, overwritten, primitive, wrap_dim
from rushlight.declare import bool as bool_


def as_terms(input: Tensor, dtype: DType | None) -> Tensor:
    """`input` in the dtype of its running totals."""
    if dtype is bool_:
        raise NotImplementedError("running totals cannot be kept in bool")
    if dtype is None and (input.dtype.is_floating_point or input.dtype.is_complex):
        return input
    if dtype not in (None, input.dtype) and overwritten(input) is input:
        raise RuntimeError(f"in place, dtype must be the tensor's own {input.dtype}, got {dtype}")
    return input.to(dtype or int64)


def previous(input: Tensor, dim: int, first: float) -> Tensor:
    """At each position the element before it along `dim`, and `first` at the start."""
    if not input.ndim or not input.shape[dim]:
        return ops.full_like(input, first)
    start = ops.full_like(input.narrow(dim, 0, 1), first)
    return ops.cat([start, input.narrow(dim, 0, input.shape[dim] - 1)], dim)


@primitive(
    forms="function method inplace out",
    autocast_cuda="float32",
    grads={"input": lambda grad, dim: ops.cumsum_from_end(grad, dim)},
)
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """Running sums along `dim`. Integers and bools add up in int64."""
    terms = as_terms(input, dtype)
    out = output(input.shape, terms.dtype, input)
    kernels.scan_sum(out, terms, wrap_dim(dim, input.ndim), False)
    return out


@primitive(forms="", grads={"input": lambda grad, dim: grad.cumsum(dim)})
def cumsum_from_end(input: Tensor, dim: int) -> Tensor:
    """Running sums along `dim`, starting at its far end."""
    out = output(input.shape, input.dtype, input)
    kernels.scan_sum(out, input, wrap_dim(dim, input.ndim), True)
    return out


def linked_sum_grads(grad: Tensor, links: Tensor, result: Tensor, dim: int, reverse: bool) -> tuple[Tensor, Tensor]:
    """Gradients flow along the same links the other way."""
    flow = linked_sum(grad, links.conj(), dim, not reverse)
    earlier, later = (flow, result.conj()) if reverse else (result.conj(), flow)
    return flow, previous(earlier, dim, 0) * later


@primitive(forms="", grads={("input", "links"): linked_sum_grads})
def linked_sum(input: Tensor, links: Tensor, dim: int, reverse: bool) -> Tensor:
    """Running sums in which the total is multiplied by `links[i]` as it passes between positions `i - 1` and `i`.

    The derivatives of the other scans are these, and so are its own.
    """
    out = output(input.shape, input.dtype, input)
    kernels.scan_linked(out, input, links, wrap_dim(dim, input.ndim), reverse)
    return out


def cumprod_grad(grad: Tensor, input: Tensor, result: Tensor, dim: int) -> Tensor:
    """Nothing is divided, so a zero needs no special case."""
    return previous(result, dim, 1).conj() * linked_sum(grad, input.to(grad.dtype).conj(), dim, True)


@primitive(forms="function method inplace out", autocast_cuda="float32", grads={"input": cumprod_grad})
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """Running products along `dim`. Integers and bools multiply in int64."""
    terms = as_terms(input, dtype)
    out = output(input.shape, terms.dtype, input)
    kernels.scan_product(out, terms, wrap_dim(dim, input.ndim))
    return out


def logcumsumexp_grad(grad: Tensor, input: Tensor, result: Tensor, dim: int) -> Tensor:
    """No exponent here is positive, so nothing overflows. An infinite total owes nothing to what came before it."""
    links = (previous(result, dim, -math.inf) - result).masked_fill(result == math.inf, -math.inf).exp()
    return (input - result).exp().conj() * linked_sum(grad, links.conj(), dim, True)


@primitive(forms="function method out", grads={"input": logcumsumexp_grad})
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """`log(cumsum(exp(input)))` along `dim`, without overflow on the way."""
    out = output(input.shape, input.dtype, input)
    kernels.scan_log_sum(out, input, wrap_dim(dim, input.ndim))
    return out


@composite(forms="function method out")
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Differences of neighbours along `dim`, taken `n` times after joining `prepend` and `append` on."""
    if not input.ndim:
        raise RuntimeError("expected a tensor with at least one dimension")
    if n < 0:
        raise RuntimeError(f"the order must not be negative, got {n}")
    dim = wrap_dim(dim, input.ndim)
    parts = [part for part in (prepend, input, append) if part is not None]
    for part in parts:
        if part.ndim != input.ndim or any(part.shape[d] != input.shape[d] for d in range(input.ndim) if d != dim):
            raise RuntimeError(f"cannot join shape {list(part.shape)} to {list(input.shape)} along dimension {dim}")
    if len(parts) > 1 and n:
        input = ops.cat(parts, dim)
    length = input.shape[dim]
    if not n or not length:
        return input.clone()
    for size in range(length - 1, max(length - n, 0) - 1, -1):
        later, earlier = input.narrow(dim, 1, size), input.narrow(dim, 0, size)
        input = later ^ earlier if input.dtype is bool_ else later - earlier
    return input
