"""`Variable`, from the time when only wrapped tensors had gradients."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight.autograd import engine
from rushlight.declare import Tensor, ops


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """Makes a new leaf that shares a tensor's elements. Every tensor counts as an instance."""

    _execution_engine = engine

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if not isinstance(data, Tensor | None):
            raise TypeError(f"Variable(): expected a tensor, got {type(data).__name__}")
        if volatile:
            warnings.warn("Variable(): volatile has no effect; use `with no_grad():`", stacklevel=2)
        return (ops.empty(0) if data is None else data.detach()).requires_grad_(requires_grad)
