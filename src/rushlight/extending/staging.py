"""Running a kernel on converted copies of its tensors: in another dtype, or on another device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor
from rushlight.declare.declaration import Declaration
from rushlight.declare.registry import DECLARATIONS

_BITS = {1: _core.uint8, 2: _core.int16, 4: _core.int32, 8: _core.int64, 16: _core.complex128}
_formulas: dict[_core.Kernel, Declaration | None] = {}


def formula_of(kernel: _core.Kernel) -> Declaration | None:
    """The pointwise or reduction operator whose loops fill this row of the table; None for a hand-written kernel."""
    if kernel not in _formulas:
        named = (d for d in DECLARATIONS if d.name == kernel.name and d.family in ("pointwise", "reduction"))
        _formulas[kernel] = next(named, None)
    return _formulas[kernel]


def as_bits(tensor: Tensor) -> Tensor:
    """The same memory under a built-in dtype of the same size, for code that only moves elements."""
    dtype = _BITS[tensor.element_size()]
    return _core.tensor_over(tensor.untyped_storage(), dtype, tensor.shape, tensor.stride(), tensor.storage_offset())


def run_staged(kernel: _core.Kernel, args: Sequence[Any], stage: Callable[[Any], Any]) -> None:
    """Runs `kernel` on `stage(argument)` for each argument, and copies back what it wrote."""
    if formula := formula_of(kernel):
        out, *operands = args
        out.copy_(formula.operator.run(tuple(map(stage, operands)), None, False))
        return
    staged = [stage(argument) for argument in args]
    kernel(*staged)
    for position in kernel.written:
        if staged[position] is not args[position]:
            args[position].copy_(staged[position])
