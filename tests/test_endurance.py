"""Long runs stay flat, and threads, forks, Ctrl-C and exit are safe. `make soak` runs these at full length."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight
from rushlight import _core, nn
from rushlight.utils.data import DataLoader, TensorDataset
from tests.support import forced_threads

SHARE = 1 if os.environ.get("SOAK") else 100  # of the full length


def holdings():
    sys._clear_type_cache()  # it keeps thousands of attribute names alive, by chance
    gc.collect()
    found = {"tensor bytes": _core.allocator_statistics()[0], "objects": sys.getallocatedblocks()}
    found |= {"files": len(os.listdir("/dev/fd")), "threads": threading.active_count()}
    if SHARE == 1:  # what the core takes from malloc shows only here, and only over a long run
        import psutil

        found["resident bytes"] = psutil.Process().memory_info().rss
    return found


def assert_flat(step, count):
    """A leak of one object, or of 32 bytes, in each step exceeds the slack."""
    count //= SHARE
    for _ in range(max(count // 10, 10)):
        step()
    before = holdings()
    for _ in range(count):
        step()
    slack = {"objects": max(count // 2, 100), "resident bytes": max(16 * count, 2 << 20)}
    growth = {name: amount - before[name] for name, amount in holdings().items()}
    print(growth)
    assert {name: amount for name, amount in growth.items() if amount > slack.get(name, 0)} == {}


def trainer(seed=0):
    generator = rushlight.Generator().manual_seed(seed)
    layers = nn.Embedding(9, 6), nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4), nn.GELU(), nn.LayerNorm(4), nn.Linear(4, 9)
    model, tokens = nn.Sequential(*layers), rushlight.randint(9, (5, 4), generator=generator)
    for parameter in model.parameters():
        nn.init.normal_(parameter, generator=generator)
    optimizer = rushlight.optim.AdamW(model.parameters())

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        return loss.item()

    return step


def test_training_stays_flat():
    assert_flat(trainer(), 100_000)


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_epochs_stay_flat(options):
    loader = DataLoader(TensorDataset(rushlight.ones(8, 1000)), 2, shuffle=True, **options)

    def epoch():
        assert sum(batch.sum() for (batch,) in loader) == 8000
        next(iter(loader))  # and one that is abandoned

    assert_flat(epoch, 1000)


def test_errors_stay_flat(tmp_path):
    x = rushlight.ones(3, 4, requires_grad=True)
    (tmp_path / "cut.pt").write_bytes(b"PK\x03\x04 and no more")

    def overwritten():
        y = x.exp()
        y.add_(1).sum().backward()

    def hooked():
        y = x.sin()
        y.register_hook(lambda grad: 1 / 0)
        y.sum().backward()

    mistakes = [overwritten, hooked, lambda: x @ x, lambda: x[[0, 7]], lambda: x.sum("a"), lambda: x.long() // 0]
    mistakes += [lambda: rushlight.empty(2**60), lambda: rushlight.load(tmp_path / "cut.pt"), lambda: x.view(5)]

    def step():
        for mistake in mistakes:
            try:
                mistake()
            except (RuntimeError, IndexError, TypeError, ZeroDivisionError):
                continue
            pytest.fail("no error")

    assert_flat(step, 100_000)


@pytest.mark.threaded
def test_threads_train_at_once_as_they_would_alone():
    def train(seed):
        step, large = trainer(seed), rushlight.full((200, 200), 0.01 * seed, requires_grad=True)
        for _ in range(3):  # these let go of the GIL
            (large @ large).softmax(0).mul(large.sort().values).sum().backward()
        return [step() for _ in range(10)], large.grad.sum().item()

    with forced_threads(), ThreadPoolExecutor(4) as executor:
        assert list(executor.map(train, range(8))) == list(map(train, range(8)))


def start(program):
    source = "import os, signal, threading, rushlight\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command, variables = [sys.executable, "-c", source + textwrap.dedent(program)], {"OMP_NUM_THREADS": "2"}
    return subprocess.Popen(command, stdout=-1, stderr=-1, text=True, env=os.environ | variables)


def test_a_child_that_is_forked_while_threads_compute_can_compute():
    program = """
        def work():
            x = rushlight.ones(200, 200, requires_grad=True)
            (x @ x).sum().backward()
            return x.grad[0, 0].item()
        work()
        threading.Thread(target=lambda: all(iter(work, None)), daemon=True).start()
        for _ in range(10):
            if not os.fork():
                os._exit(work() != 400)
            print(os.wait()[1], end="")
    """
    assert start(program).communicate(timeout=120)[0] == "0" * 10


@pytest.mark.parametrize(
    "long_task",
    ["print(flush=True)\nwhile True: x @ x", "y.register_hook(lambda _: print(flush=True))\ny.sum().backward()"],
    ids=["loop", "backward"],
)
def test_ctrl_c_interrupts(long_task):
    graph = """if True:
        x, y = rushlight.ones(1000, 1000), rushlight.ones((), requires_grad=True)
        class Slow(rushlight.autograd.Function):
            forward = staticmethod(lambda ctx, y: y.clone())
            backward = staticmethod(lambda ctx, grad: (x @ x)[0, 0])
        for _ in range(20_000):
            y = Slow.apply(y)
    """
    with start(f"{graph.rstrip()}\n{long_task}\nprint('finished')") as child:
        child.stdout.readline()
        time.sleep(0.02)
        child.send_signal(signal.SIGINT)
        printed, complaint = child.communicate(timeout=120)
    assert "KeyboardInterrupt" in complaint and "finished" not in printed


@pytest.mark.threaded
def test_the_interpreter_exits_cleanly_with_live_graphs():
    program = """
        class Kept(rushlight.autograd.Function):
            forward = staticmethod(lambda ctx, x: setattr(ctx, "x", x) or x.clone())
        class Late:
            def __del__(self):
                self.y.sum().backward()
        x = y = rushlight.ones(300, 300, requires_grad=True)
        for _ in range(20_000):
            y = y[:1] * 1
        cycle = Kept.apply(x)
        cycle.own, late = cycle, Late()
        late.y = x * 2
        cycle.register_hook(lambda grad: cycle)
        exported = x.detach().__dlpack__(), memoryview(x.untyped_storage())
        def forever():
            while True:
                (x @ x).sum().backward()
        threading.Thread(target=forever, daemon=True).start()
    """
    child = start(program)
    assert (child.communicate(timeout=120)[1], child.returncode) == ("", 0)
