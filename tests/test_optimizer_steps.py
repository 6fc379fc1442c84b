"""The fused optimizer kernels beside their decompositions, in every layout."""

import math

import pytest

import rushlight
from rushlight.operators.optimizer_steps import adam_step, plain_adam_step, plain_sgd_step, sgd_step
from tests.sampling import CHANNELS_LAST, T
from tests.support import assert_same, forced_threads, make_tensor

pytestmark = pytest.mark.core

SHAPE = (3, 5, 2, 7)
# For each of a step's tensors in turn: its order in memory, and the harness's name for its gaps and alignment.
LAYOUTS = {
    "contiguous": [(None, "plain")] * 5,
    "channels last": [(CHANNELS_LAST, "plain")] * 5,
    "gaps": [(None, "strided")] * 5,
    "unaligned": [(None, "unaligned")] * 5,
    "mixed": [(CHANNELS_LAST, "plain"), (None, "plain"), (None, "strided"), (None, "unaligned"), (None, "plain")],
}


def operands(layout, dtype):
    return [
        make_tensor(rushlight, T(*SHAPE, low=0.1 if seed > 2 else -3, order=order), dtype, seed, kind)
        for seed, (order, kind) in enumerate(LAYOUTS[layout])
    ]


def run_sgd(step, tensors, full):
    step(*tensors[:2], tensors[2] if full else None, 0.1, 0.9, 0.2, 0.3 * full, full, full)
    return tensors


def run_adam(step, tensors, full):
    count = rushlight.tensor(2.0)
    step(*tensors[:4], tensors[4] if full else None, count, 0.1, 0.8, 0.9, 1e-3, 0.3, full, full)
    return [*tensors, count]


STEPS = {"sgd": (run_sgd, sgd_step, plain_sgd_step), "adam": (run_adam, adam_step, plain_adam_step)}


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("name", STEPS)
def test_kernel_matches_decomposition(name, full, layout, dtype):
    run, fused, plain = STEPS[name]
    result = run(fused, operands(layout, dtype), full)
    assert_same(result, run(plain, operands("contiguous", dtype), full))
    with forced_threads():
        assert_same(run(fused, operands("contiguous", dtype), full), result, tolerance=0)


@pytest.mark.parametrize("name", STEPS)
def test_values_that_are_not_finite(name):
    run, *steps = STEPS[name]

    def tensors():
        made = operands("contiguous", "float32")
        made[0][0], made[1][1], made[4][2] = math.inf, math.nan, math.nan
        return made

    for full in (False, True):
        assert_same(*(run(step, tensors(), full) for step in steps))


@pytest.mark.parametrize("name", STEPS)
def test_a_step_counts_as_a_write(name):
    run, fused, _ = STEPS[name]
    tensors = operands("contiguous", "float32")
    before = [tensor._version for tensor in tensors]
    run(fused, tensors, True)
    assert [tensor._version > old for tensor, old in zip(tensors[:3], before, strict=False)] == [True, False, True]


@pytest.mark.parametrize("shape", [(3, 5, 2, 6), (210,), (), (0,)])
@pytest.mark.parametrize("position", [1, 2])
@pytest.mark.parametrize("name", STEPS)
def test_state_of_another_shape_is_refused_before_any_change(name, position, shape):
    run, fused, _ = STEPS[name]
    tensors = operands("contiguous", "float32")
    tensors[position] = rushlight.zeros(shape)
    with pytest.raises(RuntimeError, match="shape"):
        run(fused, tensors, True)
    assert_same(tensors[0], operands("contiguous", "float32")[0], tolerance=0)
