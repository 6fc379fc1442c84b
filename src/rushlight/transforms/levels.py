"""What the kinds of level share. Note [Levels] in csrc/transforms/level.h says how a call finds its way to one."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from rushlight import _core
from rushlight.declare import Tensor, journal
from rushlight.declare.declaration import Declaration

BATCH, REVERSE, FORWARD = range(3)  # as `Level::Kind`

Args: TypeAlias = tuple[Any, ...]
Rule: TypeAlias = Callable[[Any, _core.Operator, Args, bool], Any]  # (level, operator, args, in_place)


class Rules(dict[_core.Operator, Rule]):
    """Each operator's rule at one kind of level, made at its first call."""

    make: Callable[[Declaration], Rule]

    def __missing__(self, operator: _core.Operator) -> Rule:
        return self.setdefault(operator, self.make(operator.declaration))


class Level(_core.Level):
    """One running transform, which is open inside its `with` block."""

    kind: ClassVar[int]
    name: ClassVar[str]
    rules: ClassVar[Rules]

    def note(self) -> None:
        """Tells `explain` that the running call has come to this level. The core calls it."""
        journal.note(self.name)

    def describe(self, inner: Tensor) -> str:
        """The `repr` of the wrapper that holds `inner`."""
        if self.kind == REVERSE and not self.is_active:
            return repr(inner)
        heading = "BatchedTensor(bdim=0, value=" if self.kind == BATCH else "GradTrackingTensor(value="
        return f"{heading}\n{textwrap.indent(repr(inner), '    ')}\n)"


def own_name(declaration: Declaration) -> str:
    """The name by which rules know an operator. One from outside the package has none, whatever it is called."""
    return declaration.name if declaration.function.__module__.startswith("rushlight.operators.") else ""


def results_in(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    """An argument or a result, or a tuple of those, with each tensor changed."""
    if isinstance(value, Tensor):
        return change(value)
    if type(value) is tuple:
        return tuple([map_tensors(change, item) for item in value])
    return value


def tensors_in(args: Args) -> list[Tensor]:
    return [item for arg in args for item in results_in(arg) if isinstance(item, Tensor)]


def is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def batch_levels(tensor: Tensor) -> list[Any]:
    """The `vmap` levels at which a tensor is batched."""
    found = []
    while (level := tensor._level) is not None:
        if level.kind == BATCH:
            found.append(level)
        tensor = tensor._inner
    return found
