"""What a program writes so that a tracer can follow it. With real numbers and tensors it is ordinary Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Sequence[Any] = ()) -> Any:
    """One of two functions of `operands`."""
    return true_fn(*operands) if pred else false_fn(*operands)


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]) -> Any:
    """The values after `body_fn` has replaced them for as long as `cond_fn` holds."""
    while cond_fn(*carried_inputs):
        carried_inputs = body_fn(*carried_inputs)
    return tuple(carried_inputs)


def sym_ite(b: bool, t: Any, f: Any) -> Any:
    """`t if b else f`."""
    return t if b else f


def sym_not(a: Any) -> bool:
    """`not a`."""
    return not a


def sym_max(a: float, b: float) -> float:
    """The larger, as a float if either is."""
    return type(a + b)(max(a, b))


def sym_min(a: float, b: float) -> float:
    """The smaller, as a float if either is."""
    return type(a + b)(min(a, b))


sym_float, sym_int, sym_sum = float, int, sum
