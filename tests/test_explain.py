"""`explain` reports what the dispatcher, the allocator and the graph really did, within its bounds."""

import gc
import io
import itertools
import json
import linecache
import os
import sys
import threading
import weakref

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight
from rushlight import _core, explain, nn
from rushlight.declare import Tensor, composite, journal, kernel_table, primitive
from rushlight.explaining import operator_table, sources, windows
from rushlight.explaining.memory import ROLES
from rushlight.overrides import TorchFunctionMode
from rushlight.profiler import profile, record_function
from rushlight.utils._python_dispatch import TorchDispatchMode
from tests.extending_support import example
from tests.limits import needs_reuse


def names(explanation, kind):
    return [event.name for event in explanation.walk(kind)]


def line_at(site):
    return linecache.getline(site["file"], site["line"])


@pytest.mark.core
def test_a_call_is_shown_on_every_floor():
    x = rushlight.ones(3, 5, dtype=rushlight.float64, requires_grad=True)
    with explain() as explanation:
        y = x.sigmoid()
    (call,) = json.loads(json.dumps(explanation.to_dict()))["events"]
    assert line_at(call["line"]).strip() == "y = x.sigmoid()"
    assert (call["signature"], call["family"], call["effect"]) == ("sigmoid(input: Tensor)", "pointwise", "new")
    assert line_at(call["declared"]).startswith("@pointwise") and "RL_RULE(pointwise)" in line_at(call["rule"])
    assert call["result"]["storage"] == id(y.untyped_storage()) and call["arguments"]["input"]["shape"] == [3, 5]
    (layer,) = call["children"]
    assert (layer["name"], layer["node"]["name"]) == ("autograd", y.grad_fn.name())
    assert [(saved["name"], saved["bytes"]) for saved in layer["node"]["saved"]] == [("result", 120)]
    assert [change["bytes"] for change in layer["memory"]] == [120]
    (kernel,) = layer["children"]
    cell = {"device": "cpu", "layout": "strided", "dtype": "float64", "threads": 1}
    assert kernel["facts"] == cell | {"instruction_set": kernel_table.instruction_set}
    assert line_at(kernel["source"]).startswith("// sigmoid, from")
    assert 0 < kernel["duration"] <= layer["duration"] <= call["duration"] <= explanation.duration


def test_a_function_gets_its_arguments_and_gives_its_result():
    explanation = explain(rushlight.max, rushlight.tensor([[1.0, 4.0]]), dim=1)
    assert explanation.result.values.tolist() == [4]
    assert explanation.events[0].declaration.name == "max.dim"
    with pytest.raises(TypeError, match="expected a function"):
        explain(rushlight.ones(1))
    with pytest.raises(ValueError, match="limit"):
        explain(limit=-1)
    with explain() as unfinished, pytest.raises(RuntimeError, match="after its"):
        unfinished.tree()
    with pytest.raises(RuntimeError, match="one block"), unfinished:
        pass
    assert not journal.is_open() and unfinished.summary().startswith("0 calls") and unfinished.html()


def test_a_composite_shows_its_parts_and_a_decomposition_says_so():
    @composite(namespace="explained")
    def twice_exp(input: Tensor) -> Tensor:
        return input.exp() * 2

    @primitive(namespace="explained", decomposition=lambda input: input.sin())
    def wave(input: Tensor) -> Tensor:
        return input.sin()

    (call,) = explain(twice_exp, rushlight.ones(2)).events
    assert [part.name for part in call.children] == ["exp", "mul"]
    assert call.children[0].place.site.text == "return input.exp() * 2"
    trees = [explain(wave, rushlight.ones(2, requires_grad=wanted)).tree() for wanted in (True, False)]
    assert ["note: ran its decomposition" in tree for tree in trees] == [True, False]


