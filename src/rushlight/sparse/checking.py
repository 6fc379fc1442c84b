"""Checking the gradients of functions of sparse tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.declare import Tensor
from rushlight.sparse.layouts import is_sparse, merged, put_together


def through_values(
    func: Callable[..., Any], inputs: Any, masked: bool | None
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The same function and point, with each sparse input as its stored values, and each result strided."""
    inputs = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    parts = {i: merged(each.detach()) for i, each in enumerate(inputs) if is_sparse(each) and each.requires_grad}
    if parts and masked is False:
        raise NotImplementedError("gradcheck(): masked=False is refused, since only stored values have gradients")

    def of_values(*args: Any) -> tuple[Any, ...]:
        results = func(*(put_together(parts[i][0], each) if i in parts else each for i, each in enumerate(args)))
        results = results if isinstance(results, tuple | list) else (results,)
        return tuple(each.to_dense() if isinstance(each, Tensor) else each for each in results)

    point = tuple(parts[i][1].clone().requires_grad_() if i in parts else each for i, each in enumerate(inputs))
    return of_values, point


def as_sparse_gradcheck(gradcheck: Callable[..., bool]) -> Callable[..., bool]:
    """Extends a `gradcheck` to sparse inputs and results. Only stored values are varied."""

    def check(func: Callable[..., Any], inputs: Any, **options: Any) -> bool:
        return gradcheck(*through_values(func, inputs, options.get("masked")), **options)

    return check
