"""Lengths of vectors, and the distances and angles between them."""

from __future__ import annotations

from rushlight.declare import Ints, Tensor, broadcast_shapes, composite, ops, result_type, wrap_dim
from rushlight.operators.losses import raised_to


@composite(forms="functional out")
def normalize(input: Tensor, p: float = 2.0, dim: Ints | None = (1,), eps: float = 1e-12) -> Tensor:
    """`input` divided by its `p`-norm along `dim`, or by `eps` if that is larger."""
    return input / input.norm(p, dim, True).clamp(min=eps)


@composite(forms="function functional", autocast_cuda="float32")
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A length below `eps` counts as `eps`."""
    dtype = result_type(x1, x2)
    if not dtype.is_floating_point:
        raise RuntimeError(f"expected floating-point tensors, got {x1.dtype} and {x2.dtype}")
    if eps < 0:
        raise RuntimeError(f"expected an eps of at least 0, got {eps}")
    shape = broadcast_shapes(x1.shape, x2.shape)
    dim = wrap_dim(dim, len(shape))

    def directions(vectors: Tensor) -> Tensor:
        if vectors.shape != shape:
            # Only broadcasting along `dim` changes a length, so the rest can wait for the product.
            sizes = [1] * (len(shape) - vectors.ndim) + list(vectors.shape)
            sizes[dim] = shape[dim]
            vectors = vectors.expand(sizes)
        vectors = vectors.to(dtype)
        return vectors / raised_to(vectors.norm(2, dim, True), eps)

    return (directions(x1) * directions(x2)).sum(dim)


@composite(forms="function functional")
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim)


@composite(forms="function functional", autocast="keep", autocast_cuda="float32")
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The `p`-norm distance from each row of a matrix to each later one."""
    if input.ndim != 2 or not input.is_floating_point():
        raise RuntimeError(f"expected a floating-point matrix, got {input.dtype} of shape {list(input.shape)}")
    count = input.shape[0]
    first, second = ops.triu_indices(count, count, 1, device=input.device)
    return ops.cdist(input, input, p, "donot_use_mm_for_euclid_dist")[first, second]
