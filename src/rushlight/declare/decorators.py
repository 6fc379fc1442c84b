"""The decorators that declare operators, one for each family. `Declaration` lists their options."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, overload

from rushlight.declare.declaration import Declaration
from rushlight.declare.forms import DEFAULT_FORMS
from rushlight.declare.registry import publish

Declared = TypeVar("Declared", bound=Callable[..., Any])


class Family:
    """A decorator, with or without options, that declares an operator of one family.

    An operator declared outside the package is a guest: it appears as `ops.<namespace>.<name>`, and nowhere unasked.
    """

    def __init__(self, family: str, doc: str) -> None:
        self._family, self.__doc__ = family, doc

    @overload
    def __call__(self, function: Declared, /) -> Declared: ...
    @overload
    def __call__(self, /, **options: Any) -> Callable[[Declared], Declared]: ...
    def __call__(self, function: Any = None, /, **options: Any) -> Any:
        if function is None:
            return lambda function: self(function, **options)
        if not hasattr(function, "__code__"):
            raise TypeError(f"@{self._family} takes a Python function, not {type(function).__name__}")
        name = options.pop("name", function.__name__)
        if function.__globals__.get("__name__", "").startswith("rushlight."):
            forms = options.pop("forms", DEFAULT_FORMS[self._family])
            return publish(Declaration(self._family, function, name, forms, options))
        from rushlight.declare.guests import publish_guest

        forms = options.pop("forms", "")
        return publish_guest(Declaration(self._family, function, name, forms, {"namespace": "user", **options}))


composite = Family("composite", "Declares an operator whose body is other operators, and nothing else.")
primitive = Family("primitive", "Declares an operator whose body checks its arguments and calls kernels.")
pointwise = Family("pointwise", "Declares an operator whose body is a formula for one element.")
reduction = Family("reduction", "Declares an operator whose body is a formula around one `fold`.")
view = Family("view", "Declares an operator whose body returns aliases of its first argument.")


def formula(function: Declared) -> Declared:
    """Marks a helper that formulas may call. The build compiles it; Python never runs it."""
    return function
