"""`compile` fuses what it should, and changes nothing that a program can see."""

import contextlib
import copy
import ctypes
import errno
import gc
import inspect
import itertools
import os
import pickle
import shlex
import signal
import subprocess
import sys
import threading
import warnings
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
from rushlight import _core, nn
from rushlight.compiler import cpu, pending, planning
from rushlight.testing import assert_close
from rushlight.utils.checkpoint import checkpoint
from tests.compiling import FUSIONS, check_fusion, check_program, fusing_everything, randn, random_program
from tests.support import forced_threads

compile = rushlight.compile


@pytest.fixture(scope="module", autouse=True)
def cold_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_EXTENSIONS_DIR", str(tmp_path_factory.mktemp("fused")))
        yield


@pytest.fixture
def kernels():
    with fusing_everything() as ran:
        yield ran


@pytest.fixture
def unoptimised(monkeypatch):
    """Halves the time that a kernel takes to compile."""
    monkeypatch.setenv("CXX", shlex.join(["sh", "-c", 'exec c++ "$@" -O0', "sh"]))


@pytest.fixture
def deferred(kernels, monkeypatch):
    """Everything is deferred and planned, and then run by the eager kernels, so nothing need be compiled."""
    monkeypatch.setattr(planning, "_is_worth_compiling", lambda kernel: False)


def is_pending(tensor):
    return tensor.untyped_storage()._producer is not None


def affine(x):
    return x * 2 + 1


@pytest.mark.parametrize("name", FUSIONS)
def test_fusions(name, kernels):
    with forced_threads(3):
        check_fusion(name, kernels)


@settings(max_examples=250)
@given(seed=st.integers(0, 2**32), length=st.integers(1, 40))
def test_random_programs_are_planned_soundly(seed, length):
    with fusing_everything(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "_is_worth_compiling", lambda kernel: False)
        check_program(random_program(seed, length), seed)


@pytest.mark.usefixtures("unoptimised")
@settings(max_examples=6, suppress_health_check=["function_scoped_fixture"])
@given(seed=st.integers(0, 2**32))
def test_random_programs_compile(seed):
    with fusing_everything():
        check_program(random_program(seed, 10), seed)


def test_sizes_and_numbers_are_arguments(kernels):
    function = compile(lambda x, scale: (x * scale - x.mean(-1, True)).sum(-1))
    function(randn(20, 30), 2.0)
    compiled = cpu._loaded.cache_info().misses
    for shape, scale in [((300, 4100), -0.5), ((7, 3, 17), 3), ((1, 600), 0.0)]:
        x = randn(*shape)
        assert_close(function(x, scale), function.__wrapped__(x, scale), rtol=1e-5, atol=1e-3)
    assert (cpu._loaded.cache_info().misses, len(kernels)) == (compiled, 4)


def test_halves_round_as_they_do_in_memory(kernels):
    halves = rushlight.arange(2**16, dtype=rushlight.int32).to(rushlight.int16)
    for dtype in (rushlight.float16, rushlight.bfloat16):
        function = lambda x: (x * 1.5 - x * 0.3337).float()  # noqa: E731
        got, wanted = compile(function)(halves.view(dtype)), function(halves.view(dtype))
        assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)
        assert rushlight.equal(got.nan_to_num().signbit(), wanted.nan_to_num().signbit())
    assert len(kernels) == 2


def test_the_backward_pass_recomputes_what_only_it_needs(kernels):
    def function(x, y):
        return (x.sigmoid() * y).pow(2).mean()

    x, y = randn(100, 100).requires_grad_(), randn(100, 100)
    before = _core.allocator_statistics()[0]
    loss = compile(function)(x, y)
    assert _core.allocator_statistics()[0] - before < x.nbytes / 10
    wanted = rushlight.autograd.grad(function(x, y), x)[0]
    (got,) = rushlight.autograd.grad(loss, x, retain_graph=True)
    assert kernels == ["sigmoid mul pow mean", "sigmoid mul div mul mul mul sigmoid_backward"]
    assert not is_pending(got) and rushlight.equal(got, wanted)
    # What was saved does not change with what it was computed from.
    x.data.zero_()
    loss.backward()
    assert rushlight.equal(x.grad, wanted)


