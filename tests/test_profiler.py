"""The profiler and the FLOP counter, beside PyTorch's where they can agree."""

import gzip
import importlib
import json
import sys
import threading
import time

import pytest

import rushlight
from rushlight import nn
from rushlight.declare import journal
from rushlight.profiler import DeviceType, ProfilerActivity, profile, record_function
from rushlight.utils.flop_counter import FlopCounterMode, flop_registry, register_flop_formula
from tests.cuda_support import gpu  # noqa: F401
from tests.extending_support import example
from tests.support import pytorch

pytestmark = pytest.mark.filterwarnings("ignore:.*Profiler:UserWarning")


def both(function, *args):
    return function(rushlight, *args), function(pytorch(), *args)


def by_key(profiler, **options):
    return {average.key: average for average in profiler.key_averages(**options)}


@pytest.mark.parametrize(
    "options",
    [
        {"wait": 1, "warmup": 1, "active": 2},
        {"wait": 0, "warmup": 0, "active": 1},
        {"wait": 0, "warmup": 1, "active": 3, "repeat": 1, "skip_first": 2},
        {"wait": 2, "warmup": 1, "active": 1, "repeat": 2, "skip_first": 1, "skip_first_wait": 1},
    ],
)
@pytest.mark.parametrize("accumulate", [False, True])
def test_schedules_record_the_steps_that_pytorchs_do(options, accumulate):
    def run(lib):
        cycles, x = [], lib.ones(1)

        def ready(profiler):
            marks = [event.trace_name for event in profiler.events() if event.name == "ProfilerStep*"]
            cycles.append(
                (profiler.step_num, sorted(marks), sum(event.name == "aten::sin" for event in profiler.events()))
            )

        schedule = lib.profiler.schedule(**options)
        with lib.profiler.profile(schedule=schedule, on_trace_ready=ready, acc_events=accumulate) as profiler:
            for _ in range(7):
                x.sin()
                profiler.step()
        return [schedule(step).name for step in range(20)], cycles

    ours, theirs = both(run)
    assert ours == theirs


def test_names_counts_shapes_memory_and_flops_are_pytorchs():
    def run(lib):
        a, b, images, weight = (
            lib.ones(4, 8),
            lib.ones(8, 16, requires_grad=True),
            lib.ones(2, 3, 5, 5),
            lib.ones(4, 3, 3, 3),
        )
        optimizer = lib.optim.SGD([b])
        with lib.profiler.profile(record_shapes=True, profile_memory=True, with_flops=True) as profiler:
            with lib.profiler.record_function("forward"):
                kept = a.mm(b).exp(), lib.conv2d(images, weight), a * a
            kept[0].sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        first = {event.name: event for event in reversed(profiler.events())}
        labels = ["Optimizer.step#SGD.step", "Optimizer.zero_grad#SGD.zero_grad", "torch::autograd::AccumulateGrad"]
        labels += ["forward", "ExpBackward0", "autograd::engine::evaluate_function: ExpBackward0"]
        operators = [first[f"aten::{name}"] for name in ("mm", "exp", "conv2d", "mul")]
        facts = [
            (e.input_shapes[:2], e.input_dtypes[0], e.flops or 0, e.cpu_memory_usage, e.cpu_parent.name)
            for e in operators
        ]
        assert first["ExpBackward0"].sequence_nr == first["aten::exp"].sequence_nr
        return facts, [by_key(profiler)[label].count for label in labels], first["forward"].cpu_memory_usage

    ours, theirs = both(run)
    assert ours == theirs


def test_times_add_up_and_the_shares_follow_the_work():
    x = rushlight.ones(300, 300)
    with profile() as idle, record_function("outer"):
        with record_function("inner"):
            time.sleep(0.01)
        with journal.span("slow", "layer"):
            time.sleep(0.01)
        x @ x
    outer, inner, product = (by_key(idle)[name] for name in ("outer", "inner", "aten::matmul"))
    assert inner.cpu_time_total >= 10_000
    assert outer.cpu_time_total == pytest.approx(
        outer.self_cpu_time_total + inner.cpu_time_total + product.cpu_time_total
    )
    assert idle.key_averages().self_cpu_time_total == pytest.approx(outer.cpu_time_total)
    shares = idle.events().shares
    assert min(shares["Python"], shares["dispatch"]) >= 10_000 and 0 < shares["arithmetic"] < product.cpu_time_total
    assert sum(idle.time_shares().values()) == pytest.approx(1) and not shares["device"]


def test_the_table_has_pytorchs_columns():
    def run(lib):
        with lib.profiler.profile(record_shapes=True, profile_memory=True, with_flops=True) as profiler:
            lib.ones(40, 40).mm(lib.ones(40, 40))
        lines = profiler.key_averages(group_by_input_shape=True).table(sort_by="flops", row_limit=1).splitlines()
        return lines[1].split(), lines[3].split()[0], lines[3].split()[-6:], lines[5].partition(":")[0]

    ours, theirs = both(run)
    assert ours == theirs


