"""Batching rules for products, convolution, attention and linear algebra."""

from __future__ import annotations

from typing import Any

from rushlight.declare import Ints, Tensor, ops
from rushlight.transforms.batched_statistics import from_channels, into_channels
from rushlight.transforms.batching import Batch, Call, batches, restates
from rushlight.transforms.levels import map_tensors

_FEW_COLUMNS = 8  # up to which one product and a copy are quicker than a product for each sample


def _product(level: Batch, left: Tensor, right: Tensor) -> Any:
    lefts, rights = level.unwrap(left), level.unwrap(right)
    rank, other_rank = left.ndim, right.ndim
    if not (rank and other_rank):
        return NotImplemented
    # Against a shared matrix, the samples are only more rows of one product.
    if rights is None and other_rank <= 2:
        return lefts @ right
    if lefts is None and rank <= 2 and other_rank == 1:
        return ops.linear(rights, left)
    if rank == 1 or other_rank == 1:
        whole = _product(
            level, left.unsqueeze(0) if rank == 1 else left, right.unsqueeze(1) if other_rank == 1 else right
        )
        return whole.squeeze(-2 if other_rank > 1 else -1 if rank > 1 else (-2, -1))
    if lefts is None and rank == 2 == other_rank and right.shape[1] <= _FEW_COLUMNS and rights.mT.is_contiguous():
        return ops.linear(rights.mT, left).mT.contiguous()
    return level.aligned(left, other_rank) @ level.aligned(right, rank)


@batches("matmul")
def _matmul(level: Batch, call: Call, left: Tensor, right: Tensor) -> Any:
    return _product(level, left, right)


def _has_ranks(left: Tensor, right: Tensor, ranks: tuple[int, int]) -> bool:
    return (left.ndim, right.ndim) == ranks and (ranks[0] < 3 or left.shape[0] == right.shape[0])


def _product_of_ranks(*ranks: Any) -> Any:
    return lambda level, call, a, b: _product(level, a, b) if _has_ranks(a, b, ranks) else NotImplemented


batches("dot")(_product_of_ranks(1, 1))
batches("mv")(_product_of_ranks(2, 1))
batches("mm")(_product_of_ranks(2, 2))
batches("bmm")(_product_of_ranks(3, 3))


def _sum_with_product(rank: int) -> Any:
    def body(level: Batch, call: Call, input: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Any:
        inexact = input.is_floating_point() or input.is_complex()
        if not _has_ranks(left, right, (rank, rank)) or input.dtype is not left.dtype:
            return NotImplemented
        if not inexact:
            beta, alpha = int(beta), int(alpha)
        product = left @ right
        addend = input.expand(product.shape)
        # A term whose factor is zero is not read.
        total = product if alpha == 1 else product * alpha if alpha else ops.zeros_like(product)
        return level.batched(total.add(addend, alpha=beta) if beta else total)

    return body


restates("addmm")(_sum_with_product(2))
restates("baddbmm")(_sum_with_product(3))


@restates("linear")
def _linear(level: Batch, call: Call, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if not input.ndim or weight.ndim > 2:
        return NotImplemented
    if weight._level is not level and (bias is None or (bias._level is not level and bias.ndim < weight.ndim)):
        return level.wrap(call(input._inner, weight, bias))
    if bias is not None and (input.ndim, weight.ndim, bias.ndim) == (2, 2, 1) and weight.shape[0] > _FEW_COLUMNS:
        return level.wrap(ops.baddbmm(level.aligned(bias, 2), level.spread(input), level.spread(weight).mT))
    product = input @ weight.t()
    if bias is None:
        return product
    return product + bias.expand(product.shape) if bias.dtype is product.dtype else NotImplemented


# Convolution. Samples that share their weights join the batch of images; others become groups of channels.


def _in_more_groups(level: Batch, walk: Any) -> Any:
    return (*walk[:3], walk[3] * level.size)


@restates("convolve convolve_transposed")
def _convolve(
    level: Batch, call: Call, input: Tensor, weight: Tensor, bias: Tensor | None, size: Ints, walk: Any
) -> Any:
    if level.unwrap(bias) is not None:
        return call(input, weight, None, size, walk) + bias.view(-1, *[1] * len(size))  # type: ignore[union-attr]
    if weight._level is not level:
        return level.wrap(
            call(input._inner.flatten(0, 1), weight, bias, size, walk).unflatten(0, input._inner.shape[:2])
        )
    if not level.size:
        return NotImplemented
    biases = None if bias is None else bias.repeat(level.size)
    joined = call(into_channels(level, input), weight._inner.flatten(0, 1), biases, size, _in_more_groups(level, walk))
    return level.wrap(from_channels(level, joined).contiguous())


@batches("correlate")
def _correlate(level: Batch, call: Call, images: Tensor, maps: Tensor, size: Ints, walk: Any) -> Any:
    if not level.size:
        return NotImplemented
    joined = call(into_channels(level, images), into_channels(level, maps), size, _in_more_groups(level, walk))
    return joined.unflatten(0, (level.size, maps.shape[1]))


@batches("attention attention_backward")
def _attention(level: Batch, call: Call, *args: Any) -> Any:
    """Every tensor has the batch of sequences first, and the samples join that."""
    count = args[0].shape[0]

    def joined(tensor: Tensor) -> Tensor:
        whole = tensor.view(*[1] * (4 - tensor.ndim), *tensor.shape)  # the mask broadcasts
        if whole._level is not level and whole.shape[0] == 1:
            return whole.expand(level.size * count, -1, -1, -1)
        return level.spread(whole.expand(count, -1, -1, -1)).flatten(0, 1)

    return tuple(each.unflatten(0, (level.size, count)) for each in call(*map_tensors(joined, args)))


@batches(
    "distances euclidean_distances substitution elimination inversion cholesky_factor cholesky_solution lu_factors "
    "row_order ldl_factors ldl_solution adjugate determinant log_determinant hermitian_eigenpairs "
    "hermitian_eigenvalues eigenpairs qr_factors qr_reflections thin_svd singular_values pseudo_inverse "
    "nearest_solution adjugate_change "
    "matrix_exponential quantile_slopes"
)
def _matrices(level: Batch, call: Call, *args: Any) -> Any:
    """For operators whose tensors all begin with one shape of batch."""
    return call(*map_tensors(level.spread, args))
