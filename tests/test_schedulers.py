"""Learning-rate schedulers beside PyTorch's."""

import copy
import pickle
import warnings

import pytest

import rushlight
from tests.support import assert_same, pytorch, raises_like_pytorch

pytestmark = [pytest.mark.filterwarnings("ignore:.*epoch"), pytest.mark.filterwarnings("ignore:.*optimizer.step")]


class Decay:
    def __init__(self, base):
        self.base = base

    def __call__(self, epoch):
        return self.base**epoch


def warm_then(s, o, later):
    return s.SequentialLR(o, [s.LinearLR(o, 0.1, total_iters=3), later], [3])


# Each takes the module of schedulers, an optimizer, and any further keywords.
SIMPLE = {
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda epoch: 1 / (1 + epoch), Decay(0.9)], **k),
    "multiplicative": lambda s, o, **k: s.MultiplicativeLR(o, Decay(0.9), **k),
    "step": lambda s, o, **k: s.StepLR(o, 3, 0.5, **k),
    "multistep": lambda s, o, **k: s.MultiStepLR(o, [0, 2, 5, 5, 9], 0.5, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, 0.2, 0.9, 7, **k),
    "linear to zero": lambda s, o, **k: s.LinearLR(o, 1.0, 0.0, 7, **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.8, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 8, 2.0, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 4, 0.01, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 7, **k),
    "longer restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.01, **k),
    "cyclic": lambda s, o, **k: s.CyclicLR(o, 0.01, [0.1, 0.2], 2, 3, "triangular2", **k),
    "exp_range": lambda s, o, **k: s.CyclicLR(o, 0.01, 0.1, 2, mode="exp_range", gamma=0.9, cycle_momentum=False, **k),
    "scaled cyclic": lambda s, o, **k: s.CyclicLR(o, 0.01, 0.1, 2, scale_fn=Decay(0.7), **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, [0.5, 1.0], 16, **k),
    "three phases": lambda s, o, **k: s.OneCycleLR(o, 1.0, None, 4, 4, anneal_strategy="linear", three_phase=True, **k),
}
COMBINED = {
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o, 0.5, 3), s.ExponentialLR(o, 0.9), s.StepLR(o, 4)]),
    "sequential": lambda s, o: warm_then(s, o, s.CosineAnnealingLR(o, 6)),
    "sequential restarts": lambda s, o: warm_then(s, o, s.CosineAnnealingWarmRestarts(o, 4)),
    "three in sequence": lambda s, o: s.SequentialLR(
        o, [s.ConstantLR(o), s.LambdaLR(o, Decay(0.5)), s.StepLR(o, 2)], [2, 7]
    ),
    "early milestone": lambda s, o: s.SequentialLR(o, [s.ExponentialLR(o, 0.5), s.PolynomialLR(o)], [1]),
}
SCHEDULES = SIMPLE | COMBINED


def optimizer_of(lib, name="SGD", lr=0.1):
    return getattr(lib.optim, name)([{"params": [lib.zeros(1)]}, {"params": [lib.zeros(1)], "lr": 0.5}], lr=lr)


def settings_of(optimizer):
    return [[group["lr"], float(group.get("momentum", 0)), group.get("betas")] for group in optimizer.param_groups]


def follow(optimizer, scheduler, epochs):
    seen = []
    for _ in range(epochs):
        seen.append([settings_of(optimizer), list(scheduler.get_last_lr())])
        optimizer.step()
        scheduler.step()
    return seen


def in_both(run):
    assert_same(run(rushlight), run(pytorch()), tolerance=1e-12)


