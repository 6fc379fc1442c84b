"""Puts each declaration's forms where users find them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from typing import TYPE_CHECKING, Any

from rushlight import _core
from rushlight.declare.declaration import Declaration
from rushlight.declare.extending import extend, supply
from rushlight.declare.forms import IN_PLACE, PLAIN, WITH_IN_PLACE_FLAG, WITH_OUT, placements
from rushlight.declare.published import fft, functional, linalg, ops, special, top

if TYPE_CHECKING:
    import inspect

_PUBLISHED: dict[str, tuple[Declaration, Any]] = {}  # by name, each with a function for it alone

# A reserved function gets its overloads at first use: the modules that declare them, and those declared so far.
_RESERVED: dict[Any, tuple[list[str], list[tuple[Declaration, int]]]] = {}
_UNREAD_MODULES: list[str] = []


class _Declarations:
    """Every operator of the package's own. Asking loads those that nothing has used yet."""

    def __iter__(self) -> Iterator[Declaration]:
        for module in tuple(_UNREAD_MODULES):
            __import__(module)
        _UNREAD_MODULES.clear()
        declared = [declaration for declaration, _ in tuple(_PUBLISHED.values())]
        return iter(sorted(declared, key=lambda declaration: declaration.function.__module__))

    def __len__(self) -> int:
        return sum(1 for _ in self)


DECLARATIONS = _Declarations()

# Operators from outside the package, by namespace and name, and who is told (new, replaced) when one arrives.
GUESTS: dict[tuple[str, str], Declaration] = {}
GUEST_WATCHERS: list[Callable[[Declaration, Declaration | None], None]] = []
_POLICIES = ("lower", "float32", "widest", "keep")
_GUEST_FORMS = {"method", "property", "inplace", "out"}
_GUEST_MEMBERS: dict[str, str] = {}  # the namespace that each of their members of Tensor came from

_METHODS: dict[str, Any] = {}
_PLACES: dict[str, tuple[dict[str, Any], str]] = {
    "ops": (vars(ops), ops.__name__),
    "top": (vars(top), "rushlight"),
    "functional": (vars(functional), "rushlight.nn.functional"),
    "linalg": (vars(linalg), "rushlight.linalg"),
    "special": (vars(special), "rushlight.special"),
    "fft": (vars(fft), "rushlight.fft"),
    "method": (_METHODS, "rushlight"),
}


def _new_function(name: str, module: str, is_method: bool = False) -> Any:
    attributes = {"__name__": name, "__qualname__": f"Tensor.{name}" if is_method else name, "__module__": module}
    return _core.new_function(is_method, attributes)


def _function_for(declaration: Declaration) -> Any:
    alone = _new_function(declaration.function.__name__, declaration.function.__module__)
    alone._add_overload(declaration.operator, WITH_OUT if "out" in declaration.forms else PLAIN)
    return alone


def _public_function(place: str, name: str) -> Any:
    names, module = _PLACES[place]
    if name not in names:
        names[name] = _new_function(name, module, place == "method")
        if place == "method":
            setattr(_core.Tensor, name, names[name])
        elif place == "ops":
            _core.supplied[name] = names[name]
    return names[name]


def publish(declaration: Declaration) -> Any:
    """Adds the declaration to each function that it is an overload of. Returns a function for it alone."""
    if declaration.name in _PUBLISHED:
        earlier, alone = _PUBLISHED[declaration.name]
        if earlier.function.__code__ == declaration.function.__code__:  # its module's import was interrupted
            vars(earlier).update(vars(declaration), operator=earlier.operator)
            return alone
        raise TypeError(f"{declaration.name} is declared twice; give an overload a name such as `max.dim`")
    alone = _function_for(declaration)
    if "property" in declaration.forms:
        setattr(_core.Tensor, declaration.base_name, property(alone, doc=declaration.function.__doc__))
    for place, name, form in placements(declaration.base_name, declaration.forms, declaration.aliases):
        function = _public_function(place, name)
        if function in _RESERVED:
            _RESERVED[function][1].append((declaration, form))
        else:
            function._add_overload(declaration.operator, form)
    _PUBLISHED[declaration.name] = declaration, alone
    return alone


def reserve(module: str, placed_names: Iterable[tuple[str, str]]) -> None:
    """Makes the functions that `module` declares operators for, without importing it."""
    _UNREAD_MODULES.append(module)
    for place, name in placed_names:
        _RESERVED.setdefault(_public_function(place, name), ([], []))[0].append(module)


@supply
def declare_overloads(function: Any) -> bool:
    """Completes a reserved function, and says whether it was one."""
    if (reservation := _RESERVED.get(function)) is None:
        return False
    modules, declared = reservation
    for module in modules:
        __import__(module)
    in_order = sorted(declared, key=lambda overload: overload[0].function.__module__)
    # In one step, so that no other thread sees some of the overloads.
    list(starmap(function._add_overload, [(declaration.operator, form) for declaration, form in in_order]))
    _RESERVED.pop(function, None)
    return True


