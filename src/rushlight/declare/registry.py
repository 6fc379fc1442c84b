"""Puts each declaration's forms where users find them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rushlight import _core
from rushlight.declare.declaration import Declaration
from rushlight.declare.extending import extend
from rushlight.declare.forms import IN_PLACE, PLAIN, WITH_IN_PLACE_FLAG, WITH_OUT, placements
from rushlight.declare.published import fft, functional, linalg, ops, special, top

if TYPE_CHECKING:
    import inspect

DECLARATIONS: list[Declaration] = []
_NAMES: set[str] = set()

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


def _new_function(declaration: Declaration, name: str, module: str, is_method: bool = False) -> Any:
    attributes = {
        "__name__": name,
        "__qualname__": f"Tensor.{name}" if is_method else name,
        "__module__": module,
        "__doc__": declaration.function.__doc__,
        "__wrapped__": declaration.function,
    }
    return _core.new_function(is_method, attributes)


def publish(declaration: Declaration) -> Any:
    """Adds the declaration to each function that it is an overload of. Returns a function for it alone."""
    if declaration.name in _NAMES:
        raise TypeError(f"{declaration.name} is declared twice; give an overload a name such as `max.dim`")
    _NAMES.add(declaration.name)
    DECLARATIONS.append(declaration)
    function = declaration.function
    alone = _new_function(declaration, function.__name__, function.__module__)
    alone._add_overload(declaration.operator, WITH_OUT if "out" in declaration.forms else PLAIN)
    if "property" in declaration.forms:
        setattr(_core.Tensor, declaration.base_name, property(alone, doc=function.__doc__))
    for place, name, form in placements(declaration.base_name, declaration.forms, declaration.aliases):
        names, module = _PLACES[place]
        if name not in names:
            names[name] = _new_function(declaration, name, module, place == "method")
            if place == "method":
                setattr(_core.Tensor, name, names[name])
            elif place == "ops":
                _core.supplied[name] = names[name]
        elif function.__doc__:
            names[name].__doc__ = f"{names[name].__doc__}\n\nAs `{declaration.name}`: {function.__doc__}"
        names[name]._add_overload(declaration.operator, form)
    return alone


@extend(_core.Method)
@extend(_core.Function)
class _Introspection:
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