@pytest.mark.parametrize(
    ("function", "effect"),
    [
        (lambda x: x.reshape(6), "view"),
        (lambda x: x.t().reshape(6), "copy"),
        (lambda x: x[1], "view"),
        (lambda x: x.double(), "copy"),
        (lambda x: x + 1, "new"),
        (lambda x: x.add_(1), "in place"),
        (lambda x: rushlight.neg(x, out=x.clone()), "out"),
    ],
)
def test_views_are_told_from_copies(function, effect):
    assert explain(function, rushlight.ones(2, 3)).events[-1].effect == effect


@needs_reuse
def test_reuse_is_the_allocators():
    gc.collect()
    _core.empty_cache()
    with explain() as explanation:
        rushlight.empty(1 << 18)
        rushlight.empty(1 << 18)
    assert [change.reused for call in explanation.events for change in call.memory] == [False, True]


def test_threads_are_those_that_the_work_was_split_among():
    before, large = rushlight.get_num_threads(), rushlight.ones(1 << 20)
    rushlight.set_num_threads(3)
    try:
        explanation = explain(lambda: (large.exp(), large[:10].exp()))
    finally:
        rushlight.set_num_threads(before)
    assert [kernel.facts["threads"] for kernel in explanation.walk("kernel")] == [3, 1]


