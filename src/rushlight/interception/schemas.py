"""The names of a declaration's overloads in `ops`, read from its `aten` options. See `docs/operators.md`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from rushlight.declare import Tensor
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import IN_PLACE, PLAIN, WITH_OUT
from rushlight.declare.parameters import Signature


@functools.cache
def signature_of(declaration: Declaration) -> Signature:
    """A declaration's parameters, read once."""
    return declaration.signature()


class Name(NamedTuple):
    """An overload, and the parameters that are numbers or None in the calls that are reported under it."""

    namespace: str
    operator: str
    overload: str
    simple: tuple[str, ...]


def _parse(text: str, declaration: Declaration) -> list[Name]:
    names = []
    for entry in text.split():
        namespace, _, rest = entry.rpartition("::")
        name, _, simple = rest.partition(":")
        operator, _, overload = name.partition(".")
        where = namespace or declaration.namespace, operator or declaration.base_name, overload or "default"
        names.append(Name(*where, tuple(simple.split(",")) if simple else ()))
    return names


def _usual_names(declaration: Declaration) -> str:
    parameters = signature_of(declaration).parameters
    if declaration.family == "pointwise" and len(parameters) > 1 and parameters[1].kind_name == "Operand":
        return f".Tensor .Scalar:{parameters[1].name}"
    return ".default"


def names_of(declaration: Declaration, form: int) -> list[Name]:
    """The overloads that stand for one form of a declaration."""
    plain = _parse(declaration.aten or _usual_names(declaration), declaration)
    if form == IN_PLACE:
        # The first argument is written to, so it is a tensor.
        first = signature_of(declaration).parameters[0].name
        names = _parse(declaration.aten_inplace, declaration) or [name for name in plain if first not in name.simple]
        return [name._replace(operator=f"{name.operator}_") for name in names]
    if form == WITH_OUT:
        usual = [name._replace(overload=f"{name.overload}_out".removeprefix("default_")) for name in plain]
        return _parse(declaration.aten_out, declaration) or usual
    assert form == PLAIN
    return plain


@functools.cache
def _conditions(declaration: Declaration, form: int) -> list[tuple[int, list[int]]]:
    position = signature_of(declaration).position
    found = [(at, list(map(position, name.simple))) for at, name in enumerate(names_of(declaration, form))]
    return [entry for entry in reversed(found) if entry[1]]


def choose(declaration: Declaration, form: int, args: tuple[Any, ...]) -> int:
    """Which of `names_of` a call is reported under: the last whose condition holds, or else the first."""
    for at, positions in _conditions(declaration, form):
        if not any(isinstance(args[position], Tensor | tuple) for position in positions):
            return at
    return 0
