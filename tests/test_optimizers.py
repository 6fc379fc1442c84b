"""Optimizers beside PyTorch's: trajectories, state dicts in both directions, groups, hooks and refusals."""

import copy
import importlib
import pickle

import numpy as np
import pytest

import rushlight
from tests.support import (
    assert_same,
    from_numpy,
    from_torch,
    is_tensor,
    pytorch,
    raises_like_pytorch,
    replace_leaves,
    to_torch,
)

COMMON = [{}, {"weight_decay": 0.1, "maximize": True}]
SETTINGS = {
    "SGD": [*COMMON, {"momentum": 0.9, "dampening": 0.3}, {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}],
    "Adam": [*COMMON, {"amsgrad": True, "betas": (0.3, 0.5)}, {"weight_decay": 0.1, "decoupled_weight_decay": True}],
    "AdamW": [*COMMON, {"amsgrad": True, "eps": 0.1}],
    "Adadelta": [*COMMON, {"rho": 0.5}],
    "Adagrad": [*COMMON, {"lr_decay": 0.5, "initial_accumulator_value": 0.3}],
    "Adamax": COMMON,
    "ASGD": [*COMMON, {"t0": 2, "lambd": 0.1}],
    "NAdam": [*COMMON, {"weight_decay": 0.1, "decoupled_weight_decay": True, "momentum_decay": 0.1}],
    "RAdam": [*COMMON, {"weight_decay": 0.1, "decoupled_weight_decay": True, "betas": (0.5, 0.9)}],
    "RMSprop": [*COMMON, {"momentum": 0.5, "centered": True}],
    "Rprop": [{}, {"maximize": True, "step_sizes": (0.04, 0.07)}],
    "Adafactor": [*COMMON, {"beta2_decay": -0.3, "eps": (0.5, 2.0), "d": 1.2}],
    "Muon": [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw", "ns_steps": 2}, {"adjust_lr_fn": "original"}],
}
CASES = [(name, settings) for name in SETTINGS for settings in SETTINGS[name]]
ELEMENTWISE = [name for name in SETTINGS if name not in ("Adafactor", "Muon")]


def libraries():
    return rushlight, pytorch()


def draw(lib, seed, shape, dtype="float64"):
    random = np.random.default_rng(seed)
    values = random.normal(size=shape) + (1j * random.normal(size=shape) if "complex" in dtype else 0)
    return from_numpy(lib, np.asarray(values), dtype)


def make(lib, name, dtype="float64", **settings):
    shapes = [(4, 3), (2, 5)] if name == "Muon" else [(2, 4, 3), (5,), ()]
    params = [draw(lib, seed, shape, dtype).requires_grad_() for seed, shape in enumerate(shapes)]
    return params, getattr(lib.optim, name)(params, **{"lr": 0.05} | settings)


def train(lib, params, optimizer, steps):
    for step in steps:
        for number, param in enumerate(params):
            dtype = str(param.dtype).rpartition(".")[2]
            skipped = (step, number) == (2, 1)
            param.grad = None if skipped else draw(lib, 10 * step + number, tuple(param.shape), dtype)
        optimizer.step()
    return params, optimizer.state_dict()


def keys_of(state_dict):
    return [list(entry) for entry in (*state_dict["state"].values(), *state_dict["param_groups"])]


def tolerance_of(name):
    # Muon works in bfloat16, and these others keep running scalars in float32.
    return {"Muon": 3e-3, "ASGD": 1e-6, "NAdam": 1e-6}.get(name)


@pytest.mark.parametrize(("name", "settings"), CASES, ids=str)
def test_trajectory_and_state(name, settings):
    ours, theirs = (train(lib, *make(lib, name, **settings), range(8)) for lib in libraries())
    assert keys_of(ours[1]) == keys_of(theirs[1])
    assert_same(ours, theirs, tolerance=tolerance_of(name))


@pytest.mark.parametrize("dtype", ["complex64", "float32", "bfloat16"])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_other_dtypes(name, dtype):
    assert_same(*(train(lib, *make(lib, name, dtype, **SETTINGS[name][-1]), range(3)) for lib in libraries()))


@pytest.mark.parametrize(("name", "flag"), [("SGD", "nesterov"), ("Adam", "decoupled_weight_decay")])
def test_flags_count_by_their_truth(name, flag):
    settings = {flag: 1, "maximize": None, "weight_decay": 0.1} | ({"momentum": 0.5} if name == "SGD" else {})
    assert_same(*(train(lib, *make(lib, name, **settings), range(2)) for lib in libraries()))


@pytest.mark.parametrize("name", SETTINGS)
def test_a_rate_that_is_a_tensor(name):
    plain = train(rushlight, *make(rushlight, name, lr=0.25), range(3))
    assert_same(train(rushlight, *make(rushlight, name, lr=rushlight.tensor([0.25])), range(3))[0], plain[0])


@pytest.mark.parametrize("name", SETTINGS)
def test_training_continues_in_the_other_library(name):
    for source, target, convert in ((*libraries(), to_torch), (*libraries()[::-1], from_torch)):
        params, optimizer = make(source, name, **SETTINGS[name][-1])
        moved, saved = replace_leaves(
            train(source, params, optimizer, range(3)), lambda leaf, to=convert: to(leaf) if is_tensor(leaf) else leaf
        )
        resumed = getattr(target.optim, name)(moved)
        resumed.load_state_dict(saved)
        expected = train(source, params, optimizer, range(3, 6))[0]
        assert_same(train(target, moved, resumed, range(3, 6))[0], expected, tolerance=tolerance_of(name))


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_differentiable_steps_match_finite_differences(name):
    def two_steps(start):
        param = start.clone()
        optimizer = getattr(rushlight.optim, name)([param], lr=0.1, differentiable=True, **SETTINGS[name][-1])
        for power in (1, 3):
            param.grad = start**power + 3
            optimizer.step()
        return param

    assert rushlight.autograd.gradcheck(two_steps, (draw(rushlight, 0, (3,)).requires_grad_(),))


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_a_step_is_differentiable_in_its_settings(name):
    def two_steps(lr, weight_decay):
        param = draw(rushlight, 0, (3,)).requires_grad_().clone()
        optimizer = getattr(rushlight.optim, name)([param], lr=lr, weight_decay=weight_decay, differentiable=True)
        for seed in (1, 2):
            param.grad = draw(rushlight, seed, (3,))
            optimizer.step()
        return param

    settings = [rushlight.tensor(value, dtype=rushlight.float64, requires_grad=True) for value in (0.1, 0.2)]
    assert rushlight.autograd.gradcheck(two_steps, tuple(settings))


def descend_rosenbrock(lib, start, dtype, **settings):
    x, y, unused = (from_numpy(lib, np.array([value]), dtype).requires_grad_() for value in (*start, 1.0))
    optimizer, visited = lib.optim.LBFGS([x, y, unused], **settings), []

    def closure():
        optimizer.zero_grad()
        loss = ((1 - x).abs() ** 2 + 10 * (y - x * x).abs() ** 2).sum()
        loss.backward()
        visited.append(loss.item())
        return loss

    returned = [optimizer.step(closure).item() for _ in range(3)]
    state = optimizer.state[x]
    return visited, returned, x, y, sorted(state), state["n_iter"], state["func_evals"]


@pytest.mark.parametrize("start", [(-1.2, 1.0), (3.0, -2.0), (0.1, 0.4), (1.0, 1.0)])
@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 0.1, "max_iter": 4, "history_size": 3},
        {"line_search_fn": "strong_wolfe", "max_iter": 6, "history_size": 5},
        {"line_search_fn": "strong_wolfe", "max_iter": 4, "lr": 1e-3},
        {"line_search_fn": "strong_wolfe", "max_iter": 4, "lr": 1e-3, "max_eval": 50},
        {"line_search_fn": "strong_wolfe", "max_iter": 4, "lr": 30, "max_eval": 50},
    ],
    ids=str,
)
def test_lbfgs_evaluates_the_points_that_pytorch_does(start, settings):
    assert_same(*(descend_rosenbrock(lib, start, "float64", **settings) for lib in libraries()), tolerance=1e-6)