class PassingFunctions(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


class PassingDispatch(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


def test_layers_are_shown_in_order_with_what_they_did():
    a, b = rushlight.ones(2, 2, requires_grad=True), rushlight.ones(2, 2, dtype=rushlight.bfloat16)
    with PassingFunctions(), rushlight.autocast("cpu"), PassingDispatch():
        explanation = explain(rushlight.mm, a, b)
    order = ["function modes", "autocast", "autograd", "dispatch modes and wrappers"]
    assert list(dict.fromkeys(names(explanation, "layer"))) == order
    assert "autocast: input: float32[2, 2] -> bfloat16[2, 2]  " in explanation.tree()
    with rushlight.no_grad():
        assert names(explain(rushlight.mm, a, a), "layer") == []


def test_transforms_and_layouts_show_and_their_tensors_are_not_taken_for_views():
    x = rushlight.ones(2, 3)
    mapped = explain(rushlight.vmap(rushlight.sin), x)
    assert "vmap" in mapped.tree() and mapped.tree().count("─ transforms") == 1
    assert [call.effect for call in mapped.events if call.name == "sin"] == ["new"]
    assert "jvp" in explain(rushlight.func.jvp, rushlight.sin, (x,), (x,)).tree()
    sparse = explain(rushlight.matmul, x.to_sparse(), x.t()).tree()
    assert "matmul(float32[2, 3] sparse_coo, " in sparse and "─ layouts" in sparse


@pytest.mark.core
def test_the_backward_pass_and_a_custom_function():
    class Cube(rushlight.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return grad * 3 * ctx.saved_tensors[0] ** 2

    x = rushlight.ones(4, requires_grad=True)
    earlier = x.exp()
    explanation = explain(lambda: Cube.apply(earlier).sum().backward())
    assert names(explanation, "node") == ["SumBackward0", "CubeBackward", "ExpBackward0", "AccumulateGrad"]
    assert "recorded CubeBackward, which saves tensor 0 float32[4] (16 B)" in explanation.tree()
    total, cube, exp, _ = explanation.nodes
    assert (total.edges, cube.edges) == ([cube.number], [exp.number])


def test_what_a_hook_packs_is_not_counted_as_saved():
    with rushlight.autograd.graph.saved_tensors_hooks(lambda tensor: None, lambda nothing: nothing):
        explanation = explain(rushlight.sin, rushlight.ones(3, requires_grad=True))
    assert "packed by a hook" in explanation.tree() and not explanation.saved


@pytest.mark.core
def test_a_saved_sparse_or_wrapper_tensor_has_the_bytes_of_its_parts():
    class Pair(Tensor):
        __slots__ = ("first",)

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            raise NotImplementedError

    class Keep(rushlight.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            pair = Tensor._make_wrapper_subclass(Pair, (1000,))
            pair.first, pair.others = rushlight.ones(100), {"second": [rushlight.ones(50)], "itself": pair}
            ctx.save_for_backward(x, rushlight.ones(20).diag().to_sparse(), pair)
            return x.clone()

    explanation = explain(lambda x: (Keep.apply(x), rushlight.ones(1000)), rushlight.ones(3, requires_grad=True))
    wrapped, sparse = 4 * 150, 20 * (4 + 2 * 8)
    assert [total.saved.nbytes for total in explanation.saved] == [wrapped, sparse, 12]
    assert "float32[1000] (600 B in its parts)" in explanation.summary()
    assert explanation.digest.ledger.run.peak.by_role[ROLES.index("saved for backward")] == wrapped + sparse


def test_a_report_is_written_when_the_programs_name_is_not_unicode(tmp_path):
    explain(exec, compile("rushlight.ones(1)", "caf\udce9.py", "exec"), globals()).save(tmp_path / "report.html")
    assert "caf\\udce9.py:1" in (tmp_path / "report.html").read_text()


@pytest.mark.core
def test_an_error_leaves_the_explanation_whole():
    with pytest.raises(RuntimeError, match="view"), explain() as explanation:
        rushlight.ones(2, 3).t().view(6)
    assert [event.failed for event in explanation.events] == [False, False, True]
    assert "raised an error" in str(explanation) and not journal.is_open()


def train(model, optimizer, x, steps=2):
    for _ in range(steps):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()


def test_memory_at_the_peak_is_accounted_for():
    with explain() as explanation:
        model = nn.Sequential(nn.Linear(16, 1000, bias=False), nn.Tanh(), nn.Linear(1000, 1, bias=False))
        train(model, rushlight.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), rushlight.ones(50, 16))
    step, weights, hidden = explanation.digest.ledger.step, 4 * 17_000, 4 * 50_000
    by_role = dict(zip(ROLES, step.peak.by_role, strict=True))
    assert (by_role["parameters"], by_role["optimizer"]) == (weights, weights)
    assert by_role["saved for backward"] == hidden + 4 * 50 * 16
    assert sum(holder.nbytes for holder in step.holders) == step.peak.total == max(step.levels).total
    holder = next(holder for holder in step.holders if holder.saver == "TanhBackward0")
    assert (holder.nbytes, holder.maker, holder.site.text) == (hidden, "tanh", "model(x).sum().backward()")
    largest = explanation.saved[0]
    assert (largest.saved.tensor.shape, largest.place.module, largest.count) == ((50, 1000), "Sequential.1", 2)
    assert {node.leaf.name for node in explanation.nodes if node.leaf} == {"Sequential.0.weight", "Sequential.2.weight"}


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 50), st.booleans()), max_size=30))
def test_the_peak_and_its_holders_match_a_tally(changes):
    slots, tally = [None] * 5, [0]
    with explain() as explanation:
        for slot, size, resize in changes:
            if resize and slots[slot] is not None:
                slots[slot].resize_(size)
            else:
                slots[slot] = None
                slots[slot] = rushlight.UntypedStorage(size)
            tally.append(sum(storage.nbytes() for storage in slots if storage is not None))
    run = explanation.digest.ledger.run
    assert run.peak.total == max(tally) == sum(holder.nbytes for holder in run.holders)
    assert run.levels[-1].total == tally[-1]


@pytest.mark.core
@pytest.mark.threaded
def test_a_storage_that_another_thread_frees_is_seen_to_go_but_its_calls_are_not():
    with explain() as explanation:
        held = [rushlight.empty(1000)]
        thread = threading.Thread(target=lambda: held.pop().neg())
        thread.start()
        thread.join()
    assert names(explanation, "call") == ["empty"] and explanation.digest.ledger.run.levels[-1].total == 0


