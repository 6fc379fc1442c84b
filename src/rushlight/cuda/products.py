"""Matrix products by cuBLAS, and attention over them."""

from __future__ import annotations

import ctypes
import math
from typing import NamedTuple

from rushlight import _core
from rushlight.backends.settings import get_float32_matmul_precision
from rushlight.cuda import cublas, geometry
from rushlight.cuda.context import gpu_at
from rushlight.cuda.elementwise import copy, fill
from rushlight.cuda.geometry import CODES, COMPUTE_TYPES, Form, by_geometry
from rushlight.cuda.lines import softmax, softmax_backward
from rushlight.cuda.programs import Launch, for_threads, source_of
from rushlight.declare import Tensor
from rushlight.toolchain.loops import in_memory_order, merged

_DATA_TYPES = {
    _core.float16: cublas.CUDA_R_16F,
    _core.bfloat16: cublas.CUDA_R_16BF,
    _core.float32: cublas.CUDA_R_32F,
    _core.float64: cublas.CUDA_R_64F,
    _core.complex64: cublas.CUDA_C_32F,
    _core.complex128: cublas.CUDA_C_64F,
}


class _Matrices(NamedTuple):
    """A batch as cuBLAS sees it. That is by columns, so rows that are contiguous give it the transposes."""

    by_rows: bool
    leading: int
    apart: int


def _matrices(form: Form) -> _Matrices | None:
    """None if cuBLAS cannot follow the strides."""
    _, (*batch, rows, columns), (*steps, down, across) = form
    axes = merged(list(zip(batch, steps, strict=True))[::-1])
    if len(axes) > 1:
        return None
    apart = axes[0][1] if axes else 0
    if (columns == 1 or across == 1) and (rows == 1 or down >= columns):
        return _Matrices(True, down if rows > 1 else columns, apart)
    if (rows == 1 or down == 1) and (columns == 1 or across >= rows):
        return _Matrices(False, across if columns > 1 else rows, apart)
    return None


class _Gemm:
    """One call for one geometry. By columns the result is its own transpose, so the operands change places."""

    def __init__(
        self, alpha: float, adds: bool, precision: str, index: int, out: Form, left: Form, right: Form
    ) -> None:
        c, a, b = _matrices(out), _matrices(left), _matrices(right)
        *batch, rows, columns = out[1]
        count, depth, dtype = math.prod(batch), left[1][-1], left[0]
        # The results must not interleave, as the heads of attention do.
        writable = c is not None and c.by_rows and (count == 1 or c.apart >= c.leading * rows)
        self.unfit = not writable, a is None, b is None
        if any(self.unfit) or not (c and a and b):
            return
        wide = dtype in (_core.float64, _core.complex128)
        fast = (
            cublas.CUBLAS_COMPUTE_32F_FAST_TF32
            if precision != "highest" and dtype in (_core.float32, _core.complex64)
            else None
        )
        compute = cublas.CUBLAS_COMPUTE_64F if wide else fast or cublas.CUBLAS_COMPUTE_32F
        factor = (ctypes.c_double if wide else ctypes.c_float) * 2  # with an imaginary part, which reals leave unread
        large = max(rows, columns, depth, count, a.leading, b.leading, c.leading) >= 2**31
        self._name = "cublasGemmStridedBatchedEx" + ("_64" if large else "")
        self._gpu, self._function = gpu_at(index), cublas.function(self._name)
        turns = (cublas.CUBLAS_OP_N if each.by_rows else cublas.CUBLAS_OP_T for each in (b, a))
        self._before = cublas.handle_for(self._gpu), *turns, columns, rows, depth, factor(alpha)
        self._right = _DATA_TYPES[dtype], b.leading, b.apart
        self._left = _DATA_TYPES[dtype], a.leading, a.apart, factor(adds)
        self._out = _DATA_TYPES[out[0]], c.leading, c.apart, count, compute, cublas.CUBLAS_GEMM_DEFAULT

    def __call__(self, out: int, left: int, right: int) -> None:
        self._gpu.enter()
        arguments = *self._before, right, *self._right, left, *self._left, out, *self._out
        status = self._function(*arguments)
        if status == cublas.CUBLAS_STATUS_ALLOC_FAILED:
            self._gpu.allocator.empty_cache()
            status = self._function(*arguments)
        if status:
            cublas.check(self._name, status)


_plan_gemm = by_geometry(_Gemm)


