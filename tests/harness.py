"""Runs the records of `tests/samples/`, for `test_operators.py` and `test_operator_laws.py`."""

import contextlib
import importlib

import pytest

from tests.sampling import load
from tests.support import TOLERANCES, assert_same, dtype_name, flatten, gradients, is_tensor, make_arguments

RECORDS = load()


def for_records(wanted=lambda record: True):
    """Parametrise a test by the records that it applies to."""
    chosen = [record for record in RECORDS if wanted(record)]
    return pytest.mark.parametrize("record", chosen, ids=[f"{r.name}]-[from_{r.source}" for r in chosen])


@contextlib.contextmanager
def about(*facts):
    """Add to any failure which case it was."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        error.add_note(f"in {', '.join(map(str, facts))}")
        raise


def lookup(library, name):
    """The function that `name` stands for in `library`. A method or property takes its tensor first."""
    package, _, last = name.rpartition(".")
    if package != "Tensor":
        return getattr(importlib.import_module(f"{library.__name__}.{package}") if package else library, last)
    if not callable(getattr(library.Tensor, last)):
        return lambda tensor: getattr(tensor, last)
    return lambda tensor, *args, **kwargs: getattr(tensor, last)(*args, **kwargs)


def invoke(library, record, arguments, function=None):
    """Call a record's operator, or `function` in its place."""
    args, kwargs = arguments
    if record.random:
        library.manual_seed(7)
    if is_inplace(record.name) and args[0].requires_grad:
        args = (args[0].clone(), *args[1:])
    if function is None and record.run:
        return record.run(library, *args, **kwargs)
    return (function or lookup(library, record.name))(*args, **kwargs)


def is_inplace(name):
    """Whether the operator of that name writes to its first argument."""
    return name.endswith("_") and not name.endswith("__")


def outcome(library, record, call, dtype, layout="plain", function=None, backward=False):
    """The results of one case, and with `backward` the gradients of its arguments."""
    arguments = make_arguments(library, call, dtype, layout, requires_grad=backward)
    results = invoke(library, record, arguments, function)
    return results, gradients(library, results, arguments) if backward else []


def assert_results(record, dtype, actual, expected, exact=False):
    """Compare two sets of results, as far as the record specifies them."""
    assert len(flatten(actual)) == len(flatten(expected)), "the number of results differs"
    for position, (ours, theirs) in enumerate(zip(flatten(actual), flatten(expected), strict=True)):
        unspecified = record.unspecified is True or position in (record.unspecified or ())
        # A result is no more exact than the arguments that it came from.
        tolerance = max(TOLERANCES.get(dtype, 0), TOLERANCES.get(dtype_name(theirs), 0) if is_tensor(theirs) else 1e-10)
        assert_same(ours, theirs, tolerance=0 if exact else tolerance, factor=record.tolerance, values=not unspecified)


def assert_outcomes(record, dtype, actual, expected, exact=False):
    """Compare two results of `outcome`."""
    assert_results(record, dtype, actual[0], expected[0], exact)
    with about("the gradients"):
        tolerance = 0 if exact else max([TOLERANCES.get(name, 0) for name in (dtype, *map(dtype_name, expected[1]))])
        assert_same(actual[1], expected[1], tolerance=tolerance, factor=record.tolerance)


def significant_strides(tensor):
    """The strides that say where an element lies: none of an empty tensor or of a dimension of size one."""
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1 and tensor.numel()]
