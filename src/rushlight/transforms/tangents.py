"""How tangents pass through each operator.

A formula's tangent is its declared derivative, applied to the tangent. A view or another linear operator is its own
rule, and a product is linear in each factor. Any other derivative is a linear function of its gradient, so reverse mode
transposes it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from rushlight import _core
from rushlight.declare import Tensor, derivatives, ops
from rushlight.declare.declaration import Declaration
from rushlight.transforms.forward import Dual, Forward, view_dual
from rushlight.transforms.levels import Args, Rule, is_inexact, map_tensors, own_name, results_in
from rushlight.transforms.reverse import Reverse

# From the arguments, the tangents of those that have one (by position) and the results: a tangent for each result.
Push: TypeAlias = Callable[[Args, dict[int, Any], tuple[Any, ...]], Sequence[Tensor | None]]

_LINEAR_NAMES = (
    "sum mean cumsum cumsum_from_end clone to_copy copy fill fill.tensor zero cat stack repeat flip roll diag_embed "
    "tril triu constant_pad_nd repeating_pad window_sums functional_unfold fold gather scatter scatter.value "
    "scatter_add index_select index_add index_copy index_fill index index_put take masked_select masked_scatter "
    "add_rows look_up_rows dft real_dft real_inverse_dft"
)
_LINEAR = frozenset(_LINEAR_NAMES.split())
# The positions of the two factors, and that of a term that is added to their product.
_PRODUCTS: dict[str, tuple[int, int, int | None]] = {
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot", "correlate"), (0, 1, None)),
    **dict.fromkeys(("linear", "convolve", "convolve_transposed"), (0, 1, 2)),
    **dict.fromkeys(("addmm", "baddbmm"), (1, 2, 0)),
}
_SYMMETRIC = {"softmax"}  # like a formula, it has a Jacobian that is its own transpose


def _fact(kind: int, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_fact(kind, item) for item in value)
    if not isinstance(value, Tensor):
        return None
    if kind == derivatives.FACTS["geometry"]:
        return tuple(value.shape), value.stride(), value.storage_offset()
    if kind == derivatives.FACTS["interleaved"]:
        return _core.suggests_channels_last(value)
    return value.dtype if kind == derivatives.FACTS["dtype"] else tuple(value.shape)


class _Derivative:
    """One of an operator's declared derivatives, called as the engine would call it."""

    def __init__(self, plan: derivatives.DerivativePlan, entry: Any) -> None:
        self.targets: list[int] = [plan.inputs[target] for target in entry.targets]
        self._function, self._joint = entry.function, entry.joint
        # For each parameter: the kind of source, the kind of capture if it is one, and the position that either names.
        self._sources = [
            (source.kind, plan.captures[source.position].kind, plan.captures[source.position].position)
            if source.kind == derivatives.CAPTURE
            else (source.kind, -1, source.position)
            for source in entry.sources
        ]

    def __call__(self, grads: Sequence[Any], args: Args, results: Sequence[Any], wanted: Any) -> Sequence[Any]:
        """The gradient of each target, given the positions of the `wanted` ones."""
        values = []
        for kind, capture, position in self._sources:
            if kind == derivatives.GRAD:
                values.append(grads[position] if position < len(grads) else None)
            elif capture == derivatives.ARGUMENT:
                values.append(args[position])
            elif capture == derivatives.RESULT:
                values.append(results[position])
            elif kind == derivatives.CAPTURE:
                values.append(_fact(capture, args[position]))
            else:
                values.append(tuple(grads if kind == derivatives.ALL_GRADS else [at in wanted for at in self.targets]))
        answer = self._function(*values)
        return answer if self._joint else (answer,)

    def with_tangents(self, grads: Any, args: Args, results: Any, tangents: dict[int, Any]) -> list[tuple[Any, Any]]:
        """The gradient and the tangent of each tensor among the targets that has both."""
        if tangents.keys().isdisjoint(self.targets):
            return []
        pairs: list[tuple[Any, Any]] = []
        for at, answer in zip(self.targets, self(grads, args, results, tangents), strict=True):
            if at in tangents and answer is not None:
                pairs += zip(answer, tangents[at], strict=True) if type(args[at]) is tuple else [(answer, tangents[at])]
        return [(grad, tangent) for grad, tangent in pairs if grad is not None and tangent is not None]