def test_lbfgs_takes_complex_parameters():
    results = (descend_rosenbrock(lib, (0.5 + 1j, 0.2j), "complex128", lr=0.1, max_iter=3) for lib in libraries())
    assert_same(*results, tolerance=1e-7)


def test_line_search_backs_away_from_nan():
    x = rushlight.tensor([3.0], requires_grad=True)
    optimizer = rushlight.optim.LBFGS([x], lr=50, max_eval=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (loss := (x - x.log()).sum()).backward()
        return loss

    optimizer.step(closure)
    assert x.item() == pytest.approx(1, abs=1e-2)


def test_groups_names_and_repr():
    def build(lib):
        a, b, c = (draw(lib, seed, (2,)).requires_grad_() for seed in range(3))
        groups = [{"params": [("a", a)], "lr": 0.5, "note": "x"}, {"params": iter([("b", b)])}]
        optimizer = lib.optim.SGD(groups, lr=0.1, momentum=0.5)
        optimizer.add_param_group({"params": [("c", c)], "momentum": 0})
        return train(lib, [a, b, c], optimizer, range(2)), repr(optimizer)

    assert_same(*map(build, libraries()))


def test_hooks_run_in_pytorchs_order():
    def run(lib):
        module, calls = importlib.import_module(f"{lib.__name__}.optim.optimizer"), []

        class Custom(lib.optim.Optimizer):
            def step(self, closure=None):
                calls.append(f"step {closure}")

        optimizer = Custom([lib.zeros(1)], {"lr": 1})
        handles = [
            optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": "replaced"})),
            optimizer.register_step_post_hook(lambda _, args, kwargs: calls.append(f"post {len(args)} {kwargs}")),
            module.register_optimizer_step_pre_hook(lambda _, args, kwargs: calls.append(f"global pre {kwargs}")),
            module.register_optimizer_step_post_hook(lambda *_: calls.append("global post")),
        ]
        for kind in ("state_dict_pre", "state_dict_post", "load_state_dict_pre", "load_state_dict_post"):
            for prepend in (False, True):
                register = getattr(optimizer, f"register_{kind}_hook")
                register(lambda *_, tag=(kind, prepend): calls.append(tag), prepend=prepend)
        optimizer.register_state_dict_post_hook(lambda _, saved: saved | {"rate": 7})
        optimizer.register_load_state_dict_pre_hook(lambda _, saved: calls.append(saved.pop("rate")))
        optimizer.step()
        for handle in handles:
            handle.remove()
        optimizer.step()
        optimizer.load_state_dict(saved := optimizer.state_dict())
        return calls, list(saved)

    assert run(rushlight) == run(pytorch())


def test_closure_runs_with_gradients_and_the_mode_is_restored():
    params, optimizer = make(rushlight, "SGD")
    with rushlight.no_grad():
        assert optimizer.step(rushlight.is_grad_enabled)
        assert not rushlight.is_grad_enabled()
    params[0].grad = rushlight.ones_like(params[0])
    optimizer.param_groups[0]["lr"] = "fast"
    with pytest.raises(TypeError):
        optimizer.step()
    assert rushlight.is_grad_enabled()


def test_zero_grad():
    params, optimizer = make(rushlight, "SGD")
    (grad,) = rushlight.autograd.grad((params[0] ** 2).sum(), params[0], create_graph=True)
    params[0].grad = grad
    optimizer.zero_grad(set_to_none=False)
    assert params[0].grad is grad and not grad.requires_grad and not grad.any() and params[1].grad is None
    optimizer.zero_grad()
    assert params[0].grad is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_continues_alike(duplicate):
    params, optimizer = make(rushlight, "Adam")
    train(rushlight, params, optimizer, range(2))
    twin = duplicate(optimizer)
    twin.register_step_pre_hook(lambda *_: None)
    results = [train(rushlight, each.param_groups[0]["params"], each, range(2, 4)) for each in (optimizer, twin)]
    assert_same(*results, tolerance=0)


def test_loading_casts_state_and_updates_old_checkpoints():
    _, saved = train(rushlight, *make(rushlight, "Adam"), range(2))
    for key in ("maximize", "differentiable", "decoupled_weight_decay"):
        del saved["param_groups"][0][key]
    saved["state"][0] |= {"step": 2, "codes": rushlight.tensor([2**40 + 1])}
    params, optimizer = make(rushlight, "AdamW", "bfloat16")
    optimizer.load_state_dict(saved)
    train(rushlight, params, optimizer, [3])
    state = optimizer.state[params[0]]
    assert (state["step"].item(), state["step"].dtype) == (3, rushlight.float32)
    assert (state["exp_avg"].dtype, state["codes"].item()) == (rushlight.bfloat16, 2**40 + 1)
    assert optimizer.param_groups[0]["decoupled_weight_decay"]


def two_groups(lib, param):
    return lib.optim.SGD([{"params": [param]}, {"params": [lib.ones(1)]}])


@pytest.mark.parametrize(
    "attempt",
    [
        lambda lib, p: lib.optim.SGD(p),
        lambda lib, p: lib.optim.SGD([]),
        lambda lib, p: lib.optim.SGD([1.0]),
        lambda lib, p: lib.optim.SGD([p * 2]),
        lambda lib, p: lib.optim.SGD([{"params": {p}}]),
        lambda lib, p: lib.optim.SGD([{"params": p}, {"params": p}]),
        lambda lib, p: lib.optim.SGD([("a", p), lib.ones(1)]),
        lambda lib, p: lib.optim.SGD([("a", p)]).add_param_group({"params": lib.ones(1)}),
        lambda lib, p: lib.optim.SGD([p]).add_param_group([lib.ones(1)]),
        lambda lib, p: lib.optim.SGD([p]).load_state_dict(two_groups(lib, p).state_dict()),
        lambda lib, p: lib.optim.SGD([p], lr=-1),
        lambda lib, p: lib.optim.SGD([p], lr=lib.ones(2)),
        lambda lib, p: lib.optim.SGD([p], nesterov=True),
        lambda lib, p: lib.optim.Adam([p], betas=(1.0, 0.9)),
        lambda lib, p: lib.optim.Adam([p], eps=float("nan")),
        lambda lib, p: lib.optim.Adam([p], fused=True, foreach=True),
        lambda lib, p: lib.optim.AdamW([p], fused=True, differentiable=True),
        lambda lib, p: lib.optim.Adadelta([p], rho=2),
        lambda lib, p: lib.optim.Adafactor([p], eps=(None, -1)),
        lambda lib, p: lib.optim.Rprop([p], etas=(1, 2)),
        lambda lib, p: lib.optim.Muon([p]),
        lambda lib, p: lib.optim.Muon([lib.ones(2, 2)], adjust_lr_fn="other"),
        lambda lib, p: lib.optim.LBFGS([{"params": p}, {"params": lib.ones(1)}]),
        lambda lib, p: lib.optim.LBFGS([p]).step(),
        lambda lib, p: lib.optim.Missing,
    ],
)
def test_refusals(attempt):
    raises_like_pytorch(lambda lib: attempt(lib, lib.ones(2, requires_grad=True)))
