"""The switches of cuBLAS. Sums are never kept in reduced precision, whatever is allowed."""

from rushlight.backends import settings
from rushlight.cuda import is_available


class _Matmul:
    allow_fp16_reduced_precision_reduction = allow_bf16_reduced_precision_reduction = True

    @property
    def allow_tf32(self) -> bool:
        """Whether a GPU may round the operands of float32 products to 11 binary digits."""
        return settings.get_float32_matmul_precision() != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        settings.set_float32_matmul_precision("high" if allowed else "highest")


is_built = is_available
matmul = _Matmul()