def _check_guest(declaration: Declaration) -> None:
    """Finds mistakes now rather than at the first call, and those that the core trusts our own not to make."""
    name, signature = declaration.name, declaration.signature()
    if declaration.family in ("pointwise", "reduction"):
        raise NotImplementedError(
            f"{name}: formulas are compiled only when rushlight itself is built. Declare a @composite, or a "
            "@primitive that calls a kernel from rushlight.utils.cpp_extension.load_inline"
        )
    if not all(part.isidentifier() for part in (declaration.namespace, *name.split(".", 1))):
        raise ValueError(f"an operator's namespace and name must be identifiers, got {declaration.namespace}.{name}")
    if declaration.namespace == "aten":
        raise ValueError(f"{name}: the namespace `aten` is for rushlight's own operators")
    if declaration.native or declaration.aliases or not declaration.forms <= _GUEST_FORMS:
        raise TypeError(f"{name}: `native`, `aliases` and forms other than {sorted(_GUEST_FORMS)} are rushlight's own")
    if declaration.autocast not in ("", *_POLICIES) and not callable(declaration.autocast):
        raise TypeError(f"{name}: `autocast` must be a function or one of {_POLICIES}, got {declaration.autocast!r}")
    if declaration.autocast_cuda not in ("", *_POLICIES):
        raise TypeError(f"{name}: `autocast_cuda` must be one of {_POLICIES}, got {declaration.autocast_cuda!r}")
    if signature.takes_varargs and declaration.family != "composite":
        raise TypeError(f"{name}: only a composite can take *args")
    if signature.takes_options and "Options" not in str(declaration.function.__annotations__):
        raise TypeError(f"{name}: the only **keywords that a declaration can take are `Unpack[Options]`")
    if declaration.family == "view" and [(p.annotation, p.required) for p in signature.parameters[:1]] != [
        ("Tensor", True)
    ]:
        raise TypeError(f"{name}: the first parameter of a view must be a Tensor, without a default")
    for parameter in signature.parameters:
        absent = parameter.required or parameter.default is None or parameter.kind_name == "Operand"
        if parameter.holds_tensors and not absent and parameter.default != ():
            raise TypeError(f"{name}: the default of `{parameter.name}` must be None, got {parameter.default!r}")
    declaration.plan()


def _guest_members(declaration: Declaration) -> dict[str, int]:
    """The names that it asks for on Tensor, each with its form."""
    forms, name = declaration.forms, declaration.base_name
    members = {name: PLAIN} if forms & {"method", "property"} else {}
    return members | ({f"{name}_": IN_PLACE} if {"method", "inplace"} <= forms else {})


def _update_member(namespace: str, name: str) -> None:
    guests = [guest for guest in GUESTS.values() if guest.namespace == namespace and name in _guest_members(guest)]
    if guests:
        method = _new_function(name, guests[0].function.__module__, is_method=True)
        for guest in guests:
            method._add_overload(guest.operator, _guest_members(guest)[name])
        setattr(_core.Tensor, name, property(method) if "property" in guests[0].forms else method)
        _GUEST_MEMBERS[name] = namespace
    elif _GUEST_MEMBERS.pop(name, None):
        delattr(_core.Tensor, name)


def publish_guest(declaration: Declaration) -> Any:
    """Enters an operator from outside the package, in place of any of the same name. Returns a function for it."""
    _check_guest(declaration)
    members = _guest_members(declaration)
    for name in members:
        if hasattr(_core.Tensor, name) and _GUEST_MEMBERS.get(name) != declaration.namespace:
            raise TypeError(f"{declaration.name}: Tensor has a `{name}` already, which a declaration cannot replace")
    declaration.aten = declaration.aten or declaration.name
    key = declaration.namespace, declaration.name
    replaced, GUESTS[key] = GUESTS.get(key), declaration
    for name in members | (_guest_members(replaced) if replaced else {}):
        _update_member(declaration.namespace, name)
    for watcher in GUEST_WATCHERS:
        watcher(declaration, replaced)
    return _function_for(declaration)


class _Documentation:
    """A function's `__doc__`, put together from its overloads' when it is asked for."""

    def __get__(self, function: Any, owner: type) -> str | None:
        if function is None:
            return "An operator, as a function or a method."
        first, *others = (operator.declaration for operator, _ in function._overloads)
        more = [f"As `{other.name}`: {other.function.__doc__}" for other in others if other.function.__doc__]
        return "\n\n".join([first.function.__doc__ or "", *more]) or None


for _type in (_core.Function, _core.Method):
    _type.__doc__ = _Documentation()  # type: ignore[assignment]


@extend(_core.Method)
@extend(_core.Function)
class _Introspection:
    @property
    def __wrapped__(self: Any) -> Callable[..., Any]:
        return self._overloads[0][0].declaration.function

    @property
    def __signature__(self: Any) -> inspect.Signature:
        """The first overload's signature, with the parameter that its form adds."""
        import inspect

        signature = inspect.signature(self.__wrapped__)
        parameters, form = list(signature.parameters.values()), self._overloads[0][1]
        if form == WITH_OUT:
            out = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None, annotation="Tensor | None")
            parameters.append(out)
        elif form == WITH_IN_PLACE_FLAG:
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            parameters.append(inspect.Parameter("inplace", kind, default=False, annotation="bool"))
        result = "Tensor" if form == IN_PLACE else signature.return_annotation
        return signature.replace(parameters=sorted(parameters, key=lambda p: p.kind), return_annotation=result)

    def __reduce__(self: Any) -> str:
        return self.__qualname__

    def __repr__(self: Any) -> str:
        return f"<operator {self.__module__}.{self.__qualname__}>"
