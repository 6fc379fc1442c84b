"""One operator's declaration, and the plan that the core makes its calls from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from rushlight import _core
from rushlight.declare import layers
from rushlight.declare.derivatives import DerivativePlan, Grads
from rushlight.declare.named_results import named_tuple_type
from rushlight.declare.parameters import Signature

# Each in the order of its enumeration in the core.
FAMILIES = ("composite", "primitive", "pointwise", "reduction", "view")
_PROMOTIONS = ("common", "float", "first", "widen")
_RESULTS = ("same", "bool", "real", "complex")
_CATEGORIES = ("bool", "integer", "float", "complex")
_PYTHON_FORMS = {"functional", "inplace_flag", "out"}


class Declaration:
    """What a decorator was told about an operator. The class attributes are the options and their defaults."""

    aliases: Sequence[str] = ()
    returns: Sequence[str] = ()
    grads: Grads | None = None
    node: str = ""
    native: bool = False
    decomposition: Callable[..., Any] | None = None
    mutates: Sequence[str] = ()
    refuses_overlap: bool = False
    refuses_cast: bool = False
    fills: bool = False
    autocast: str | Callable[..., str] = ""
    autocast_cuda: str = ""
    aten: str = ""
    aten_inplace: str = ""
    aten_out: str = ""
    aten_call: Callable[..., tuple[tuple[Any, ...], dict[str, Any]]] | None = None
    namespace: str = "aten"
    # Of formulas. The build reads `dtypes` and `wide`.
    dtypes: str = ""
    promote: str = "common"
    result: str = "same"
    weak: Sequence[str] = ()
    refuses: Mapping[str, str] | None = None
    wide: bool = False
    needs_elements: bool = False

    def __init__(self, family: str, function: Callable[..., Any], name: str, forms: str, options: dict[str, Any]):
        for option in options:
            if option not in Declaration.__annotations__:
                raise TypeError(f"{name}: a declaration has no option `{option}`")
        self.__dict__ = options
        self.family, self.function, self.name = family, function, name
        self.base_name = name.partition(".")[0]
        self.forms = set(forms.split())
        # PyTorch has no operator for what is internal here, or for what it writes in Python in nn.functional.
        if not self.aten and self.forms <= (_PYTHON_FORMS if family == "composite" else set()):
            options.setdefault("namespace", "rushlight")
        self.operator = _core.new_operator(self)

    @property
    def node_name(self) -> str:
        """The name of the type of its results' `grad_fn`."""
        return self.node or self.base_name.title().replace("_", "") + "Backward0"

    def signature(self) -> Signature:
        return Signature(self.function)

    def derivative_plan(self) -> DerivativePlan:
        return DerivativePlan(self.grads or {}, self.signature(), self.returns)

    def _layers(self) -> int:
        """The layers that see its calls. Autograd and observers see a composite's parts instead."""
        seen_by = layers.OVERRIDES | layers.LAYOUTS | layers.TRANSFORMS
        if self.autocast or self.autocast_cuda:
            seen_by |= layers.AUTOCAST | (0 if self.autocast else layers.ONLY_OFF_CPU)
        if self.family != "composite":
            seen_by |= layers.AUTOGRAD | layers.OBSERVERS | (0 if self.family == "view" else layers.RESOLVE)
        return seen_by

    def plan(self) -> SimpleNamespace:
        """Everything that `Operator::read_declaration` needs. It is asked for at the operator's first call."""
        signature = self.signature()
        is_formula = self.family in ("pointwise", "reduction")
        if self.family == "composite" and self.grads:
            raise TypeError("a composite gets its derivatives from the operators that it calls")
        for flag, names in (("mutated", self.mutates), ("weak", self.weak)):
            for name in names:
                if signature.position(name) < 0:
                    raise TypeError(f"`{name}` is declared {flag}, but is not a parameter")
                setattr(signature.parameters[signature.position(name)], flag, True)
        keywords = tuple(parameter.name for parameter in signature.parameters[signature.positional_count :])
        return SimpleNamespace(
            family=FAMILIES.index(self.family),
            seen_by=self._layers(),
            body=self.function,
            decomposition=self.decomposition,
            rule_name=self.family if is_formula else self.base_name if self.native else None,
            kernel_name=self.name if is_formula else None,
            parameters=signature.parameters,
            positional_count=-1 if signature.takes_varargs else signature.positional_count,
            all_keyword_names=keywords or None,
            keyword_names=(keywords[:-1] if signature.takes_options else keywords) or None,
            takes_requires_grad=signature.takes_options,
            refuses_overlap=self.refuses_overlap,
            fills=self.fills,
            draws=signature.draws,
            result_type=named_tuple_type(self.base_name, self.returns) if self.returns else None,
            promote=_PROMOTIONS.index(self.promote),
            result=_RESULTS.index(self.result),
            refusals=tuple(map(self.refuses.get, _CATEGORIES)) if self.refuses else None,
            needs_elements=self.needs_elements,
            **vars(DerivativePlan(self.grads or {}, signature, self.returns)),
        )

    def __repr__(self) -> str:
        return f"<{self.family} {self.name}{self.signature()}>"