def test_stacks_and_traces(tmp_path):
    @record_function('a "label"; <b>\n')
    def labelled():
        return nn.Sequential(nn.Tanh())(rushlight.ones(100_000))

    handler = rushlight.profiler.tensorboard_trace_handler(tmp_path / "traces", "worker", use_gzip=True)
    with profile(with_stack=True, with_modules=True, profile_memory=True, on_trace_ready=handler) as profiler:
        profiler.add_metadata("note", '"quoted"')
        labelled()
    (path,) = (tmp_path / "traces").glob("worker.*.pt.trace.json.gz")
    trace = json.loads(gzip.decompress(path.read_bytes()))
    named = {event["name"]: event for event in trace["traceEvents"]}
    label, call, kernel = named['a "label"; <b>\n'], named["aten::tanh"], named["tanh"]
    assert label["ts"] <= call["ts"] <= kernel["ts"] and kernel["dur"] <= call["dur"] <= label["dur"]
    assert (trace["note"], call["args"]["Module Hierarchy"]) == ('"quoted"', "Sequential.0")
    assert [e["args"]["Total Allocated"] for e in trace["traceEvents"] if e["name"] == "[memory]"] == [4e5, 8e5, 4e5, 0]
    assert by_key(profiler, group_by_stack_n=1)["aten::tanh"].stack[0].endswith("): labelled")
    assert "Source Location" in profiler.key_averages(group_by_stack_n=2).table()
    profiler.export_stacks(tmp_path / "stacks")
    stacks = dict(line.split(" ") for line in (tmp_path / "stacks").read_text().splitlines())
    assert any(stack.endswith("labelled;aten::tanh") for stack in stacks)


@pytest.mark.core
def test_stacks_alone_run_no_python_and_give_the_programs_lines():
    def inner(x):
        x.sin()
        return nn.Tanh()(x)

    x, ran, first = rushlight.ones(1), [], inner.__code__.co_firstlineno
    with profile(with_stack=True, experimental_config=rushlight.profiler._ExperimentalConfig(verbose=True)) as profiler:
        inner(x)
        sys.setprofile(lambda frame, event, _: ran.append(event))
        x.cos()
        sys.setprofile(None)
    sin, tanh, cos = (event.stack for event in profiler.events())
    assert (sin[0], tanh[0]) == (f"{__file__}({first + 1}): inner", f"{__file__}({first + 2}): inner")
    assert sin[1:] == tanh[1:] and sin[2:] == cos[1:] and "call" not in ran


@pytest.mark.filterwarnings("ignore")
def test_what_recipes_do_works_as_in_pytorch():
    def recipe(lib):
        with lib.profiler.profile(schedule=lib.profiler.schedule(wait=0, warmup=2, active=1)) as cut_short:
            cut_short.step()
        with lib.autograd.profiler.emit_nvtx(enabled=False), lib.profiler.profile() as profiler:
            list(lib.utils.data.DataLoader(range(4), batch_size=2))
        assert profiler.key_averages().table(sort_by="self_xpu_time_total")
        labels = [event.name for event in profiler.profiler.function_events if "#" in event.name]
        return len(cut_short.key_averages()), labels

    assert (
        recipe(rushlight)
        == recipe(pytorch())
        == (0, ["enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"] * 3)
    )
    for refused in (rushlight.autograd.profiler.emit_nvtx, lambda: rushlight.profiler._ExperimentalConfig(other=True)):
        with pytest.raises(NotImplementedError):
            refused()


def test_the_host_and_the_device_have_their_own_clocks(tmp_path):
    queue, gate = example("queue_device"), threading.Event()
    x = rushlight.ones(4, device=queue.device)
    with profile(profile_memory=True) as profiler:
        queue.backend.launch(gate.wait)
        y = x.exp()
        with record_function("the host goes on"):
            time.sleep(0.005)
        gate.set()
    events = {event.name: event for event in profiler.events()}
    issued, meanwhile, ran = events["aten::exp"], events["the host goes on"], events["exp"]
    assert issued.time_range.end <= meanwhile.time_range.start < meanwhile.time_range.end <= ran.time_range.start
    assert (issued.device_type, ran.device_type) == (DeviceType.CPU, DeviceType.PrivateUse1)
    assert issued.device_time_total == issued.kernels[0].duration == ran.device_time_total > 0
    assert issued.device_memory_usage == y.nbytes and profiler.time_shares()["device"] > 0
    assert "Self QUEUE time total" in profiler.key_averages().table(sort_by="cuda_time_total")
    profiler.export_chrome_trace(tmp_path / "trace.json")
    arrow = [e for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if e["name"] == "ac2g"]
    assert len({end["pid"] for end in arrow}) == 2 and arrow[1]["ts"] - arrow[0]["ts"] >= 5000
    for activity, kinds in ((ProfilerActivity.CPU, {"CPU"}), (ProfilerActivity.PrivateUse1, {"PrivateUse1"})):
        with profile(activities=[activity]) as profiler:
            x.exp()
        assert {event.device_type.name for event in profiler.events()} == kinds


