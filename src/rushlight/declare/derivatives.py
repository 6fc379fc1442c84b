"""Works out, from the names of a derivative's parameters, what autograd saves for it and hands it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

from rushlight.declare.parameters import Signature

Grads: TypeAlias = Mapping[Any, Callable[..., Any]]

# As `Capture::Kind` and `Derivative::Source::Kind` in csrc/dispatch/operator.h.
ARGUMENT, RESULT = 0, 1
FACTS = {"shape": 2, "dtype": 3, "geometry": 4, "interleaved": 5}
GRAD, ALL_GRADS, NEEDS, CAPTURE = range(4)


class DerivativePlan:
    """An operator's derivatives, with the attributes that the core reads."""

    def __init__(self, grads: Grads, signature: Signature, returns: Sequence[str]) -> None:
        self._signature, self._returns = signature, list(returns)
        groups = [(key,) if isinstance(key, str) else key for key in grads]
        self.inputs = self._order_inputs([name for group in groups for name in group])
        self.captures: list[SimpleNamespace] = []
        self.differentiable_results = 0 if grads else -1
        self.derivatives = [
            SimpleNamespace(
                function=function,
                joint=not isinstance(key, str),
                targets=[self.inputs.index(signature.position(name)) for name in group],
                sources=[self._source(name, user) for name in _parameter_names(function)],
            )
            for user, (group, (key, function)) in enumerate(zip(groups, grads.items(), strict=True))
        ]

    def _order_inputs(self, names: list[str]) -> list[int]:
        """The positions of the differentiable parameters, in order, except that a list of tensors comes last."""
        parameters = self._signature.parameters
        positions = [self._signature.position(name) for name in names]
        for name, position in zip(names, positions, strict=True):
            if position < 0 or not parameters[position].holds_tensors or names.count(name) > 1:
                raise TypeError(f"`grads` names `{name}`, which must be a tensor parameter, and named only once")
        if sum(parameters[i].kind_name == "Tensors" for i in positions) > 1:
            raise TypeError("only one list of tensors can have a derivative")
        return sorted(positions, key=lambda i: (parameters[i].kind_name == "Tensors", i))

    def _source(self, name: str, user: int) -> SimpleNamespace:
        if name == "grads":
            self.differentiable_results = -1
            return SimpleNamespace(kind=ALL_GRADS, position=0)
        if name == "needs":
            return SimpleNamespace(kind=NEEDS, position=0)
        if name == "grad" or (name.startswith("grad_") and name[5:] in self._returns):
            position = 0 if name == "grad" else self._returns.index(name[5:])
            self.differentiable_results |= 1 << position
            return SimpleNamespace(kind=GRAD, position=position)
        slot = next((i for i, capture in enumerate(self.captures) if capture.name == name), len(self.captures))
        if slot == len(self.captures):
            kind, position = self._locate(name)
            self.captures.append(SimpleNamespace(name=name, kind=kind, position=position, users=0))
        self.captures[slot].users |= 1 << user
        return SimpleNamespace(kind=CAPTURE, position=slot)

    def _locate(self, name: str) -> tuple[int, int]:
        if name in self._returns:
            return RESULT, self._returns.index(name)
        if (position := self._signature.position(name)) >= 0:
            return ARGUMENT, position
        if name == "result":
            return RESULT, 0
        owner, _, fact = name.rpartition("_")
        if fact in FACTS and (position := self._signature.position(owner)) >= 0:
            return FACTS[fact], position
        raise TypeError(f"a derivative asks for `{name}`, which is no parameter, result or fact about one")


def _parameter_names(function: Callable[..., Any]) -> Sequence[str]:
    """The parameters that have no default."""
    code = function.__code__
    return code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]
