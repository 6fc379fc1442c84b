"""The exponential of square matrices."""

from __future__ import annotations

from rushlight.declare import Tensor, composite, float32, ops, promote_types
from rushlight.operators.linear_systems import check_square

# With a norm of at most 1, later terms of the exponential's series are lost in rounding. By bytes in a real.
_SERIES_TERMS = {4: 11, 8: 18}


@composite(forms="function method linalg", autocast="keep")
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix: it is halved until the series converges fast, and the sum is squared back."""
    matrix = input.to(promote_types(input.dtype, float32)) if input.is_floating_point() else input
    check_square(matrix)
    if input.is_meta or not input.numel():
        return input.clone()
    norms = matrix.detach().abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    halvings = norms.log2().ceil().nan_to_num(0, 0, 0).clamp_min(0)
    matrix = matrix * halvings.neg().exp2()
    total = identity = ops.eye(input.shape[-1], dtype=matrix.dtype, device=input.device)
    for order in range(_SERIES_TERMS[norms.dtype.itemsize], 0, -1):
        total = identity + matrix @ total / order
    for done in range(int(halvings.max())):
        unfinished = halvings > done
        factor = ops.where(unfinished, total, 0)  # a finished matrix must not overflow, for its gradient's sake
        total = ops.where(unfinished, factor @ factor, total)
    return total.to(input.dtype)