@pytest.mark.core
def test_observing_changes_no_answer_and_keeps_nothing_alive():
    def run():
        rushlight.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.Linear(8, 1))
        train(model, rushlight.optim.Adam(model.parameters()), x := rushlight.randn(3, 4)[1:])
        return model[0].weight.tolist(), [weakref.ref(thing) for thing in (model, x, x.untyped_storage())]

    explanation = explain(run)
    gc.collect()
    assert explanation.result[0] == run()[0] and not any(reference() for reference in explanation.result[1])


def test_a_long_run_is_summarised_in_bounded_memory():
    def memory_for(steps):
        x = rushlight.ones(2, requires_grad=True)
        gc.collect()
        before = sys.getallocatedblocks()
        with explain(limit=200) as explanation:
            for _ in range(steps):
                (x * x).sum().backward()
            x.cos()
            assert explanation._digest.calls > 3 * steps  # the journal is emptied along the way
        gc.collect()
        return explanation, sys.getallocatedblocks() - before

    (_, short), (explanation, long) = memory_for(300), memory_for(1200)
    assert long < short + 10_000  # keeping every event would take over 200,000 objects more
    assert len(list(explanation.walk())) <= 200 and names(explanation, "call")[-1] == "cos"
    assert {total.name: total.calls for total in explanation.operators}["sum"] == 1200
    assert "to stay within 200" in explanation.tree() and len(explanation.digest.ledger.run.levels) <= 2003


@needs_reuse
def test_the_journal_does_not_grow_while_no_calls_are_made():
    x = rushlight.ones(2, requires_grad=True)
    worker = threading.Thread(target=lambda: [x.sin().shape for _ in range(5000)])
    with explain():
        worker.start()
        worker.join()
        from_the_worker = len(_core.take_journal())
    assert from_the_worker < 100


@pytest.mark.parametrize(
    "make",
    [
        lambda storage, size: rushlight.frombuffer(bytearray(4), dtype=rushlight.uint8),
        lambda storage, size: rushlight.UntypedStorage(size),
        lambda storage, size: rushlight.from_dlpack(numpy.ones(size)),
        lambda storage, size: storage.resize_(size),
    ],
)
def test_the_journal_is_emptied_while_only_storages_are_made(make, monkeypatch):
    monkeypatch.setattr("rushlight.observing.recording._BATCH", 10)
    storage = rushlight.UntypedStorage(1)
    with explain():
        for size in range(300):
            make(storage, size)
        assert len(_core.take_journal()) < 100