def test_small_work_is_not_deferred():
    least = _core.least_deferred()
    seen = compile(lambda *tensors: [is_pending(x + 1) for x in tensors])
    assert seen(rushlight.ones(least - 1), rushlight.ones(least)) == [False, True]


def test_a_dropped_result_takes_no_memory(deferred):
    x = rushlight.ones(1).expand(2**20, 2**20)
    assert compile(lambda: (x + 1).shape)() == x.shape


def _write_by_pointer(x):
    address = x.data_ptr()
    return lambda: ctypes.memset(address, 0, x.nbytes)


SHARINGS = {
    "numpy": lambda x: (lambda array: lambda: array.fill(0))(x.numpy()),
    "dlpack": lambda x: rushlight.from_dlpack(x.__dlpack__(max_version=(1, 0))).zero_,
    "pointer": _write_by_pointer,
    "shared": lambda x: x.share_memory_().zero_,
    "storage": lambda x: lambda: x.untyped_storage().fill_(0),
    "resize": lambda x: lambda: x.untyped_storage().resize_(0),
    "thread": lambda x: lambda: (thread := threading.Thread(target=x.zero_), thread.start(), thread.join()),
}


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("sharing", SHARINGS)
def test_a_write_by_any_way_comes_after_earlier_reads(sharing, early, deferred):
    @compile
    def function(x, rows):
        x = x + 1
        spoil = SHARINGS[sharing](x) if early else None
        same, broadcast = x * 3, rows * x
        (spoil or SHARINGS[sharing](x))()
        return same, broadcast

    same, broadcast = function(rushlight.ones(4), rushlight.ones(10, 4))
    assert same.tolist() == [6] * 4 and broadcast.tolist() == [[2] * 4] * 10


def test_borrowed_memory_is_read_and_written_at_once(deferred):
    array = np.ones(4, np.float32)

    @compile
    def function(x):
        doubled = x * 2
        array[:] = 5
        x.add_(doubled)
        return array.tolist()

    assert function(rushlight.from_numpy(array)) == [7] * 4


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + rushlight.ones(3),
        lambda x: x.long() // 0,
        lambda x: x.long() ** -1,
        lambda x: x.long().add_(0.5),
        lambda x: x.long() + 2**70,
        lambda x: x.long().add(1, alpha=0.5),
        lambda x: x.bitwise_not(),
        lambda x: x.sum(4),
        lambda x: x.expand(2, 4).add_(1),
    ],
)
def test_errors_come_from_their_own_line(fault, deferred):
    def function(x, seen):
        seen.append(x * 2)
        unused = fault(seen[0])
        seen.append(unused)

    errors = []
    for wrap in (compile, lambda function: function):
        with pytest.raises(Exception) as caught:
            wrap(function)(rushlight.ones(4), seen := [])
        errors.append((caught.type, str(caught.value), [entry.lineno for entry in caught.traceback]))
        assert len(seen) == 1 and not is_pending(seen[0]) and seen[0].tolist() == [2] * 4
    assert errors[0] == errors[1] and not _core.layers_on()


