"""`swa_utils` beside PyTorch's."""

import pytest

import rushlight
from tests.support import assert_same, pytorch
from tests.test_schedulers import follow, in_both, optimizer_of


def model_of(lib):
    lib.manual_seed(0)
    return lib.nn.Sequential(lib.nn.Linear(3, 4), lib.nn.BatchNorm1d(4, momentum=0.3))


@pytest.mark.parametrize(
    "settings",
    [
        lambda swa: {},
        lambda swa: {"use_buffers": True},
        lambda swa: {"avg_fn": swa.get_swa_avg_fn(), "device": "cpu"},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7), "use_buffers": True},
        lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7), "use_buffers": True},
    ],
)
def test_averaged_model(settings):
    def run(lib):
        model = model_of(lib)
        averaged = lib.optim.swa_utils.AveragedModel(model, **settings(lib.optim.swa_utils))
        optimizer = lib.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(4):
            (model(lib.rand(5, 3)) * lib.rand(5, 4)).sum().backward()
            optimizer.step()
            averaged.update_parameters(model)
        return list(averaged.state_dict().items()), averaged.eval()(lib.rand(2, 3))

    assert_same(run(rushlight), run(pytorch()))


def test_update_bn():
    def run(lib):
        model = model_of(lib).eval()
        lib.optim.swa_utils.update_bn([(lib.rand(5, 3), None), lib.rand(6, 3), [lib.rand(4, 3)]], model)
        return dict(model.state_dict()), model.training, model[1].momentum

    assert_same(run(rushlight), run(pytorch()))


@pytest.mark.parametrize("settings", [(0.01, 4), ([0.2, 0.3], 3, "linear"), (0.01, 0), (0.01, 1)], ids=str)
def test_swalr(settings):
    def run(lib):
        optimizer = optimizer_of(lib)
        scheduler = lib.optim.swa_utils.SWALR(optimizer, *settings)
        return follow(optimizer, scheduler, 7), sorted(scheduler.state_dict().items())

    in_both(run)
