"""Runs `scenario(lib)` in PyTorch and in rushlight, and compares what each returns or raises."""

import warnings

import pytest

import rushlight
from tests.support import assert_same, builtin_type, is_tensor, pytorch


def _described(value):
    """Nested plain values and tensors, with each tensor's strides and place in the graph beside it."""
    if is_tensor(value):
        return [value, value.stride(), value.storage_offset(), value.requires_grad, value.is_leaf]
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    return value if isinstance(value, bool | int | float | complex | None) else str(value).replace("rushlight", "torch")


def same_outcome(scenario):
    """Both libraries return the same."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert_same(_described(scenario(rushlight)), _described(scenario(pytorch())))


def same_error(scenario):
    """Both libraries raise the same built-in type."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with pytest.raises(Exception) as expected:
            scenario(pytorch())
        with pytest.raises(builtin_type(expected.value)):
            scenario(rushlight)


def each(scenarios):
    """Parametrises a test by `scenario`, over a dict of them by name."""
    return pytest.mark.parametrize("scenario", scenarios.values(), ids=list(scenarios))


class Scenarios(dict):
    """A dict by name that is also a decorator, for scenarios too long for a lambda."""

    def __call__(self, function):
        self[function.__name__] = function
        return function