def _fitted(tangent: Tensor, like: Tensor) -> Tensor:
    if tangent.dtype is not like.dtype:
        tangent = (tangent if like.is_complex() else tangent.real).to(like.dtype)
    if tangent.device is not like.device:
        tangent = tangent.to(like.device)
    return tangent if tangent.shape == like.shape else tangent.expand(like.shape)


def _along_gradient(declared: list[_Derivative], args: Args, tangents: dict[int, Any], result: Tensor) -> Any:
    """The Jacobian of one real number is its gradient, so there is nothing to transpose."""
    weight = (ops.ones_like(result),)
    pairs = [pair for each in declared for pair in each.with_tangents(weight, args, (result,), tangents)]
    terms = [_fitted((grad.conj() * tangent).sum(), result) for grad, tangent in pairs]
    return functools.reduce(ops.add, terms) if terms else None


def _by_transposing(declaration: Declaration) -> Push:
    plan = declaration.derivative_plan()
    declared = [_Derivative(plan, entry) for entry in plan.derivatives]

    def push(args: Args, tangents: dict[int, Any], results: tuple[Any, ...]) -> list[Tensor | None]:
        varied = [i for i, result in enumerate(results) if is_inexact(result) and plan.differentiable_results >> i & 1]
        if len(results) == 1 and not results[0].ndim and results[0].is_floating_point():
            return [_along_gradient(declared, args, tangents, results[0])]
        with Reverse([ops.zeros_like(results[i]) for i in varied]) as level:
            leaves = dict(zip(varied, level.leaves, strict=True))
            weights = [leaves.get(i) for i in range(len(results))]
            pairs = [pair for each in declared for pair in each.with_tangents(weights, args, results, tangents)]
            pull_back = level.trace([grad for grad, _ in pairs])
        found = pull_back([_fitted(tangent, grad) for grad, tangent in pairs], False, level.records_outside)
        by_position = dict(zip(varied, found, strict=True))
        return [by_position.get(i) for i in range(len(results))]

    return push


def _by_derivative(declaration: Declaration) -> Push:
    plan, in_general = declaration.derivative_plan(), _by_transposing(declaration)
    declared = [_Derivative(plan, entry) for entry in plan.derivatives]
    by_target = {at: (derivative, slot) for derivative in declared for slot, at in enumerate(derivative.targets)}

    def push(args: Args, tangents: dict[int, Any], results: tuple[Any, ...]) -> Sequence[Tensor | None]:
        result, total = results[0], None
        for at, tangent in tangents.items():
            if result.is_complex() or tangent.is_complex():  # the derivative conjugates, and need not be holomorphic
                return in_general(args, tangents, results)
            derivative, slot = by_target[at]
            part = derivative((_fitted(tangent, result),), args, results, (at,))[slot]
            total = part if total is None else total if part is None else total + part
        return (None if total is None else _fitted(total, result),)

    return push


def _as_linear(declaration: Declaration) -> Push:
    operator, inputs = declaration.operator, declaration.derivative_plan().inputs
    constant = declaration.signature().position("value")

    def or_zeros(primal: Any, tangent: Any) -> Any:
        if isinstance(primal, tuple):
            return tuple(map(or_zeros, primal, tangent or [None] * len(primal)))
        return tangent if tangent is not None else ops.zeros_like(primal) if isinstance(primal, Tensor) else 0

    def push(args: Args, tangents: dict[int, Any], results: tuple[Any, ...]) -> Sequence[Tensor | None]:
        values = list(args)
        if constant >= 0:
            values[constant] = 0
        for at in inputs:
            values[at] = or_zeros(args[at], tangents.get(at))
        return (operator.run(tuple(values), None, False),)

    return push


def _as_product(declaration: Declaration) -> Push:
    operator, in_general = declaration.operator, _by_transposing(declaration)
    *factors, term = _PRODUCTS[declaration.name]

    def push(args: Args, tangents: dict[int, Any], results: tuple[Any, ...]) -> Sequence[Tensor | None]:
        total = None
        for at in factors:
            if at in tangents:
                values = list(args)
                values[at] = tangents[at]
                if term is not None:
                    added = tangents.get(term) if total is None else None
                    values[term] = ops.zeros_like(args[0]) if added is None and term == 0 else added
                part = operator.run(tuple(values), None, False)
                total = part if total is None else total + part
        return in_general(args, tangents, results) if total is None else (total,)

    return push


