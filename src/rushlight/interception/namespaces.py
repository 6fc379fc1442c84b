"""`ops.aten.add.Tensor` and the like: operators under PyTorch's schema names, which is how dispatch modes see them."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from rushlight import _core
from rushlight.declare import Size
from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import IN_PLACE, PLAIN, WITH_OUT
from rushlight.declare.guests import GUEST_WATCHERS, GUESTS
from rushlight.declare.registry import DECLARATIONS
from rushlight.interception.schemas import Name, choose, names_of

_IN_PLACE_FORMS = {"inplace", "inplace_function", "inplace_flag"}
_reported: dict[Declaration, dict[int, list[OpOverload]]] = {}
_adding = threading.RLock()  # several threads may be the first to ask


class _Callable:
    """What an operator and one of its overloads share: a call tries each of some declarations in turn."""

    namespace: str
    __name__: str

    def _serve(self, name: str, entries: Iterable[tuple[Declaration, int]]) -> None:
        function = _core.new_function(False, {"__name__": name, "_shown_as": self})
        for declaration, form in dict.fromkeys(entries):
            function._add_overload(declaration.operator, form)
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __str__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def __deepcopy__(self, memo: Any) -> Any:
        return self


class OpOverload(_Callable):
    """One signature of an operator."""

    def __init__(self, packet: OpOverloadPacket, name: str) -> None:
        self.overloadpacket = self._overloadpacket = packet
        self.namespace, self._opname, self._overloadname = packet.namespace, packet.__name__, name
        self.__name__, self.__module__ = f"{packet.__name__}.{name}", packet.__module__
        self._entries: list[tuple[Declaration, int]] = []

    def name(self) -> str:
        """The schema's name, as `aten::add.Tensor`."""
        return f"{self.namespace}::{self.__name__}".removesuffix(".default")

    def decompose(self, *args: Any, **kwargs: Any) -> Any:
        """`NotImplemented`: by the time that a mode sees a call, it has been taken apart as far as it will be."""
        return NotImplemented

    @property
    def is_view(self) -> bool:
        """Whether its results share the elements of its first argument."""
        return any(declaration.family == "view" and form != IN_PLACE for declaration, form in self._entries)

    @property
    def _schema(self) -> SimpleNamespace:
        """The facts that modes usually ask of a schema."""
        return SimpleNamespace(
            name=self.overloadpacket._qualified_op_name,
            overload_name="" if self._overloadname == "default" else self._overloadname,
            is_mutable=any(form != PLAIN or declaration.mutates for declaration, form in self._entries),
        )

    def __repr__(self) -> str:
        return f"<OpOverload(op='{self.overloadpacket}', overload='{self._overloadname}')>"


class OpOverloadPacket(_Callable):
    """An operator: its overloads are its attributes, and calling it picks the first that fits."""

    default: OpOverload

    def __init__(self, namespace: str, name: str) -> None:
        self.namespace, self.__name__, self._qualified_op_name = namespace, name, f"{namespace}::{name}"
        self.__module__ = f"{Size.__module__}._ops.{namespace}"  # which modes print, as in `torch._ops.aten`
        self._overloads: dict[str, OpOverload] = {}

    def _update(self, overload: OpOverload) -> None:
        """Follows a change in an overload's entries. What has none left disappears."""
        name, home = overload._overloadname, vars(getattr(ops, self.namespace))
        if overload._entries:
            self._overloads[name] = vars(self)[name] = overload
        else:
            del self._overloads[name], vars(self)[name]
        overload._serve(self.__name__, overload._entries)
        self._serve(self.__name__, (entry for each in self._overloads.values() for entry in each._entries))
        if self._overloads:
            home[self.__name__] = self
        else:
            del home[self.__name__]

    def overloads(self) -> list[str]:
        """The names of its overloads."""
        return list(self._overloads)

    def __repr__(self) -> str:
        return f"<OpOverloadPacket(op='{self}')>"


class Namespace:
    """The operators of one library. Our own are gathered from the declarations when first asked for."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> OpOverloadPacket:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        if self.__name__ in ("aten", "rushlight"):
            for declaration in DECLARATIONS:
                overloads_of(declaration)
        if name not in vars(self):
            raise AttributeError(f"the namespace ops.{self.__name__} has no operator named {name!r}")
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


def _add(declaration: Declaration, full_name: Name, form: int) -> OpOverload:
    namespace, operator, name, _ = full_name
    packet = vars(getattr(ops, namespace)).get(operator) or OpOverloadPacket(namespace, operator)
    overload = packet._overloads.get(name) or OpOverload(packet, name)
    if (declaration, form) not in overload._entries:
        overload._entries.append((declaration, form))
        packet._update(overload)
    return overload


def overloads_of(declaration: Declaration) -> dict[int, list[OpOverload]]:
    """A declaration's overloads, for each form. Asking for them enters them in their namespace."""
    if declaration not in _reported:
        found: dict[int, list[OpOverload]] = {PLAIN: [], IN_PLACE: [], WITH_OUT: []}
        is_formula = declaration.family == "pointwise"  # other operators call one plainly, whatever its forms
        offered = {
            IN_PLACE: declaration.forms & _IN_PLACE_FORMS,
            PLAIN: declaration.forms != {"inplace"} or declaration.namespace != "aten" or is_formula,
            WITH_OUT: "out" in declaration.forms,
        }
        for form in filter(offered.get, offered):
            names = list(names_of(declaration, form))
            with _adding:
                found[form] = [_add(declaration, name, form) for name in names]
        _reported[declaration] = found
    return _reported[declaration]


def report_as(hidden: Declaration, public: Declaration) -> None:
    """Has the calls of a declaration that is in no namespace shown to modes and wrappers as calls of `public`."""
    _reported[hidden] = overloads_of(public)


def withdraw(declaration: Declaration) -> None:
    """Takes a declaration out of its namespace."""
    for overloads in overloads_of(declaration).values():
        for overload in overloads:
            if any(entry[0] is declaration for entry in overload._entries):
                overload._entries = [entry for entry in overload._entries if entry[0] is not declaration]
                overload.overloadpacket._update(overload)


def _receive(guest: Declaration, replaced: Declaration | None) -> None:
    overloads_of(guest)  # first, so that the objects that others hold live on, and call the new declaration
    if replaced:
        withdraw(replaced)


def overload_for(declaration: Declaration, args: tuple[Any, ...], form: int) -> OpOverload:
    """The name under which a call is reported."""
    return overloads_of(declaration)[form][choose(declaration, form, args)]


GUEST_WATCHERS.append(_receive)
for _guest in GUESTS.values():
    _receive(_guest, None)
