"""Which public names a declaration's forms stand for. The build reads this file too, so it imports nothing of ours."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

# As `Function::Form` in csrc/dispatch/boundary.h.
PLAIN, IN_PLACE, WITH_OUT, WITH_IN_PLACE_FLAG = range(4)

DEFAULT_FORMS = {
    "composite": "function method",
    "primitive": "function method",
    "pointwise": "function method inplace out",
    "reduction": "function method out",
    "view": "function method",
}
_PACKAGES = {"function": "top", "functional": "functional", "linalg": "linalg", "special": "special", "fft": "fft"}
_WORDS = {*_PACKAGES, "method", "property", "inplace", "inplace_function", "inplace_flag", "out"}


def placements(name: str, forms: set[str], aliases: Sequence[str]) -> Iterator[tuple[str, str, int]]:
    """Each (namespace, name, form) under which the operator can be called."""
    if not forms <= _WORDS:
        raise TypeError(f"{name}: there is no form called {sorted(forms - _WORDS)}")
    function_form = WITH_OUT if "out" in forms else PLAIN
    yield "ops", name, function_form
    if "inplace" in forms or "inplace_function" in forms or "inplace_flag" in forms:
        yield "ops", f"{name}_", IN_PLACE
    for public in (name, *aliases):
        if "." in public:
            package, _, short = public.rpartition(".")
            yield package.removeprefix("nn."), short, function_form
            continue
        for word in forms:
            if word == "method":
                yield "method", public, PLAIN
            elif word == "inplace":
                yield "method", f"{public}_", IN_PLACE
            elif word in _PACKAGES:
                short = public.removeprefix(f"{word}_")
                flagged = word == "functional" and "inplace_flag" in forms
                yield _PACKAGES[word], short, WITH_IN_PLACE_FLAG if flagged else function_form
                if "inplace_function" in forms and word in ("function", "functional"):
                    yield _PACKAGES[word], f"{short}_", IN_PLACE
