"""What must hold for every operator and needs no reference, from the records in `tests/samples/`."""

import inspect

import numpy as np
import pytest

import rushlight
from rushlight.declare import ops
from rushlight.declare.registry import DECLARATIONS
from tests.harness import RECORDS, about, assert_outcomes, for_records, invoke, lookup, outcome, significant_strides
from tests.sampling import INEXACT
from tests.support import (
    assert_same,
    dtype_name,
    forced_threads,
    is_tensor,
    make_arguments,
    replace_leaves,
    tensors_in,
    to_numpy,
)

pytestmark = [pytest.mark.core, pytest.mark.filterwarnings("ignore::UserWarning")]

DOUBLES = ("float64", "complex128")
# One dtype of each element size and kind.
LAYOUT_DTYPES = ("bool", "int32", "int64", "bfloat16", "float32", "complex128")


def cases_with_backward(record, dtypes):
    """Each call in `dtypes`, or else in its usual dtype, with whether it has gradients."""
    cases = list(record.cases(dtypes))
    reached = {call for call, _ in cases}
    cases += [(call, record.usual_dtype(call)) for call in record.calls if call not in reached]
    return [(call, dtype, bool(record.derivatives) and dtype in INEXACT) for call, dtype in cases]


def declarations_of(record):
    names = record.declared_names()
    return [declaration for declaration in DECLARATIONS if declaration.base_name in names]


def test_every_operator_has_samples():
    sampled = set().union(*(record.declared_names() for record in RECORDS))
    assert sorted({d.name for d in DECLARATIONS if not sampled & {d.base_name, *d.aliases}}) == []


def test_covered_operators_exist():
    declared = {name for declaration in DECLARATIONS for name in (declaration.name, declaration.base_name)}
    assert [(record.name, name) for record in RECORDS for name in record.covers if name not in declared] == []


def of_leaves(record, arguments):
    """A record's operator as a function from the tensors that require gradients to its differentiable results."""

    def function(*leaves):
        given = iter(leaves)
        replaced = replace_leaves(arguments, lambda x: next(given) if is_tensor(x) and x.requires_grad else x)
        return tuple(t for t in tensors_in(invoke(rushlight, record, replaced)) if dtype_name(t) in INEXACT)

    return function


@for_records(lambda record: record.derivatives and not record.unspecified)
def test_gradcheck(record):
    for call, dtype in record.cases(DOUBLES):
        arguments = make_arguments(rushlight, call, dtype, requires_grad=True)
        leaves = tuple(tensor for tensor in tensors_in(arguments) if tensor.requires_grad)
        if not call.smooth or not any(leaf.numel() for leaf in leaves):
            continue
        with about(call, dtype):
            function = of_leaves(record, arguments)
            results = function(*leaves)
            # Differences mean nothing in single precision, or beside an infinity.
            measurable = all(dtype_name(t) in DOUBLES and np.isfinite(to_numpy(t)).all() for t in (*leaves, *results))
            if measurable and any(result.requires_grad and result.numel() for result in results):
                rushlight.manual_seed(0)
                assert rushlight.autograd.gradcheck(function, leaves, fast_mode=True)
                if record.derivatives > 1:
                    assert rushlight.autograd.gradgradcheck(function, leaves, fast_mode=True)


@for_records(lambda record: not record.data_dependent)
def test_meta(record):
    for call, dtype, backward in cases_with_backward(record, ("int32", "float32", "complex64")):
        with about(call, dtype):
            expected = outcome(rushlight, record, call, dtype, backward=backward)
            actual = outcome(rushlight, record, call, dtype, "meta", backward=backward)
            assert_same(actual, expected, values=False)
            for ours, real in zip(tensors_in(actual), tensors_in(expected), strict=True):
                assert significant_strides(ours) == significant_strides(real)
            if tensors_in(make_arguments(rushlight, call, dtype, "meta")):
                assert all(tensor.is_meta for tensor in tensors_in(actual))


@for_records(lambda record: not record.layout_dependent)
def test_layouts(record):
    # Random numbers are drawn in the order of memory.
    layouts = ("unaligned",) if record.random else ("strided", "unaligned")
    for call, dtype, backward in cases_with_backward(record, LAYOUT_DTYPES):
        with about(call, dtype):
            expected = outcome(rushlight, record, call, dtype, backward=backward)
            for layout in layouts:
                with about(layout):
                    actual = outcome(rushlight, record, call, dtype, layout, backward=backward)
                    assert_outcomes(record, dtype, actual, expected)


@for_records()
def test_threads(record):
    cases = cases_with_backward(record, ("int64", "float32"))
    alone = [outcome(rushlight, record, call, dtype, backward=backward) for call, dtype, backward in cases]
    with forced_threads():
        for (call, dtype, backward), expected in zip(cases, alone, strict=True):
            with about(call, dtype):
                actual = outcome(rushlight, record, call, dtype, backward=backward)
                assert_outcomes(record, dtype, actual, expected, exact=True)


def aliases_of(record):
    if record.run or "." in record.name:
        return []
    return sorted({alias for d in DECLARATIONS if d.base_name == record.name for alias in d.aliases})


@for_records(aliases_of)
def test_aliases(record):
    call = record.calls[0]
    dtype = record.usual_dtype(call)
    expected = outcome(rushlight, record, call, dtype)
    for alias in aliases_of(record):
        with about(alias):
            actual = outcome(rushlight, record, call, dtype, function=lookup(rushlight, alias))
            assert_outcomes(record, dtype, actual, expected, exact=True)


def decomposed(declaration, operator, uses):
    """A stand-in for `operator` that calls its decomposition, with arguments as the boundary would pass them."""
    signature = inspect.signature(declaration.function)

    def stand_in(*args, **kwargs):
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return operator(*args, **kwargs)  # Another overload or form.
        bound.apply_defaults()
        for name, value in bound.arguments.items():
            if (
                str(signature.parameters[name].annotation).startswith(("Ints", "Shape", "Tensors"))
                and value is not None
            ):
                bound.arguments[name] = (value,) if isinstance(value, int) else tuple(value)
        uses.append(declaration.name)
        return declaration.decomposition(*bound.args, **bound.kwargs)

    return stand_in


@pytest.mark.parametrize("declaration", [d for d in DECLARATIONS if d.decomposition], ids=lambda d: d.name)
def test_decomposition(declaration, monkeypatch):
    name = declaration.base_name
    operator = getattr(ops, name)
    uses = []
    stand_in = decomposed(declaration, operator, uses)
    cases = [
        (record, *case)
        for record in RECORDS
        if declaration in declarations_of(record)
        for case in cases_with_backward(record, ("float32", "float64"))
    ]
    fused = [outcome(rushlight, record, call, dtype, backward=backward) for record, call, dtype, backward in cases]

    # Other operators reach it through `ops`, as a method, or by its name in their own file.
    monkeypatch.setattr(ops, name, stand_in)
    for module in {inspect.getmodule(other.function) for other in DECLARATIONS} - {None}:
        for key in [key for key, value in vars(module).items() if value is operator]:
            monkeypatch.setattr(module, key, stand_in)
    if "method" in declaration.forms:
        monkeypatch.setattr(rushlight.Tensor, name, stand_in)
    for (record, call, dtype, backward), actual in zip(cases, fused, strict=True):
        direct = declaration.forms and not record.run and record.name.rpartition(".")[2] == name
        with about(record.name, call, dtype):
            plain = outcome(rushlight, record, call, dtype, function=stand_in if direct else None, backward=backward)
            assert_outcomes(record, dtype, actual, plain)
    assert uses, "no sample reaches this operator"