def _gemm(out: Tensor, left: Tensor, right: Tensor, alpha: float = 1.0, addend: Tensor | None = None) -> None:
    """`alpha * left @ right + addend`. The result of halves may be float32."""
    gemm, addresses = _plan_gemm((out, left, right), alpha, addend is not None, get_float32_matmul_precision())
    if any(gemm.unfit):
        result = out.new_empty(out.shape) if gemm.unfit[0] else out
        _gemm(
            result, _packed(left) if gemm.unfit[1] else left, _packed(right) if gemm.unfit[2] else right, alpha, addend
        )
        if result is not out:
            copy(out, result)
        return
    if addend is not None:
        copy(out, addend)
    gemm(*addresses)


def _packed(matrices: Tensor) -> Tensor:
    """A dense copy, which is transposed if the original is, so that copying reads neighbours together."""
    return matrices.mT.contiguous().mT if matrices.stride(-2) == 1 else matrices.contiguous()


@by_geometry
def _plan_integers(adds: bool, index: int, out: Form, left: Form, right: Form) -> Launch:
    of_out, (*of_left, left_step), of_right = map(geometry.byte_strides, (out, left, right))
    right_step, of_right[-2] = of_right[-2], 0
    axes = in_memory_order(list(zip(out[1], of_out, [*of_left, 0], of_right, strict=True)))
    fixed = geometry.words(CODES[out[0]], adds, left[1][-1], left_step, right_step), geometry.walk(index, axes, 3)
    return Launch(index, source_of("products.cu"), "integer_product", *for_threads(math.prod(out[1])), "PPP", *fixed)


def matmul(out: Tensor, left: Tensor, right: Tensor, addend: Tensor | None) -> None:
    if not out.numel():
        return
    if out.dtype in _DATA_TYPES and left.numel():
        _gemm(out, left, right, 1.0, addend)
        return
    if addend is not None:
        copy(out, addend)
    if left.numel():
        launch, addresses = _plan_integers((out, left, right), addend is not None)
        launch(*addresses)
    elif addend is None:
        fill(out, 0)


def _grouped(tensor: Tensor, shared: int) -> Tensor:
    """Contiguous, with the heads that share their keys joined into one longer head."""
    return tensor.contiguous().view(tensor.shape[0], shared, -1, tensor.shape[3])


def _weights(
    query: Tensor, key: Tensor, queries: int, mask: Tensor | None, causal: bool, scale: float, statistics: Tensor | None
) -> Tensor:
    """The softmax of the scores of grouped queries. Only the weights are rounded to a half's precision."""
    scores = query.new_empty((*query.shape[:3], key.shape[2]), dtype=COMPUTE_TYPES[query.dtype])
    if mask is not None and mask.shape != scores.shape:
        mask = mask.reshape(scores.shape)
    _gemm(scores, query, key.mT, scale, mask)
    weights = scores if scores.dtype is query.dtype else query.new_empty(scores.shape)
    softmax(weights, scores, 3, False, queries, causal, statistics)
    return weights


def _product_into(out: Tensor, left: Tensor, right: Tensor, alpha: float = 1.0) -> None:
    """For an `out` whose heads may not be grouped as those of `left` are."""
    if out.shape[1] == left.shape[1]:
        _gemm(out, left, right, alpha)
        return
    grouped = out.new_empty((*left.shape[:3], right.shape[3]))
    _gemm(grouped, left, right, alpha)
    copy(out, grouped.view(out.shape))


def attention(
    out: Tensor,
    statistics: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float,
) -> None:
    """The decomposition in a quarter of the launches. It too holds all the scores at once."""
    weights = _weights(_grouped(query, key.shape[1]), key, query.shape[2], mask, causal, scale, statistics)
    _product_into(out, weights, value)


def attention_backward(
    grad_query: Tensor,
    grad_key: Tensor,
    grad_value: Tensor,
    grad: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    out: Tensor,
    statistics: Tensor,
    causal: bool,
    scale: float,
) -> None:
    queries, shared = query.shape[2], grad_key.shape[1]
    if shared != key.shape[1]:  # each head of the queries is to get gradients of its own
        key, value = (each.repeat_interleave(shared // key.shape[1], 1) for each in (key, value))
    query, grad, key = _grouped(query, shared), _grouped(grad.to(query.dtype), shared), key.contiguous()
    weights = _weights(query, key, queries, mask, causal, scale, None)
    _gemm(grad_value, weights.mT, grad)
    slopes = weights.new_empty(weights.shape, dtype=COMPUTE_TYPES[weights.dtype])
    _gemm(slopes, grad, value.mT)
    softmax_backward(weights, slopes, weights, 3, False)
    _product_into(grad_query, weights, key, scale)
    _gemm(grad_key, weights.mT, query, scale)
