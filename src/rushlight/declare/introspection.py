"""What an operator's function or method tells `help`, `inspect` and `pickle` about itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rushlight import _core
from rushlight.declare.extending import extend
from rushlight.declare.forms import IN_PLACE, WITH_IN_PLACE_FLAG, WITH_OUT

if TYPE_CHECKING:
    import inspect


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