def test_modes_are_those_of_the_line_and_not_of_the_kernel(deferred):
    class Counting(rushlight.overrides.TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.calls += 1
            return function(*args, **kwargs or {})

    def function(x):
        third, chosen = x / 3, rushlight.where(x > 1, 0.1, 0.2)
        rushlight.set_default_dtype(rushlight.float64)
        try:
            with rushlight.inference_mode(), rushlight.autocast("cpu"), Counting() as counting:
                return third.tolist(), chosen.tolist(), counting.calls, third._version
        finally:
            rushlight.set_default_dtype(rushlight.float32)

    assert compile(function)(rushlight.arange(4)) == function(rushlight.arange(4))


def _checkpointed(function):
    def run(x):
        x = x.clone().requires_grad_()
        return rushlight.autograd.grad(checkpoint(function, x, use_reentrant=False), x)[0]

    return run


@pytest.mark.parametrize(
    "transform",
    [
        rushlight.func.vmap,
        rushlight.func.grad,
        rushlight.func.hessian,
        lambda function: lambda x: rushlight.func.jvp(function, (x,), (x,)),
        rushlight.autocast("cpu"),
        _checkpointed,
    ],
)
def test_other_layers_work_inside_and_outside(transform, deferred):
    function, x = lambda x: (x.sin() * x - x.mean()).relu().square().sum(), randn(3, 5)
    for composed in (transform(compile(function)), compile(transform(function))):
        assert_close(composed(x), transform(function)(x))


def test_long_programs_keep_little_pending(deferred):
    counts = []

    @compile
    def function(x):
        kept = [x + step for step in range(400)]
        counts.append(sum(map(is_pending, kept)))
        for step in range(2000):
            x = x * 0.5 + kept[step % 400]
        return x

    assert rushlight.equal(function(rushlight.ones(3)), function.__wrapped__(rushlight.ones(3)))
    assert 0 < counts[0] < 200


@pytest.mark.parametrize("step", [lambda kept, x: [kept[0].add_(x)], lambda kept, x: [*kept, (x * x).sum()]])
def test_a_loop_keeps_few_of_its_temporaries(step, deferred, monkeypatch):
    monkeypatch.setattr(pending, "_MOST_DROPPED_BYTES", 1000)
    source, storages, alive = randn(100), [], []

    def function():
        kept = [rushlight.zeros(100)]
        for shift in range(40):
            temporary = source.flip(0) if shift % 2 else source.cumsum(0)
            storages.append(weakref.ref(temporary.untyped_storage()))
            kept = step(kept, temporary)
            alive.append(sum(storage() is not None for storage in storages))
        return kept

    assert_close(compile(function)(), function(), rtol=0, atol=0)
    assert 2 < max(alive) <= 8


def test_autocast_leaves_a_weight_fit_for_fusion(deferred):
    layer = nn.Linear(4, 4)
    with rushlight.autocast("cpu"):
        layer(randn(4, 4))
    assert compile(lambda: is_pending(layer.weight * 2))()


@pytest.mark.threaded
def test_threads_share_pending_results(deferred):
    shared, results = rushlight.ones(50, 50), []

    @compile
    def work(k):
        total = shared * k
        for _ in range(30):
            total = total + (shared + total * 0).sum(0)[0].item()
        reader = threading.Thread(target=lambda: results.append(total.sum().item()))
        reader.start()
        reader.join()

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert sorted(results) == [2500 * (k + 1500) for k in range(4)]


def test_an_interrupted_update_is_made_once(deferred):
    """The alarm comes while a kernel runs, or at any other point."""
    x = rushlight.zeros(2**21)
    step = compile(lambda: x.add_(1))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    gc.disable()  # an exception in one of the collector's callbacks would be lost
    try:
        for _ in range(20):
            with pytest.raises(KeyboardInterrupt):
                start, count = x[0].item(), 0
                signal.setitimer(signal.ITIMER_REAL, 0.005)
                while True:
                    count += 1
                    step()
            assert x[0].item() - start in (count - 1, count)
    finally:
        gc.enable()
        signal.signal(signal.SIGALRM, before)


def test_an_interruption_after_any_call_leaves_the_layers_as_they_were(deferred):
    def interrupt(frame, event, argument):
        if event == "c_return" and next(countdown) == 0:
            raise KeyboardInterrupt

    step, before = compile(lambda: (rushlight.ones(3) + 1).exp()), (_core.layers_on(), _core.layers_off())
    step()
    for calls in itertools.count():
        countdown = itertools.count(calls, -1)
        with contextlib.suppress(KeyboardInterrupt):
            sys.setprofile(interrupt)
            step()
            sys.setprofile(None)
            break
        assert (_core.layers_on(), _core.layers_off()) == before
    assert calls > 10


def test_explain_shows_the_kernels_and_what_forced_them(kernels):
    def function(x):
        print((x * x).sum().item())
        return affine(x)

    text = str(rushlight.explain(compile(function), rushlight.ones(3)))
    line = function.__code__.co_firstlineno + 1
    for words in ("mul, sum", f"a read at test_compile.py:{line}", "mul, add", "the end of the call"):
        assert words in text


def test_without_a_compiler_there_is_one_warning(kernels, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    x = rushlight.ones(3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert compile(lambda: x.neg().abs_().add_(x.mul_(2)))().tolist() == [3] * 3
        assert compile(lambda: x.neg().relu())().tolist() == [0] * 3
    assert [("no-such-compiler" in str(each.message)) for each in caught] == [True] and not kernels


def test_a_read_only_cache_serves_what_it_has(kernels, tmp_path, monkeypatch, unoptimised):
    def refusing(change):
        def refuse(path, *args, **options):
            if str(path).startswith(str(tmp_path)):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
            return change(path, *args, **options)

        return refuse

    monkeypatch.setenv("RUSHLIGHT_EXTENSIONS_DIR", str(tmp_path))
    x = rushlight.ones(3)
    for _ in range(2):
        cpu._loaded.cache_clear()
        rushlight.compiler.reset()
        assert compile(affine)(x).tolist() == [3] * 3
        for name in ("mkdir", "utime"):
            monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    assert kernels == ["mul add"] * 2


def test_processes_share_the_cache_and_mend_it(tmp_path, monkeypatch, unoptimised):
    monkeypatch.setenv("RUSHLIGHT_EXTENSIONS_DIR", str(tmp_path))
    program = "import rushlight as r; assert r.compile(lambda x: (x * 2 + 1).sum())(r.ones(2**20)) == 3 * 2**20"
    command = [sys.executable, "-W", "error", "-c", program]
    assert [racer.wait() for racer in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    (library,) = tmp_path.glob("*/*")
    library.write_bytes(library.read_bytes()[:5000])
    subprocess.run(command, check=True)
    assert library.stat().st_size > 5000


@compile
def decorated(x):
    """Says whether its work is deferred."""
    return is_pending(x + 1)


def test_the_forms_of_compile(deferred):
    class Holder:
        @compile(mode="max-autotune", dynamic=True, fullgraph=True)
        def method(self, x, *, by):
            return is_pending(x + by)

    x, plain = rushlight.ones(3), decorated.__wrapped__
    assert decorated(x) and Holder().method(x, by=2) and compile(plain, backend="inductor", options={"a": 1})(x)
    assert compile(plain, name="a", recompile_limit=1, isolate_recompiles=True, shapes_spec=None)(x)
    assert not compile(plain, backend="eager")(x) and compile(plain, disable=True) is plain
    for disabled in (rushlight.compiler.disable(plain), rushlight.compiler.disable(recursive=False)(plain)):
        assert compile(lambda: (disabled(x), plain(x)))() == (False, True)  # noqa: B023
    assert not compile(rushlight.compiler.is_compiling)()
    assert (decorated.__name__, decorated.__doc__) == (plain.__name__, plain.__doc__)
    assert inspect.signature(decorated) == inspect.signature(plain)
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(compile(affine)))(x).tolist() == [3] * 3
    for options in ({"mode": "fast"}, {"backend": "unknown"}, {"mode": "default", "options": {}}, {"model": 3}):
        with pytest.raises(RuntimeError, match="compile"):
            compile(**options)
    with pytest.raises(NotImplementedError):
        compile(plain, backend=lambda graph, inputs: graph)


class Probe(nn.Linear):
    def forward(self, x):
        return is_pending(x + self.bias)


def test_a_compiled_module_stands_for_the_original(deferred):
    module, x, seen = Probe(3, 3), rushlight.ones(3), []
    compiled = compile(module)
    assert compiled(x) and compiled.forward(x) and not module(x) and compiled._orig_mod is module
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"] and compiled.weight is module.weight
    compiled.eval().label = "set through"
    assert (compiled.training, module.training, module.label) == (False, False, "set through")
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert twin(x) and twin.weight is not module.weight and rushlight.equal(twin.weight, module.weight)
    compiled.register_forward_hook(lambda *arguments: seen.append(arguments[0]))
    compiled(x)
    assert seen == [module]


def test_a_module_compiles_in_place(deferred):
    module, x = Probe(3, 3), rushlight.ones(3)
    module.compile()
    assert module(x) and list(module.state_dict()) == ["weight", "bias"]
    assert not copy.deepcopy(module)(x) and not pickle.loads(pickle.dumps(module))(x)


def test_a_stance_turns_fusion_off(kernels):
    fused = compile(lambda x: (x + 1).exp())
    with rushlight.compiler.set_stance("force_eager"):
        fused(randn(9))
    rushlight.compiler.set_stance("force_eager")(fused)(randn(9))
    assert kernels == []
    fused(randn(9))
    assert kernels == ["add exp"]
