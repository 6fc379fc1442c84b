"""The typed form of a formula, for one category of dtype. It says nothing about any target language."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Category: TypeAlias = Literal["bool", "integer", "float", "complex"]

# A "number" has the compute type, a "choice" is the position of a string in its `Literal`, and a "truth" is a bool.
Kind: TypeAlias = Literal["number", "truth", "choice"]


@dataclass(frozen=True)
class Expression:
    """An operation on operands.

    `value` is a "constant"'s value, a "variable"'s or a "maths" function's name, a "helper"'s `Function`, or the
    symbol of a "unary", "binary", "compare" or "logic" operator. The others are "select", "convert" and "limit".
    """

    operation: str
    kind: Kind
    value: Any = None
    operands: tuple[Expression, ...] = ()
    uniform: bool = True  # the same for every element


@dataclass(frozen=True)
class Assign:
    name: str
    value: Expression


@dataclass(frozen=True)
class Return:
    value: Expression


@dataclass(frozen=True)
class Raise:
    exception: str
    message: str


@dataclass(frozen=True)
class Branch:
    test: Expression
    then: list[Statement]
    otherwise: list[Statement]


Statement: TypeAlias = Assign | Return | Raise | Branch


@dataclass
class Function:
    """A formula or one of its helpers."""

    name: str
    parameters: dict[str, Kind]
    body: list[Statement] = field(default_factory=list)
    variables: dict[str, Kind] = field(default_factory=dict)
    result: Kind = "number"
    raises: bool = False


@dataclass(frozen=True)
class Fold:
    """A reduction: `finish(combine(... combine(start, element(x0)) ..., element(xn)), count)`."""

    element: Function
    start: Function
    combine: Function
    finish: Function


def walk(nodes: Iterable[Statement | Expression]) -> Iterator[Statement | Expression]:
    """`nodes` and all that is inside them, but for the bodies of helpers."""
    for node in nodes:
        yield node
        if isinstance(node, Branch):
            yield from walk([node.test, *node.then, *node.otherwise])
        elif not isinstance(node, Raise):
            yield from walk(node.operands if isinstance(node, Expression) else [node.value])


def always_ends(body: list[Statement]) -> bool:
    """Whether every path through `body` returns or raises."""
    last = body[-1] if body else None
    if isinstance(last, Branch):
        return always_ends(last.then) and always_ends(last.otherwise)
    return isinstance(last, Return | Raise)
