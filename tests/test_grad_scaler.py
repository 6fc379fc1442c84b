"""GradScaler follows PyTorch's scale, skips the same steps, and refuses the same misuse."""

import pickle

import pytest
import torch

import rushlight

INF, NAN = float("inf"), float("nan")


def make(library, dtype=None, **options):
    weight = library.tensor([1.0, -2.0], dtype=dtype, requires_grad=True)
    return weight, library.optim.SGD([weight], lr=0.125), library.GradScaler("cpu", **options)


def history(library, factors, **options):
    weight, optimizer, scaler = make(library, **options)
    seen = []
    for step, factor in enumerate(factors):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        if step % 2:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update(32.0 if step == 7 else None)
        seen.append((weight.tolist(), scaler.state_dict()))
    return seen


@pytest.mark.parametrize(
    "options",
    [
        {"growth_interval": 2},
        {"init_scale": 3.0, "growth_factor": 1.7, "backoff_factor": 0.3, "growth_interval": 1},
        {"init_scale": 2.0**127, "growth_interval": 1},
        {"enabled": False},
    ],
)
def test_scale_and_steps(options):
    factors = [1, 1.5, 1, INF, 1, NAN, 1e38, 1, 0.5, 1]
    assert repr(history(rushlight, factors, **options)) == repr(history(torch, factors, **options))


@pytest.mark.parametrize(
    "actions",
    [
        "step",
        "update",
        "unscale_",
        "scale step",
        "backward update",
        "backward step step",
        "backward step unscale_",
        "backward unscale_ unscale_",
        "backward closure",
        "number",
        "load_nothing",
    ],
)
def test_misuse(actions):
    def error(library):
        weight, optimizer, scaler = make(library)
        calls = {
            "scale": lambda: scaler.scale(weight),
            "backward": lambda: scaler.scale(weight.sum()).backward(),
            "step": lambda: scaler.step(optimizer),
            "closure": lambda: scaler.step(optimizer, closure=float),
            "unscale_": lambda: scaler.unscale_(optimizer),
            "update": scaler.update,
            "number": lambda: scaler.scale(1.0),
            "load_nothing": lambda: scaler.load_state_dict({}),
        }
        *earlier, last = actions.split()
        for action in earlier:
            calls[action]()
        with pytest.raises((AssertionError, RuntimeError, ValueError)) as caught:
            calls[last]()
        return caught.type

    assert error(rushlight) is error(torch)


def test_float16_gradients_are_refused():
    weight, optimizer, scaler = make(rushlight, rushlight.float16)
    scaler.scale(weight.sum()).backward()
    with pytest.raises(ValueError, match="float16"):
        scaler.step(optimizer)


def test_containers_and_state():
    weight, _, scaler = make(rushlight, init_scale=4.0)
    first, (second,) = scaler.scale([weight, (weight,)])
    assert first.tolist() == second.tolist() == [4, -8]
    state = torch.GradScaler("cpu", 8.0, 3.0, 0.25, 7).state_dict()
    scaler.load_state_dict(state)
    assert pickle.loads(pickle.dumps(scaler)).state_dict() == state
    scaler.set_growth_interval(9)
    assert (scaler.get_growth_factor(), scaler.get_backoff_factor(), scaler.get_growth_interval()) == (3, 0.25, 9)


def test_the_default_device_is_absent(no_gpu):
    with pytest.warns(UserWarning, match="no CUDA"):
        assert not rushlight.amp.GradScaler().is_enabled()
