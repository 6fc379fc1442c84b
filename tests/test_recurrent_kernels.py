"""The whole-sequence kernels of recurrent layers, against their own cells taken one step at a time."""

import pytest

import rushlight
from rushlight import nn
from rushlight.declare import kernels
from tests.support import assert_same, forced_threads, gradients

pytestmark = pytest.mark.core


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64])
@pytest.mark.parametrize(("batch", "width"), [(1, 1), (7, 17), (25, 67)])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_layer_is_its_cell_repeated(kind, batch, width, dtype):
    rushlight.manual_seed(0)
    layer, cell = getattr(nn, kind)(3, width, dtype=dtype), getattr(nn, f"{kind}Cell")(3, width, dtype=dtype)
    cell.load_state_dict({key.removesuffix("_l0"): value for key, value in layer.state_dict().items()})
    x = rushlight.randn(4, batch, 3, dtype=dtype, requires_grad=True)
    states = [None]
    for step in x:
        states.append(cell(step, states[-1]))
    expected = rushlight.stack([state[0] if kind == "LSTM" else state for state in states[1:]])
    with forced_threads():
        result = layer(x)[0]
        found = gradients(rushlight, result, [x, *layer.parameters()])
    assert_same((result, found), (expected, gradients(rushlight, expected, [x, *cell.parameters()])), factor=5)


@pytest.mark.parametrize("batch_sizes", [[2, 2, 1], [3, 1], [5, -1]])
def test_batch_sizes_that_do_not_fit_are_refused(batch_sizes):
    output, history, recurrent, projected = rushlight.zeros(4, 4, 3)
    state, weight = rushlight.zeros(2, 3), rushlight.zeros(3, 3)
    with pytest.raises(RuntimeError, match=r"disagree|a step has"):
        kernels.recur(
            output, state, history, recurrent, projected, weight, None, rushlight.tensor(batch_sizes), 0, False
        )


@pytest.mark.parametrize("shape", [(12, 4), (8, 3), (12,)])
def test_a_replaced_weight_of_the_wrong_shape_is_refused(shape):
    layer = nn.LSTM(2, 3)
    layer.weight_hh_l0 = nn.Parameter(rushlight.zeros(shape))
    with pytest.raises((RuntimeError, IndexError)):
        layer(rushlight.zeros(5, 2, 2))
