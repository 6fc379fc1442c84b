"""Layers, initialisers and optimizers on the meta device and on an added one, against the CPU."""

import pytest

import rushlight
from rushlight import nn
from tests.extending_support import example
from tests.harness import significant_strides
from tests.nn_support import evaluate, run_seeded
from tests.support import assert_same, gradients, tensors_in
from tests.test_nn_layers import CASES as LAYERS
from tests.test_optimizers import CASES as OPTIMIZERS

example("queue_device")
pytestmark = pytest.mark.parametrize("device", ["meta", "queue"])


def assert_as_on_the_cpu(program, device, stay=lambda tensor: False):
    """Runs `program()` with each default device. `stay` picks out the results that belong on the CPU."""

    def run(default):
        with rushlight.device(default):
            return tensors_in(run_seeded(rushlight, lambda lib: program()))

    expected, actual = run("cpu"), run(device)
    assert_same(actual, expected, values=device != "meta", factor=5)
    assert [significant_strides(t) for t in actual] == [significant_strides(t) for t in expected]
    assert all(tensor.device.type == device or stay(tensor) for tensor in actual)


@pytest.mark.parametrize(("source", "arguments"), LAYERS)
def test_layer(source, arguments, device):
    if device == "meta" and source.startswith("AdaptiveLogSoftmax"):
        pytest.skip("how many rows each cluster gets depends on the targets")

    def program():
        layer, seen = evaluate(rushlight, source), []
        for training in (True, False):
            inputs = evaluate(rushlight, f"[{arguments}]")
            result = layer.train(training)(*inputs)
            seen += [result, gradients(rushlight, result, [inputs, list(layer.parameters())]), layer.state_dict()]
        return seen

    assert_as_on_the_cpu(program, device, stay=lambda tensor: "pack" in arguments and tensor.dtype is rushlight.int64)


@pytest.mark.parametrize("name", [name for name in dir(nn.init) if name.endswith("_") and name[0] != "_"])
def test_initialiser(name, device):
    shape = (4, 2, 3) if name == "dirac_" else (4, 6)
    extra = (0.5,) if name in ("constant_", "sparse_") else ()
    assert_as_on_the_cpu(lambda: getattr(nn.init, name)(rushlight.empty(shape), *extra), device)


@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_optimizer(name, settings, device):
    def program():
        model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3, bias=name != "Muon"))
        optimizer = getattr(rushlight.optim, name)(model.parameters(), **{"lr": 0.05} | settings)
        for _ in range(2):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(rushlight.arange(5)), rushlight.arange(5) % 3).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
        return model.state_dict(), optimizer.state_dict()["state"]

    assert_as_on_the_cpu(program, device, stay=lambda tensor: not tensor.ndim)


def test_assignment_through_a_mask(device):
    def program():
        x = rushlight.ones(3, 2)
        x[rushlight.tensor([True, False, True])] = rushlight.zeros(2, 2)
        return x

    assert_as_on_the_cpu(program, device)