def test_cuda_kernels_are_timed_by_events(gpu):  # noqa: F811
    x = rushlight.ones(8, device="cuda")
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        x.neg()
    issued, ran = by_key(profiler)["aten::neg"], by_key(profiler)["neg"]
    assert ran.device_type is DeviceType.CUDA and issued.device_time_total == ran.device_time_total
    assert "Self CUDA time total" in profiler.key_averages().table()


def test_collection_can_be_paused_and_the_older_face_works():
    x = rushlight.ones(1)
    with profile() as profiler:
        for on, function in ((True, x.sin), (False, x.cos), (True, x.tan)):
            profiler.toggle_collection_dynamic(on, [ProfilerActivity.CPU])
            function()
    assert list(by_key(profiler)) == ["aten::sin", "aten::tan"]
    with rushlight.autograd.profiler.profile(record_shapes=True) as older:
        x.add_(1)
    assert [(e.name, e.input_shapes[0]) for e in older.function_events] == [("aten::add_", [1])] and "add_" in str(
        older
    )
    with rushlight.autograd.profiler.profile(enabled=False) as nothing:
        assert nothing is None and not journal.is_open()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda lib: lib.profiler.profile().key_averages(),
        lambda lib: lib.profiler.profile().export_stacks("unwritten"),
        lambda lib: lib.profiler.schedule(wait=0, warmup=1, active=0),
    ],
)
def test_mistakes_raise_as_in_pytorch(mistake):
    for lib in (rushlight, pytorch()):
        with pytest.raises(AssertionError):
            mistake(lib)


def count(lib, build, shape, backward=True):
    model, counter = build(lib.nn), importlib.import_module(f"{lib.__name__}.utils.flop_counter")
    with counter.FlopCounterMode(display=False) as mode:
        result = model(lib.ones(shape, requires_grad=True))
        if backward:
            (result[0] if isinstance(result, tuple) else result).sum().backward()
    return mode


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda nn: nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Sequential(nn.Linear(16, 2, bias=False))), (3, 4, 8)),
        (lambda nn: nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.ConvTranspose2d(4, 2, 3, 2)), (2, 3, 9, 8)),
        (lambda nn: nn.Conv1d(2, 5, 3, dilation=2), (2, 2, 11)),
    ],
)
def test_flops_by_module_and_operator_are_pytorchs(build, shape):
    ours, theirs = (
        {name: {str(key): flops for key, flops in counts.items()} for name, counts in mode.get_flop_counts().items()}
        for mode in both(count, build, shape)
    )
    assert ours["Global"] == theirs["Global"] and ours.keys() == theirs.keys()
    innermost = [name for name in ours if not any(other.startswith(f"{name}.") for other in ours) and "." in name]
    assert [ours[name] for name in innermost] == [theirs[name] for name in innermost]


def test_flops_of_fused_operators():
    ours, theirs = both(count, lambda nn: nn.GRU(4, 6), (9, 2, 4), False)
    assert ours.get_total_flops() == theirs.get_total_flops()
    grouped = count(rushlight, lambda nn: nn.Conv2d(4, 6, 3, groups=2), (1, 4, 5, 5))
    assert grouped.get_total_flops() == 3 * (2 * 6 * 9 * 2 * 9)
    q, k = (rushlight.ones(2, 3, length, 8, requires_grad=True) for length in (5, 7))
    with FlopCounterMode(display=False) as mode:
        out, product = nn.functional.scaled_dot_product_attention(q, k, k), 2 * 2 * 3 * 5 * 7 * 8
        assert mode.get_total_flops() == 2 * product
        out.sum().backward()
    assert mode.get_total_flops() == 7 * product


def test_formulas_of_ones_own_and_the_table(capsys):
    aten = rushlight.ops.aten
    register_flop_formula(aten.sin, get_raw=True)(lambda input, out_val: out_val.numel())
    try:
        with FlopCounterMode(custom_mapping={aten.tanh: lambda shape, out_shape: 3 * shape[0]}):
            nn.Tanh()(rushlight.ones(5000).sin())
        with pytest.raises(RuntimeError, match="already"):
            register_flop_formula(aten.sin)(len)
    finally:
        del flop_registry[aten.sin]
    assert [line.split() for line in capsys.readouterr().out.splitlines()[2:]] == [
        ["Global", "20.000K", "100.00%"],
        ["-", "aten.sin", "5.000K", "25.00%"],
        ["-", "aten.tanh", "15.000K", "75.00%"],
        ["Tanh", "15.000K", "75.00%"],
        ["-", "aten.tanh", "15.000K", "75.00%"],
    ]
