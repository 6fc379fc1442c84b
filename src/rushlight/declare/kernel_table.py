"""The Python side of the kernel table. Importing this chooses the CPU's instruction set and loads its back end."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.declare import journal
from rushlight.declare.extending import supply
from rushlight.declare.published import kernels

_INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
python_cells: dict[tuple[str, str, _core.layout, _core.dtype | None], Callable[..., None]] = {}

# For a call whose cell is empty, each of these is offered `(kernel, device, dtype, args)`, and says whether it ran it.
StandIn = Callable[[_core.Kernel, _core.device, _core.dtype, tuple[Any, ...]], bool]
stand_ins: list[StandIn] = []
# Called when a cell is filled, by whoever remembers what cells hold.
forgetters: list[Callable[[], None]] = []


def library_path(name: str) -> str:
    """The CPU back end for an instruction set."""
    return os.path.join(os.path.dirname(_core.__file__), f"_cpu_{name}.so")


def available_instruction_sets() -> list[str]:
    """Those that this processor has and that were built, the best last."""
    return [
        name for name in _INSTRUCTION_SETS[: _core.instruction_set_level() + 1] if os.path.exists(library_path(name))
    ]


def _choose_instruction_set() -> str:
    available = available_instruction_sets()
    chosen = os.environ.get("RUSHLIGHT_ISA") or (available[-1] if available else "baseline")
    if chosen not in available:
        raise ImportError(f"the instruction set {chosen!r} (see RUSHLIGHT_ISA) is not among those here: {available}")
    return chosen


def register_cell(
    name: str,
    body: Callable[..., None],
    device: str = "cpu",
    layout: _core.layout = _core.strided,
    dtype: _core.dtype | None = None,
) -> None:
    """Fills a cell that has no compiled body with a Python function; without `dtype`, for every dtype.

    It gets the kernel's arguments. A formula's kernel gets the output and then the operator's arguments.
    """
    vars(kernels).setdefault(name, _core.find_kernel(name))
    python_cells[name, device, layout, dtype] = body
    for forget in forgetters:
        forget()


def _describe_cells(kernel: _core.Kernel) -> str:
    cells = {("cpu", _core.strided): [dtype.name for dtype in kernel.cpu_dtypes]}
    for name, device, layout, dtype in python_cells:
        if name == kernel.name:
            cells.setdefault((device, layout), []).append(dtype.name if dtype else "any dtype")
    rows = [f"{device}, {layout.name}: {', '.join(dtypes)}" for (device, layout), dtypes in cells.items() if dtypes]
    return "; ".join(rows) or "none (a new formula needs `make build`)"


@supply
def call_python_cell(
    kernel: _core.Kernel, device: _core.device, layout: _core.layout, dtype: _core.dtype, args: tuple[Any, ...]
) -> None:
    """Runs the cell for a call that has no compiled body, or says which cells are filled."""
    if device is not _core.cpu:
        _require_one_device(kernel, device, args)
        if journal.is_open():
            with journal.timed_on(device):
                return _run_cell(kernel, device, layout, dtype, args)
    return _run_cell(kernel, device, layout, dtype, args)


def _run_cell(
    kernel: _core.Kernel, device: _core.device, layout: _core.layout, dtype: _core.dtype, args: tuple[Any, ...]
) -> None:
    row = (kernel.name, device.name, layout)
    body = python_cells.get((*row, dtype)) or python_cells.get((*row, None))
    if body is not None:
        body(*args)
    elif not any(stand_in(kernel, device, dtype, args) for stand_in in stand_ins):
        raise _missing_cell(kernel, device, layout, dtype)


def _require_one_device(kernel: _core.Kernel, device: _core.device, args: tuple[Any, ...]) -> None:
    """A generator's state, and a tensor with no dimensions, may stay on the CPU."""
    if kernel.name == "copy":
        return
    for tensor in args[:1] if kernel.name.startswith("random_") else args:
        if isinstance(tensor, _core.Tensor) and tensor.device is not device and (tensor.ndim or not tensor.is_cpu):
            raise RuntimeError(f"expected all tensors to be on the same device, got {device} and {tensor.device}")


def _missing_cell(kernel: _core.Kernel, device: _core.device, layout: _core.layout, dtype: _core.dtype) -> Exception:
    cell = f"{device.name}, {layout.name}, {dtype.name}"
    error = NotImplementedError(
        f"the kernel `{kernel.name}` is not implemented for ({cell}). Its filled cells are {_describe_cells(kernel)}"
    )
    vars(error)["missing_cell"] = cell  # tells the dispatcher that a decomposition may stand in
    return error


instruction_set = _choose_instruction_set()
_core.load_cpu_backend(library_path(instruction_set))
vars(kernels).update(_core.kernel_table)