@pytest.mark.parametrize("optimizer_name", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_schedule_and_state_keys(name, optimizer_name):
    def run(lib):
        optimizer = optimizer_of(lib, optimizer_name)
        scheduler = SCHEDULES[name](lib.optim.lr_scheduler, optimizer)
        return follow(optimizer, scheduler, 14), sorted(scheduler.state_dict()), sorted(optimizer.param_groups[0])

    in_both(run)


@pytest.mark.parametrize("name", SCHEDULES)
def test_schedule_continues_in_the_other_library(name):
    for libraries in ((rushlight, pytorch()), (pytorch(), rushlight)):
        source, target = optimizers = [optimizer_of(lib) for lib in libraries]
        first, second = (
            SCHEDULES[name](lib.optim.lr_scheduler, o) for lib, o in zip(libraries, optimizers, strict=True)
        )
        follow(source, first, 4)
        target.load_state_dict(source.state_dict())
        second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
        assert_same(follow(target, second, 8), follow(source, first, 8), tolerance=1e-12)


@pytest.mark.parametrize("name", [name for name in SIMPLE if name != "longer restarts"])
@pytest.mark.parametrize("done", [3, 5])
def test_resuming_with_last_epoch(name, done):
    def run(lib):
        optimizer = optimizer_of(lib)
        follow(optimizer, SIMPLE[name](lib.optim.lr_scheduler, optimizer), done)
        return follow(optimizer, SIMPLE[name](lib.optim.lr_scheduler, optimizer, last_epoch=done - 1), 6)

    in_both(run)


@pytest.mark.parametrize("name", SIMPLE)
def test_jumping_to_an_epoch(name):
    def run(lib):
        optimizer, seen = optimizer_of(lib), []
        scheduler = SIMPLE[name](lib.optim.lr_scheduler, optimizer)
        for epoch in (5, 2.5 if "restarts" in name else 2, 11, 0):
            scheduler.step(epoch)
            seen += follow(optimizer, scheduler, 2)
        return seen

    in_both(run)


def test_resuming_after_several_restarts():
    schedulers, optimizer = rushlight.optim.lr_scheduler, optimizer_of(rushlight)
    expected = follow(optimizer, schedulers.CosineAnnealingWarmRestarts(optimizer, 2, 2), 12)[8:]
    assert_same(follow(optimizer, schedulers.CosineAnnealingWarmRestarts(optimizer, 2, 2, last_epoch=7), 4), expected)


def test_nested_combinations_start_afresh_at_their_milestone():
    s, optimizer = rushlight.optim.lr_scheduler, optimizer_of(rushlight, lr=1.0)
    chain = s.ChainedScheduler([s.ConstantLR(optimizer, 0.5, 2), s.ExponentialLR(optimizer, 0.1)])
    inner = s.SequentialLR(optimizer, [s.ConstantLR(optimizer, 0.25), chain], [1])
    outer = s.SequentialLR(optimizer, [s.ExponentialLR(optimizer, 0.5), inner], [2])
    assert [last[0] for _, last in follow(optimizer, outer, 6)] == pytest.approx([1, 0.5, 0.25, 0.5, 0.05, 0.01])


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_tensor_rate_is_updated_in_place(name):
    rate = rushlight.tensor(0.1, dtype=rushlight.float64)
    runs = []
    for optimizer in (optimizer_of(rushlight, lr=rate), optimizer_of(rushlight)):
        seen = follow(optimizer, SCHEDULES[name](rushlight.optim.lr_scheduler, optimizer), 6)
        runs.append([float(last[0]) for _, last in seen] + [float(optimizer.param_groups[0]["lr"])])
    assert runs[0] == pytest.approx(runs[1]) and rate.item() == runs[0][-1]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"mode": "max", "cooldown": 2},
        {"threshold": 0.3, "min_lr": [0.02, 0.2]},
        {"threshold": 1, "threshold_mode": "abs", "eps": 0.03},
    ],
    ids=str,
)
def test_plateau(settings):
    def run(lib):
        optimizer, seen = optimizer_of(lib), []
        scheduler = lib.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=1, **settings)
        for metric in (5, 4, 4, 4.5, 3.9, 3.8, 6, 6, float("nan"), 6, 2, 2, 2, 2, 2):
            scheduler.step(lib.tensor(metric))
            seen.append([settings_of(optimizer), scheduler.get_last_lr()])
        return seen, sorted(scheduler.state_dict().items())

    in_both(run)


def test_stepping_before_the_optimizer_warns_once():
    scheduler = rushlight.optim.lr_scheduler.StepLR(optimizer_of(rushlight), 1)
    with pytest.warns(UserWarning, match="before optimizer.step"):
        scheduler.step()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        scheduler.step()
        optimizer = optimizer_of(rushlight)
        follow(optimizer, rushlight.optim.lr_scheduler.StepLR(optimizer, 1), 2)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda s, o: s.StepLR("optimizer", 1),
        lambda s, o: s.StepLR(o, 1, last_epoch=3),
        lambda s, o: s.LambdaLR(o, [abs]),
        lambda s, o: s.MultiplicativeLR(o, 0.5),
        lambda s, o: s.ConstantLR(o, 2),
        lambda s, o: s.LinearLR(o, 0),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 1.5),
        lambda s, o: s.CosineAnnealingWarmRestarts(o, 2).step(-1),
        lambda s, o: s.CyclicLR(o, 0.1, 1, mode="square"),
        lambda s, o: s.OneCycleLR(o, 1),
        lambda s, o: follow(o, s.OneCycleLR(o, 1, 10), 11),
        lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [1]),
        lambda s, o: s.SequentialLR(o, [s.ReduceLROnPlateau(o)], []),
        lambda s, o: s.ChainedScheduler([]),
        lambda s, o: s.ChainedScheduler([s.StepLR(o, 1), s.StepLR(copy.deepcopy(o), 1)]),
        lambda s, o: s.ReduceLROnPlateau(o, factor=1),
        lambda s, o: s.ReduceLROnPlateau(o, mode="least"),
    ],
)
def test_refusals(attempt):
    raises_like_pytorch(lambda lib: attempt(lib.optim.lr_scheduler, optimizer_of(lib)))
