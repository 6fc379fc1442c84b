"""The functions of cuBLAS that the back end calls, in NumPy: by columns, in stream order, and with its checks."""

import ctypes
import types

import numpy

from tests.stand_in import prototypes

C = types.SimpleNamespace(**prototypes.cublas_constants())
REAL_32, REAL_64, HALF, BFLOAT = C.CUDA_R_32F, C.CUDA_R_64F, C.CUDA_R_16F, C.CUDA_R_16BF
COMPLEX_32, COMPLEX_64 = C.CUDA_C_32F, C.CUDA_C_64F
_STORED = {REAL_32: "f4", REAL_64: "f8", HALF: "f2", COMPLEX_32: "c8", COMPLEX_64: "c16", BFLOAT: "u2"}
# The documented combinations of the compute type, the operands' type and the result's, with the type of the factors.
_FACTORS = {
    **{(C.CUBLAS_COMPUTE_32F, half, out): "f4" for half in (HALF, BFLOAT) for out in (half, REAL_32)},
    **{
        (compute, each, each): _STORED[each]
        for compute in (C.CUBLAS_COMPUTE_32F, C.CUBLAS_COMPUTE_32F_FAST_TF32)
        for each in (REAL_32, COMPLEX_32)
    },
    **{(C.CUBLAS_COMPUTE_64F, each, each): _STORED[each] for each in (REAL_64, COMPLEX_64)},
}


class Batch:
    """Matrices whose columns are contiguous."""

    def __init__(self, count, rows, columns, address, kind, leading, apart):
        self.address, self.kind, self.size = address, kind, numpy.dtype(_STORED[kind]).itemsize
        self.shape, self.strides = (count, rows, columns), (apart * self.size, self.size, leading * self.size)
        self.nbytes = self.size + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        self.is_valid = leading >= max(1, rows) and address % self.size == 0

    def stored(self):
        memory = (ctypes.c_char * self.nbytes).from_address(self.address)
        return numpy.ndarray(self.shape, _STORED[self.kind], memory, 0, self.strides)

    def read(self, dtype):
        return (self.stored().astype("u4") << 16).view("f4") if self.kind == BFLOAT else self.stored().astype(dtype)

    def write(self, values):
        if self.kind == BFLOAT:
            bits = numpy.ascontiguousarray(values, "f4").view("u4")
            values = numpy.where(numpy.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
        self.stored()[...] = values


class Cublas:
    """It has the library's symbols as attributes."""

    def __init__(self, driver):
        self.driver, self.compute_types = driver, []
        self.cublasCreate_v2 = driver.entry("cublas", "cublasCreate", lambda to: driver.new_handle(to, {driver.gpu}))
        self.cublasSetMathMode = driver.entry("cublas", "cublasSetMathMode", self.set_math_mode)
        for name in ("cublasGemmStridedBatchedEx", "cublasGemmStridedBatchedEx_64"):
            setattr(self, name, driver.entry("cublas", name, self.gemm))

    def is_current(self, handle):
        return self.driver.handles.get(handle) == {self.driver.gpu}

    def set_math_mode(self, handle, mode):
        if not self.is_current(handle):
            return C.CUBLAS_STATUS_NOT_INITIALIZED
        return C.CUBLAS_STATUS_INVALID_VALUE * (mode & ~C.CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION != 0)

    def gemm(self, handle, turn_a, turn_b, m, n, k, alpha, *rest):
        of_a, of_b, beta, of_c, (count, compute, algorithm) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
        if not self.is_current(handle):
            return C.CUBLAS_STATUS_NOT_INITIALIZED
        factor = _FACTORS.get((compute, of_a[1], of_c[1]))
        if factor is None or of_a[1] != of_b[1] or algorithm != C.CUBLAS_GEMM_DEFAULT:
            return C.CUBLAS_STATUS_NOT_SUPPORTED
        if min(m, n, k, count) < 1 or not {turn_a, turn_b} <= {C.CUBLAS_OP_N, C.CUBLAS_OP_T}:
            return C.CUBLAS_STATUS_INVALID_VALUE
        a = Batch(count, *((k, m) if turn_a else (m, k)), *of_a)
        b = Batch(count, *((n, k) if turn_b else (k, n)), *of_b)
        c = Batch(count, m, n, *of_c)
        results_overlap = count > 1 and of_c[3] < of_c[2] * (n - 1) + m
        if results_overlap or not all(each.is_valid for each in (a, b, c)):
            return C.CUBLAS_STATUS_INVALID_VALUE
        if not all(self.driver.holds(each.address, each.nbytes) for each in (a, b, c)):
            return C.CUBLAS_STATUS_EXECUTION_FAILED
        size = numpy.dtype(factor).itemsize
        alpha, beta = (numpy.frombuffer(ctypes.string_at(each, size), factor)[0] for each in (alpha, beta))
        self.compute_types.append(compute)

        @numpy.errstate(all="ignore")
        def multiply():
            left, right = (
                x.read(factor).swapaxes(1, 2) if turn else x.read(factor) for x, turn in ((a, turn_a), (b, turn_b))
            )
            product = left @ right if alpha == 1 else alpha * (left @ right)
            c.write(product + beta * c.read(factor) if beta else product)  # with a beta of zero, C is not read

        return self.driver.queue(0, multiply)
