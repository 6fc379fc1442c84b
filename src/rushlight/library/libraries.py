"""`Library`: operators defined by schema strings, with a kernel for each dispatch key."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.library.custom_ops import device_keys, qualified_name, register
from rushlight.library.definitions import DECOMPOSITION, Definition, Kernels
from rushlight.library.schemas import Schema

_DEVICES = "CPU|CUDA|HIP|HPU|IPU|Lazy|MAIA|Meta|MPS|MTIA|PrivateUse[123]|VE|XLA|XPU"
# Some of these never come up here, but libraries fill them whatever the machine.
_KEYS = re.compile(
    rf"(Autograd|Autocast|Sparse|SparseCsr|Quantized|NestedTensor|Mkldnn)?({_DEVICES})"
    "|Autograd|CompositeExplicitAutograd|CompositeImplicitAutograd"
)


def _key(dispatch_key: str) -> str:
    if dispatch_key.removesuffix("NonFunctional") and not _KEYS.fullmatch(dispatch_key.removesuffix("NonFunctional")):
        raise RuntimeError(
            f"the dispatch key {dispatch_key!r} is not supported; use a device's ('CPU', 'Meta'), 'Autograd', "
            "'AutocastCPU', 'CompositeExplicitAutograd' or 'CompositeImplicitAutograd'"
        )
    return dispatch_key.removesuffix("NonFunctional").lower() or DECOMPOSITION


class Library:
    """Adds operators (`kind` is "DEF" or "FRAGMENT") or only kernels ("IMPL") to the namespace `ns` of `ops`."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"a library's kind is 'DEF', 'FRAGMENT' or 'IMPL', got {kind!r}")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._defined: dict[str, Definition] = {}
        self._registered: dict[tuple[str, str], Kernels] = {}

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Defines the operator that `schema` names, and returns the name. The other arguments are compilers' hints."""
        parsed = Schema(schema)
        if self.kind == "IMPL" or not parsed.name or parsed.namespace not in (None, self.ns):
            raise RuntimeError(f"{self} cannot define `{schema}`")
        name = f"{self.ns}::{parsed.name}"
        if name in self._defined:
            raise RuntimeError(f"this library has defined {name} already")
        self._defined[name] = Definition(name, parsed)
        return parsed.name

    def impl(
        self, op_name: Any, fn: Callable[..., Any], dispatch_key: str = "", *, allow_override: bool = False
    ) -> None:
        """Makes `fn` an operator's kernel for a dispatch key. Without a key, `fn` is a composite of other operators."""
        self._add(op_name, fn, _key(dispatch_key or self.dispatch_key), allow_override)

    def _add(self, op_name: Any, fn: Callable[..., Any], key: str, allow_override: bool = False) -> None:
        if not callable(fn):
            raise TypeError(f"a kernel must be callable, got {type(fn).__name__}")
        name = qualified_name(f"{self.ns}::{op_name}" if isinstance(op_name, str) and "::" not in op_name else op_name)
        if (name, key) in self._registered and not allow_override:
            raise RuntimeError(f"this library has given {name} a kernel for {key} already")
        register(name, [key], fn, self)

    def _destroy(self) -> None:
        """Takes back everything that it added."""
        while self._registered:
            (_, key), kernels = self._registered.popitem()
            kernels.take_back(key, self)
        while self._defined:
            self._defined.popitem()[1].remove()

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})"


def define(qualname: Any, schema: str, *, lib: Library | None = None, tags: Any = ()) -> Any:
    """Defines `namespace::name`, given a schema without a name.

    Given a library and a whole schema instead, it is a decorator that defines the operator as a composite.
    """
    if isinstance(qualname, Library):
        return impl(qualname, qualname.define(schema))
    namespace, _, name = qualified_name(qualname).partition("::")
    if not schema.lstrip().startswith("("):
        raise ValueError(f"expected a schema without a name, such as `(Tensor x) -> Tensor`, got `{schema}`")
    (lib or Library(namespace, "FRAGMENT")).define(name + schema, tags=tags)
    return None


def impl(qualname: Any, types: str | Sequence[str], func: Any = None, *, lib: Library | None = None) -> Any:
    """Gives an operator a kernel for types of device, for "default" (any device) or for a dispatch key.

    It is a decorator when `func` is left out, and in its older form, `impl(library, name, dispatch_key)`.
    """

    def add(kernel: Any) -> Any:
        if isinstance(qualname, Library):
            qualname.impl(types, kernel, func or "")
            return kernel
        for name in [types] if isinstance(types, str) else types:
            key = device_keys(name)[0] if name.islower() else _key(name)
            (lib or Library(qualified_name(qualname).partition("::")[0], "IMPL"))._add(qualname, kernel, key)
        return kernel

    return add if func is None or isinstance(qualname, Library) else add(func)
