"""`ops.aten.add.Tensor` and the like: operators under PyTorch's schema names, which is how dispatch modes see them.

A declaration's `aten=` lists its overloads' names. A call is reported under the first, or under the second if there is
one and the call's second argument is a number or None; any further names can be called, but are never reported.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from rushlight import _core
from rushlight.declare import Tensor
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import IN_PLACE, PLAIN, WITH_OUT
from rushlight.declare.registry import DECLARATIONS

_IN_PLACE_FORMS = {"inplace", "inplace_function", "inplace_flag"}


class OpOverload:
    """One signature of an operator."""

    def __init__(self, packet: OpOverloadPacket, name: str) -> None:
        self.overloadpacket, self.namespace, self._overloadname = packet, packet.namespace, name
        self.__name__ = f"{packet.__name__}.{name}"
        self.is_view = False
        self._function = _core.new_function(False, {"__name__": packet.__name__})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def name(self) -> str:
        """The schema's name, as `aten::add.Tensor`."""
        return f"{self.namespace}::{self.__name__}".removesuffix(".default")

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"

    def __deepcopy__(self, memo: Any) -> OpOverload:
        return self


class OpOverloadPacket:
    """An operator: its overloads are its attributes, and calling it picks the first that fits."""

    def __init__(self, namespace: str, name: str) -> None:
        self.namespace, self.__name__ = namespace, name
        self._overloads: dict[str, OpOverload] = {}
        self._function = _core.new_function(False, {"__name__": name})

    def add(self, name: str, declaration: Declaration, form: int) -> OpOverload:
        if name not in self._overloads:
            self._overloads[name] = OpOverload(self, name)
            setattr(self, name, self._overloads[name])
        overload = self._overloads[name]
        overload.is_view = declaration.family == "view" and form != IN_PLACE
        for function in (self._function, overload._function):
            if (declaration.operator, form) not in function._overloads:
                function._add_overload(declaration.operator, form)
        return overload

    def overloads(self) -> list[str]:
        """The names of its overloads."""
        return list(self._overloads)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"

    def __deepcopy__(self, memo: Any) -> OpOverloadPacket:
        return self


class Namespace:
    """The operators of one library. They are gathered from the declarations when first asked for."""

    def __init__(self, name: str) -> None:
        self._name = name

    def packet(self, name: str) -> OpOverloadPacket:
        return vars(self).get(name) or vars(self).setdefault(name, OpOverloadPacket(self._name, name))

    def __getattr__(self, name: str) -> OpOverloadPacket:
        for declaration in DECLARATIONS:
            overloads_of(declaration)
        if name not in vars(self):
            raise AttributeError(f"the namespace ops.{self._name} has no operator named {name!r}")
        return vars(self)[name]


class Namespaces:
    """`ops`: each attribute is a library's namespace, which is empty until that library declares something."""

    def __getattr__(self, name: str) -> Namespace:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, Namespace(name))

    def load_library(self, path: str) -> None:
        """Always raises `OSError`: a compiled extension of PyTorch's needs libtorch."""
        raise OSError(f"cannot load {path}: extensions built against libtorch do not work with rushlight")


ops = Namespaces()


def _schema_names(declaration: Declaration) -> Iterator[tuple[str, str]]:
    names = declaration.aten.split()
    if not names:
        kinds = [parameter.kind_name for parameter in declaration.signature().parameters]
        takes_either = declaration.family == "pointwise" and kinds[1:2] == ["Operand"]
        names = [f"{declaration.base_name}.{name}" for name in (("Tensor", "Scalar") if takes_either else ("default",))]
    for name in names:
        operator, _, overload = name.partition(".")
        yield operator, overload or "default"


@functools.cache
def overloads_of(declaration: Declaration) -> dict[int, list[OpOverload]]:
    """A declaration's overloads, for each form. Asking for them enters them in their namespace."""
    namespace = getattr(ops, declaration.namespace)
    found: dict[int, list[OpOverload]] = {PLAIN: [], IN_PLACE: [], WITH_OUT: []}
    for operator, overload in _schema_names(declaration):
        if declaration.forms & _IN_PLACE_FORMS:
            found[IN_PLACE].append(namespace.packet(f"{operator}_").add(overload, declaration, IN_PLACE))
        if declaration.forms != {"inplace"}:
            found[PLAIN].append(namespace.packet(operator).add(overload, declaration, PLAIN))
        if "out" in declaration.forms:
            found[WITH_OUT].append(namespace.packet(operator).add("out", declaration, WITH_OUT))
    return found


def overload_for(declaration: Declaration, args: tuple[Any, ...], form: int) -> OpOverload:
    """The name under which a call is reported."""
    candidates = overloads_of(declaration)[form]
    lacks_second = len(args) > 1 and not isinstance(args[1], Tensor | tuple)
    return candidates[1] if lacks_second and len(candidates) > 1 else candidates[0]