def _log_softmax(args: Args, tangents: dict[int, Any], results: tuple[Any, ...]) -> Sequence[Tensor | None]:
    tangent = _fitted(tangents[0], results[0])
    return (tangent - (tangent * results[0].exp()).sum(args[1], True),)


def _copy(args: Args, tangents: dict[int, Any], results: tuple[Any, ...]) -> Sequence[Tensor | None]:
    return (_fitted(tangents[1], results[0]) if 1 in tangents else None,)


# Quicker than the general ways, and common in derivatives.
_OWN_RULES: dict[str, Push] = {"log_softmax": _log_softmax, "copy": _copy}


def _view_rule(declaration: Declaration) -> Rule:
    name = own_name(declaration)
    # A view that goes by strides, as a user's may, would show other elements of a tangent that has other strides.
    in_general = _by_transposing(declaration) if name in ("as_strided", "") else None

    def rule(level: Forward, operator: _core.Operator, args: Args, in_place: bool) -> Any:
        input = args[0]
        dual = level.find(input)
        result = operator.run(args, None, False)
        if dual is not None:
            views = results_in(result)
            if dual.tangent is None:
                parts: Sequence[Any] = [None] * len(views)
            elif in_general:
                parts = in_general(args, {0: dual.tangent}, views)
            elif name == "view":
                parts = (dual.tangent.reshape(result.shape),)
            elif name in ("view_as_complex", "view_as_real"):  # these ask more of their input than its shape
                plain = dual.tangent.resolve_conj().clone(memory_format=_core.contiguous_format)
                parts = (operator.run((plain,), None, False),)
            else:
                parts = results_in(operator.run((dual.tangent, *args[1:]), None, False))
            if in_place:
                dual.tangent = parts[0]
            else:
                for view, part in zip(views, parts, strict=True):
                    level.attach(view, view_dual(part, input, dual))
        return operator.run(args, None, True) if in_place else result

    return rule


def _unfollowed(level: Forward, operator: _core.Operator, args: Args, in_place: bool) -> Any:
    result = operator.run(args, None, in_place)
    if in_place and operator.declaration.family != "view" and is_inexact(result):
        level.write(result, None)
    return result


def _push_for(declaration: Declaration) -> Push:
    name = own_name(declaration)
    if declaration.family == "pointwise" or name in _SYMMETRIC:
        return _by_derivative(declaration)
    if name in _OWN_RULES:
        return _OWN_RULES[name]
    return (_as_linear if name in _LINEAR else _as_product if name in _PRODUCTS else _by_transposing)(declaration)


def _make_rule(declaration: Declaration) -> Rule:
    if not declaration.grads:
        return _unfollowed
    if declaration.family == "view":
        return _view_rule(declaration)
    push, inputs = _push_for(declaration), declaration.derivative_plan().inputs
    reads_old_values = own_name(declaration) not in _LINEAR

    def rule(level: Forward, operator: _core.Operator, args: Args, in_place: bool) -> Any:
        tangents: dict[int, Any] = {}
        for at in inputs:
            if type(arg := args[at]) is tuple:
                parts = [level.tangent(item) for item in arg]
                if any(part is not None for part in parts):
                    tangents[at] = parts
            elif (tangent := level.tangent(arg)) is not None:
                tangents[at] = tangent
        if not tangents:
            return _unfollowed(level, operator, args, in_place)
        if in_place:
            old = _before_the_write(args) if reads_old_values else args
            result = operator.run(args, None, True)
            if is_inexact(result):
                found = push(old, tangents, (result.clone() if reads_old_values else result,))[0]
                level.write(result, None if found is None else _fitted(found, result))
            return result
        result = operator.run(args, None, False)
        results = result if isinstance(result, tuple) else (result,)
        if is_inexact(results[0]) or len(results) > 1:
            for each, found in zip(results, push(args, tangents, results), strict=True):
                if found is not None:
                    level.attach(each, Dual(found))
        return result

    return rule


def _before_the_write(args: Args) -> Args:
    return map_tensors(
        lambda each: each.clone() if each is args[0] or _core.shares_memory(each, args[0]) else each, args
    )


Forward.rules.make = _make_rule