@pytest.mark.core
def test_recordings_nest_and_may_overlap():
    x = rushlight.ones(1)
    with explain() as outer:
        x.sin()
        with profile() as profiler, explain() as inner:
            x.cos()
        label = record_function("open").__enter__()
        late = explain().__enter__()
        x.tan()
        label.__exit__()
    x.exp()
    late.__exit__()
    assert (names(outer, "call"), names(inner, "call")) == (["sin", "cos", "tan"], ["cos"])
    assert names(late, "call") == ["tan", "exp"] and [event.name for event in profiler.events()] == ["aten::cos"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_records_nothing():
    with explain():
        if not (child := os.fork()):
            os._exit(journal.is_open())
        assert journal.is_open()
    assert os.waitpid(child, 0)[1] == 0


def test_python_adds_its_own_events():
    with explain() as explanation, journal.span("both", "kernel", operators=["add", "mul"], source="a + b * c"):
        journal.note("because", tensors=[rushlight.ones(2)], forced_by="item()")
    for expected in ("operators: add, mul", "| a + b * c", "note: because; float32[2]; forced by: item()"):
        assert expected in explanation.tree()
    assert "fused: add, mul" in [total.name for total in explanation.operators]


def test_numpys_work_is_a_kernel():
    explanation = explain(lambda x: (rushlight.linalg.eigvalsh(x), rushlight.fft.rfft(x)), rushlight.eye(3))
    assert {"LAPACK in NumPy", "rfft in NumPy"} <= set(names(explanation, "kernel"))


def test_a_kernel_on_a_device_has_its_cell_its_source_and_the_devices_time():
    x = rushlight.ones(3, device=example("queue_device").device)
    kernel = next(
        event for event in explain(rushlight.exp, x).to_dict()["events"][0]["children"] if event["kind"] == "kernel"
    )
    assert kernel["facts"] == {"device": "queue:0", "layout": "strided", "dtype": "float32"}
    assert "def pointwise" in line_at(kernel["source"]) and kernel["on_device"]["start"] >= kernel["start"]


def test_the_terminal_gets_no_control_characters_and_may_be_ascii():
    with explain() as explanation, record_function("\x1b[2Jclear\n\ud800é"):
        rushlight.ones(1)
    file = io.TextIOWrapper(io.BytesIO(), "ascii")
    explanation.show(file)
    file.seek(0)
    assert "`- \\x1b[2Jclear\\n\\ud800?" in file.read()


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 7)), max_size=3), st.integers(0, 9))
def test_a_window_marks_the_cells_that_a_tensor_touches(dimensions, offset):
    shape, strides = [size for size, _ in dimensions], [stride for _, stride in dimensions]
    base = rushlight.arange(60)
    view = base.as_strided(shape, strides, offset)
    touched = set(view.flatten().tolist())
    rows = [line.split()[0] for line in str(windows(view=view, head=base[:20])).splitlines()[1:]]
    marked = [{cell for cell, mark in enumerate(row) if mark == "#"} for row in rows]
    assert marked == [touched, set(range(20)), touched & set(range(20))]


def test_windows_of_other_dtypes_and_of_any_size():
    x = rushlight.zeros(2, dtype=rushlight.int32)
    assert str(windows(x[1], x.view(rushlight.int16)[1:3])).split()[-8] == "..#."
    huge = rushlight.empty(1 << 20, 1 << 20, device="meta")
    assert len(windows(huge, huge[:, 3], huge[-1], rushlight.empty(0)).svg) < 50_000
    with pytest.raises(TypeError, match="strided tensors"):
        windows([1, 2])


def test_the_source_of_every_compiled_cell_is_found():
    for name, kernel in _core.kernel_table.items():
        for dtype in (
            kernel.cpu_dtypes if name.replace(".", "_").isidentifier() and name in vars(kernel_table.kernels) else ()
        ):
            site = sources.compiled_site(name, dtype.name)
            assert site and name in site.text, (name, dtype)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sigmoid", ["sigmoid(input: Tensor)", "Tensor.sigmoid_", "SigmoidBackward0, which may save result", "loops/"]),
        ("torch.max", ["max.dim(", "find_extreme"]),
        ("F.linear", ["autocast    lower", "bias: grad\n", "cpu/matmul.cpp"]),
        ("conv2d", ["none of its own", "convolve "]),
        ("mm", ["sparse_csr"]),
        ("cumsum", ["autocast    none", "on a GPU    autocast: float32"]),
    ],
)
def test_the_operator_table(name, expected):
    text = operator_table.describe(name)
    assert [part for part in expected if part not in text] == []


def test_the_grid_follows_the_kernel_table():
    example("queue_device")
    rows = [line.split() for line in operator_table.describe("bitwise_and").splitlines()]
    cells = {
        row[at - 1]: "".join(row[at + 1 : at + 13]) for row in rows for at in (1, 2) if row[at : at + 1] == ["strided"]
    }
    assert (cells["cpu"], cells["queue"], cells["meta"]) == ("CCCCCC......", "PPPPPP......", "m" * 12)
    with pytest.raises(LookupError, match="did you mean sigmoid"):
        operator_table.describe("sigmod")


def test_operators_of_every_kind_have_an_entry():
    for declaration in itertools.islice(operator_table._declarations(), 0, None, 25):
        assert operator_table._entry(declaration).startswith(f"{declaration.name}(")
