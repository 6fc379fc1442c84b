"""The CPU back end."""

from __future__ import annotations

from rushlight.declare import kernel_table


def get_cpu_capability() -> str:
    """The instruction set in use: "AVX512", "AVX2" or "DEFAULT"."""
    return kernel_table.instruction_set.upper().replace("BASELINE", "DEFAULT")
