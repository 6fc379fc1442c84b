"""CUDA's libraries, which this build does not use. Their switches can be set, and have no effect on the CPU."""

from types import SimpleNamespace

from rushlight.accelerator import is_available

is_built = is_available
matmul = SimpleNamespace(
    allow_tf32=False, allow_fp16_reduced_precision_reduction=True, allow_bf16_reduced_precision_reduction=True
)
