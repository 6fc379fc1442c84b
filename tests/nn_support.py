"""Running one piece of model code in both libraries."""

import warnings

import pytest

import rushlight
from tests.support import assert_same, builtin_type, pytorch


def run_seeded(library, program, *args):
    library.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return program(library, *args)


def agree(program, *args, **tolerances):
    """Assert that `program(library, *args)` gives the same in both libraries, from the same seed."""
    assert_same(run_seeded(rushlight, program, *args), run_seeded(pytorch(), program, *args), **tolerances)


def as_in_pytorch(program):
    """Turn `program(library)` into a test that both libraries return the same."""

    def test():
        agree(program)

    return test


def both_refuse(source):
    """Assert that the expression raises the same type of exception in both libraries."""
    with pytest.raises(Exception) as expected:
        run_seeded(pytorch(), evaluate, source)
    with pytest.raises(builtin_type(expected.value)):
        run_seeded(rushlight, evaluate, source)


def evaluate(library, source, **names):
    """An expression in which the names of `nn` are at hand, with `lib` and `x(*shape)` for random values."""

    def x(*shape):
        return (4 * library.rand(shape) - 2).requires_grad_()

    layers = {name: getattr(library.nn, name) for name in rushlight.nn.__all__}
    return eval(source, {**layers, "lib": library, "x": x, "tensor": library.tensor, **names})


def state(module):
    """The keys and values of a state dict, in a form that `assert_same` compares."""
    return [(key, value.clone()) for key, value in module.state_dict().items()]
