"""The switches of cuBLAS and of attention. Sums are never kept in reduced precision, whatever is allowed."""

import contextlib
from collections.abc import Callable, Iterator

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

    @property
    def fp32_precision(self) -> str:
        """`allow_tf32`, as "tf32" or "ieee"."""
        return "tf32" if self.allow_tf32 else "ieee"

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("ieee", "none", "tf32"):
            raise RuntimeError(f"fp32_precision must be 'ieee', 'tf32' or 'none', got {precision!r}")
        self.allow_tf32 = precision == "tf32"


# Which of PyTorch's attention kernels are allowed. Ours stands for them all.
_attention = dict.fromkeys(("flash", "math", "mem_efficient", "cudnn"), True)


def _attention_switch(kernel: str) -> tuple[Callable[[bool], None], Callable[[], bool]]:
    def enable(enabled: bool) -> None:
        """Allows or forbids the attention kernel of this name."""
        _attention[kernel] = bool(enabled)

    def is_enabled() -> bool:
        """Whether the attention kernel of this name is allowed."""
        return _attention[kernel]

    return enable, is_enabled


enable_flash_sdp, flash_sdp_enabled = _attention_switch("flash")
enable_math_sdp, math_sdp_enabled = _attention_switch("math")
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _attention_switch("mem_efficient")
enable_cudnn_sdp, cudnn_sdp_enabled = _attention_switch("cudnn")


@contextlib.contextmanager
def sdp_kernel(
    enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True, enable_cudnn: bool = True
) -> Iterator[None]:
    """Sets the switches of attention for a block."""
    before = _attention.copy()
    _attention.update(flash=enable_flash, math=enable_math, mem_efficient=enable_mem_efficient, cudnn=enable_cudnn)
    try:
        yield
    finally:
        _attention.update(before)


is_built = is_available
matmul = _Matmul()
