"""Kernels that treat each element alone: formulas, copies, fills, ranges and the optimizers' steps."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight import _core
from rushlight.cuda import geometry
from rushlight.cuda.geometry import CODES, COMPUTE_TYPES, Form, by_geometry
from rushlight.cuda.programs import Launch, for_threads, source_of
from rushlight.cuda.sources import pointwise_unit
from rushlight.declare import DType, Tensor, ops
from rushlight.declare.declaration import Declaration
from rushlight.toolchain.loops import in_memory_order

# As in kernels/elementwise.cuh.
_INTEGER, _INEXACT, _NONE = range(len(CODES), len(CODES) + 3)


class _Plan(NamedTuple):
    launch: Launch
    conversions: list[tuple[int, Callable[[Any], Any]]]  # for the few values that cannot be packed as they come


def _checked_integer(number: int) -> int:
    if not -(2**63) <= number < 2**63:
        raise OverflowError(f"the integer {number} does not fit in 64 bits")
    return number


def _complex_bytes(number: complex) -> bytes:
    return struct.pack("2d", number.real, number.imag)


def _plan(index: int, source: str, name: str, exact: bool, forms: Sequence[Any], slots: int, choice: int = 0) -> _Plan:
    """`forms` has the form of each tensor, the first of which has the whole shape, and the type of anything else."""
    layout, types, strides = "", [], []
    shape, conversions = forms[0][1], list[tuple[int, Callable[[Any], Any]]]()
    for slot, form in enumerate(forms):
        if isinstance(form, tuple):
            field, code = "P8x", CODES[form[0]]
        elif form is type(None):
            field, code = "?15x", _NONE
        elif issubclass(form, complex):
            field, code = "16s", _INEXACT
            conversions.append((slot, _complex_bytes))
        elif issubclass(form, float) or not exact:
            field, code = "d8x", _INEXACT
        else:
            field, code = "q8x", _INTEGER
            conversions.append((slot, _checked_integer))
        layout += field
        types.append(code)
        strides.append(geometry.byte_strides(form, shape) if isinstance(form, tuple) else [0] * len(shape))
    unused = slots - len(forms)
    axes = in_memory_order(list(zip(shape, *strides, *[[0] * len(shape)] * unused, strict=True)))
    fixed = geometry.words(*types, *[_NONE] * unused, choice), geometry.quads(index, axes, slots)
    grid = for_threads(geometry.quad_count(axes))
    return _Plan(Launch(index, source, name, *grid, f"{layout}{16 * unused}x", *fixed), conversions)


def _run(plan: _Plan, values: list[Any]) -> None:
    for slot, convert in plan.conversions:
        values[slot] = convert(values[slot])
    plan.launch(*values)


@by_geometry
def _plan_written(source: str, name: str, index: int, *forms: Any) -> _Plan:
    return _plan(index, source, name, True, forms, len(forms))


def launcher(source: str, name: str) -> Callable[..., None]:
    """A function that launches a kernel whose struct is `Elementwise`. Its first argument gives the shape."""
    return lambda *arguments: _run(*_plan_written(arguments, source, name))


@functools.cache
def written(file: str, name: str) -> Callable[..., None]:
    """The same for a kernel in `kernels/`."""
    return launcher(source_of(file), name)


def _rounded(dtype: DType, number: Any) -> Any:
    return ops.tensor(number, dtype=dtype, device=_core.cpu).item()


@by_geometry
def _plan_formula(declaration: Declaration, dtype: DType, index: int, *forms: Any) -> _Plan:
    compute = COMPUTE_TYPES[dtype]
    unit = pointwise_unit(declaration.function.__module__, compute.name)
    exact = not (dtype.is_floating_point or dtype.is_complex)
    # A number keeps its precision beside a tensor of a narrower dtype, except in a comparison.
    rounds = declaration.result == "bool" and not exact and compute is not dtype
    earlier: list[tuple[int, Callable[[Any], Any]]] = []
    packed = list(forms)
    for slot, parameter in enumerate(declaration.signature().parameters, 1):
        if forms[slot] is str:
            earlier.append((slot, parameter.detail.index))
            packed[slot] = int
        elif rounds and parameter.holds_tensors and not isinstance(forms[slot], tuple):
            earlier.append((slot, functools.partial(_rounded, dtype)))
            packed[slot] = complex if dtype.is_complex else float
    choice = unit.formulas.index(declaration.name)
    launch, conversions = _plan(index, unit.source, unit.name, exact, packed, unit.slots, choice)
    return _Plan(launch, earlier + conversions)


def pointwise(declaration: Declaration, dtype: DType, *arguments: Any) -> None:
    _run(*_plan_formula(arguments, declaration, dtype))


_COPIES = {dtype: f"copy_{compute.name}" for dtype, compute in COMPUTE_TYPES.items()}


@by_geometry
def _plan_copy(index: int, to: Form, source: Form) -> _Plan:
    name = "copy_bits" if to[0] is source[0] else _COPIES[source[0]]
    return _plan(index, source_of("copy.cu"), name, True, (to, source), 2)


def copy(to: Tensor, source: Tensor) -> None:
    _run(*_plan_copy((to, source)))


def fill(tensor: Tensor, number: Any) -> None:
    written("copy.cu", _COPIES[tensor.dtype])(tensor, number)


def fill_range(out: Tensor, origin: Any, step: Any, first: int) -> None:
    line = out.view(-1) if out.is_contiguous() else out.new_empty(out.numel())
    if out.is_floating_point() or out.is_complex():
        written("copy.cu", "range_complex128")(line, complex(origin), complex(step), first)
    else:
        written("copy.cu", "range_int64")(line, int(origin), int(step), first)
    if not out.is_contiguous():
        copy(out, line.view(out.shape))


@by_geometry
def _plan_step(name: str, index: int, param: Form, *forms: Any) -> _Plan:
    for other in forms:
        if isinstance(other, tuple) and other[1] != param[1]:
            raise RuntimeError(
                f"a parameter of shape {list(param[1])} needs a gradient and state of that shape, got {list(other[1])}"
            )
    kernel = f"{name}_{COMPUTE_TYPES[param[0]].name}"
    return _plan(index, source_of("steps.cu"), kernel, False, (param, *forms), 1 + len(forms))


def _step(name: str, *arguments: Any) -> None:
    _run(*_plan_step(arguments, name))


def sgd_step(
    param: Tensor,
    grad: Tensor,
    velocity: Tensor | None,
    lr: float,
    momentum: float,
    dampening: float,
    weight_decay: float,
    nesterov: bool,
    maximize: bool,
) -> None:
    descent = grad, -1.0 if maximize else 1.0, weight_decay, lr
    _step("sgd_step", param, *descent, velocity, momentum, 1 - dampening, momentum if nesterov else 0.0)


def adam_step(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    peak: Tensor | None,
    step: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    decoupled: bool,
    maximize: bool,
) -> None:
    count = step.add_(1).item()  # it stays on the CPU
    descent = grad, -1.0 if maximize else 1.0, 0.0 if decoupled else weight_decay, lr / (1 - beta1**count)
    shrink, unbias = 1 - lr * weight_decay if decoupled else 1.0, 1 / math.sqrt(1 - beta2**count)
    _step("adam_step", param, *descent, mean, square, peak, 1 - beta1, beta2, 1 - beta2, shrink, unbias, eps)
