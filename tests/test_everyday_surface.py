"""The corners of the tensor's surface that ordinary programs reach, and operators given wrong arguments."""

import copy
import decimal
import fractions
import gc
import io
import operator
import pathlib
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import rushlight
from tests.scenarios import Scenarios, each, same_error, same_outcome


def ramp(lib):
    return lib.arange(6.0).view(2, 3)


OUTCOMES = Scenarios(
    equal_to_an_array=lambda lib: ramp(lib) == np.ones(3),
    methods_as_functions=lambda lib: (lib.zero_(ramp(lib)), lib.detach_(ramp(lib).requires_grad_() * 2)),
    lazy_names_are_listed=lambda lib: {"save", "set_printoptions", "zeros"} <= set(dir(lib)),
    sizes_by_axis=lambda lib: (ramp(lib).size(axis=1), ramp(lib).stride(axis=0)),
    equal_to_bytes=lambda lib: ramp(lib) == b"ab",
    exact_numbers=lambda lib: lib.tensor([fractions.Fraction(1, 2), decimal.Decimal(3)], dtype=lib.float32),
    size_by_keyword=lambda lib: lib.Tensor(size=(2, 3)).shape,
    old_division=lambda lib: (ramp(lib).__div__(2), ramp(lib).__idiv__(4)),
    apply=lambda lib: ramp(lib).t().apply_(lambda x: x * x),
    map=lambda lib: ramp(lib).map_(ramp(lib)[1], operator.sub),
    map2=lambda lib: ramp(lib).map2_(ramp(lib)[1], ramp(lib), lambda a, b, c: a * b - c),
    kinds=lambda lib: [getattr(ramp(lib), f"is_{kind}") for kind in ("cpu", "mps", "nested", "quantized", "mkldnn")],
    dim_order=lambda lib: [
        tensor.dim_order()
        for tensor in (ramp(lib), ramp(lib).t(), lib.empty(2, 3, 4, 5, memory_format=lib.channels_last))
    ],
    one_combination=lambda lib: (lib.combinations(ramp(lib)[1], 3), lib.combinations(lib.ones(1), 4, True)),
)


@OUTCOMES
def array_without_dimensions_is_shared(lib):
    array = np.array(2.0)
    lib.as_tensor(array).add_(1)
    return array.item(), lib.as_tensor(np.float32(2))


@OUTCOMES
def an_infinity_spoils_no_earlier_gradient_of_logcumsumexp(lib):
    x = lib.tensor([0, 1, float("inf"), 2], requires_grad=True)
    return lib.autograd.grad(x.logcumsumexp(0).sum(), x)


@OUTCOMES
def parts_are_assigned(lib):
    z = lib.zeros(2, 3, dtype=lib.complex64)
    z.real, z.imag = 2, ramp(lib)
    return z


@OUTCOMES
def typed_storage(lib):
    x = ramp(lib)
    storage = x[1].storage()
    storage[1] = 7
    facts = storage.size(), storage[-1], storage.tolist(), storage.data_ptr() == x.data_ptr(), lib.is_storage(storage)
    return x, facts, repr(storage), lib.empty(0).set_(storage, 1, (2,)), lib.Tensor(storage.clone().fill_(2))


@OUTCOMES
def typed_storage_is_saved(lib):
    storage, file = lib.TypedStorage([1, 2, 3], dtype=lib.int16), io.BytesIO()
    lib.save(storage, file)
    copies = lib.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(storage)), copy.deepcopy(storage)
    storage.fill_(0)
    return [(each.dtype, each.tolist()) for each in copies]


ERRORS = Scenarios(
    write_to_a_view_that_is_a_leaf=lambda lib: operator.setitem(ramp(lib).requires_grad_(), 0, 1),
    write_to_its_view=lambda lib: ramp(lib).requires_grad_()[0].mul_(2),
    tuple_for_one_result=lambda lib: lib.add(ramp(lib), 1, out=(ramp(lib),)),
    apply_under_autograd=lambda lib: ramp(lib).requires_grad_().apply_(abs),
    storage_of_another_dtype=lambda lib: ramp(lib).set_(lib.arange(3).storage()),
    no_interop_threads=lambda lib: lib.set_num_interop_threads(0),
)


@ERRORS
def pack_hook_that_writes(lib):
    with lib.autograd.graph.saved_tensors_hooks(lambda x: x.add_(1), lambda x: x):
        (lib.ones(2, requires_grad=True) * 2).sin()


@each(OUTCOMES)
def test_outcome(scenario):
    same_outcome(scenario)


@each(ERRORS)
def test_error(scenario):
    same_error(scenario)


def test_other_comparisons_with_an_array():
    assert (ramp(rushlight)[0] != np.ones(3)).tolist() == [True, False, True]
    assert (ramp(rushlight)[0] < np.ones(3)).tolist() == [True, False, False]


@pytest.mark.parametrize("r", [10**6, 2**62])
def test_hopeless_combinations_are_refused(r):
    with pytest.raises((RuntimeError, OverflowError)):
        rushlight.combinations(rushlight.ones(3), r, with_replacement=True)


def test_a_source_that_a_warning_handler_shrinks():
    source = rushlight.ones(300, 300, dtype=rushlight.complex64)
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda *args: setattr(source, "data", source.new_ones(2, 2))
        with pytest.raises(RuntimeError, match="resized during the call"):
            rushlight.empty(300, 300).copy_(source)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the collector no longer runs inside an allocation")
@pytest.mark.parametrize("size", [4000, 100_000])
def test_an_operand_that_a_finaliser_shrinks(size):
    x, small, thresholds = rushlight.ones(size), rushlight.ones(2), gc.get_threshold()
    x.exp()
    kept = [small.detach() for _ in range(5000)]  # so that the next tensor is not a recycled one

    def shrink(phase, details):
        x.data = small

    with pytest.raises(RuntimeError, match="resized during the call"):
        try:
            gc.disable()
            gc.callbacks.append(shrink)
            gc.set_threshold(1)
            kept += [[[]] for _ in range(200)]  # so that a collection is due at the call's first allocation
            gc.enable()
            rushlight.exp(x)
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(shrink)
    del kept


def test_wrong_arguments_neither_crash_nor_hang():
    command = [sys.executable, "-m", "tests.wrong_calls", "0", "30"]
    done = subprocess.run(command, cwd=pathlib.Path(__file__).parents[1], capture_output=True, text=True)
    *faults, total = done.stdout.splitlines()
    assert (faults, done.returncode) == ([], 0)
    assert int(total.split()[0]) > 10_000
