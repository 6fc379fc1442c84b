"""The CUDA device apart from its arithmetic: the stream, memory, errors, generators, and the rest of the library."""

import copy
import ctypes
import gc
import io
import math
import os
import pickle
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import rushlight
from rushlight import cuda, nn
from rushlight.cuda import availability, cublas, programs
from rushlight.utils.checkpoint import checkpoint, get_device_states, set_device_states
from rushlight.utils.data import DataLoader
from tests.cuda_support import has_real_driver
from tests.stand_in import prototypes
from tests.support import assert_same

pytestmark = pytest.mark.usefixtures("gpu")
ROOT = Path(__file__).parent.parent


def python(*arguments):
    finished = subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0 and "Exception ignored" not in finished.stderr, finished.stderr
    return finished.stdout


def waits(stand_in):
    return stand_in.driver.calls["cuStreamSynchronize"], stand_in.driver.done


@pytest.fixture
def two_gpus():
    if cuda.device_count() < 2:
        pytest.skip("there is only one GPU")


# What is missing


def test_nothing_is_loaded_until_a_gpu_is_used():
    loaded = "print([m for m in sys.modules if re.match('cuda|nvidia|rushlight.cuda.(backend|context)', m)])"
    asks = "" if has_real_driver() else "assert not rushlight.cuda.is_available()"
    program = f"import re, sys, rushlight\nassert 'rushlight.cuda' not in sys.modules\nrushlight.cuda\n{asks}\n{loaded}"
    assert python("-c", program) == "[]\n"


@pytest.fixture
def afresh(monkeypatch):
    monkeypatch.delitem(rushlight.tensors.devices.backends, "cuda", raising=False)
    availability.survey.cache_clear()
    yield monkeypatch
    availability.survey.cache_clear()


def assert_unavailable(words):
    assert not cuda.is_available() and cuda.device_count() == cuda.memory_allocated() == 0
    for use in (lambda: rushlight.ones(1).cuda(), cuda.current_device, lambda: rushlight.ones(1).pin_memory()):
        with pytest.raises(RuntimeError, match=words):
            use()


@pytest.mark.parametrize(
    ("lacking", "words"),
    [
        (["has_driver"], r"no NVIDIA driver was found \(libcuda.so.1\)$"),
        (["has_bindings"], r"CUDA: the `cuda` extra is not installed"),
        (["has_driver", "has_bindings"], "no NVIDIA driver.*and the `cuda` extra"),
    ],
)
def test_using_the_device_says_what_is_missing(afresh, lacking, words):
    for name in lacking:
        afresh.setattr(availability, name, lambda: False)
    assert_unavailable(words)


@pytest.mark.parametrize(
    ("fact", "value", "words"), [("is_present", False, "NO_DEVICE"), ("version", 12040, "for CUDA 12.4, but 13.0")]
)
def test_a_driver_that_cannot_serve(stand_in, afresh, fact, value, words):
    afresh.setattr(stand_in.driver, fact, value)
    assert_unavailable(words)


def test_a_library_of_the_extra_is_missing(afresh):
    afresh.setattr(availability, "library", lambda name: ctypes.CDLL("libno_such_library.so"))
    assert_unavailable("libnvrtc cannot be loaded, so the `cuda` extra")


# The calls themselves


def test_cublas_is_declared_as_nvidia_declares_it():
    for name, parameters in cublas.PROTOTYPES.items():
        assert list(parameters) == prototypes.parameters("cublas", name.removesuffix("_v2"))
    ours = {name: value for name, value in vars(cublas).items() if name.startswith(("CUBLAS_", "CUDA_"))}
    assert len(ours) > 10 and ours.items() <= prototypes.cublas_constants().items()


FRESH_KERNEL = '#include "types.cuh"\nRL_KERNEL(nothing, int64_t) {}'


def use_every_function():
    cuda.empty_cache()
    x = rushlight.ones(3, 3).pin_memory().to("cuda", non_blocking=True)
    programs._module.__wrapped__(cuda.devices.gpu_of(), FRESH_KERNEL)
    programs._function.__wrapped__(cuda.devices.gpu_of(), FRESH_KERNEL, "nothing")
    start, end = (cuda.current_stream().record_event(cuda.Event(True)) for _ in range(2))
    end.wait(), end.synchronize(), start.elapsed_time(end), cuda.current_stream().query()
    cuda.mem_get_info(), cuda.get_device_properties(), (x @ x).tolist()
    del x
    cuda.empty_cache()


def test_every_status_is_checked(stand_in, monkeypatch):
    use_every_function()
    before = stand_in.driver.calls.copy()
    use_every_function()
    names = set(stand_in.driver.calls - before) - {
        "cuEventDestroy"
    }  # whose failure is only printed, being a finaliser's
    assert len(names) > 20
    for name in sorted(names):
        monkeypatch.setattr(stand_in.driver, "failures", {name: 1})
        with pytest.raises(RuntimeError, match=f"{name} returned"):
            use_every_function()


def test_arguments_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="takes 8 bytes of arguments, but is given 16"):
        programs.Launch(0, FRESH_KERNEL, "nothing", (1, 1), (32, 1), "qq")


FAULTY = """#include "teams.cuh"
RL_KERNEL(reads, char*) { item_at<float>(args) = 0; }
RL_KERNEL(diverges, char*) { if (threadIdx.x % 2) __syncthreads(); }
RL_KERNEL(shuffles, char*) { if (threadIdx.x) shuffled(1, 1); }
"""


def test_the_stand_in_finds_faults(stand_in):
    x, host = rushlight.empty(128, device="cuda"), rushlight.ones(1)
    for name, address, words in [
        ("reads", host.data_ptr(), "ILLEGAL_ADDRESS"),
        ("reads", x.data_ptr() + 512, "ILLEGAL_ADDRESS"),
        ("reads", x.data_ptr() + 2, "MISALIGNED"),
        ("diverges", 0, "LAUNCH_FAILED"),
        ("shuffles", 0, "LAUNCH_FAILED"),
    ]:
        programs.Launch(0, FAULTY, name, (1, 1), (32, 1), "P")(address)
        with pytest.raises(RuntimeError, match=words):
            cuda.synchronize()
        stand_in.driver.sticky = 0
    with pytest.raises(RuntimeError, match="cuLaunchKernel returned CUDA_ERROR_INVALID_VALUE"):
        programs.Launch(0, FAULTY, "reads", (1, 65536), (32, 1), "P")(0)
    reader, writer = os.pipe()
    with pytest.raises(OSError, match="Bad address"):  # the host cannot read device memory
        os.write(writer, (ctypes.c_char * 4).from_address(x.data_ptr()))
    os.close(reader), os.close(writer)


# The stream


def test_a_training_step_waits_for_nothing(stand_in):
    model = nn.Sequential(nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 16), nn.Linear(8, 9)).cuda()
    optimizer = rushlight.optim.AdamW(model.parameters())
    cuda.synchronize()
    before = waits(stand_in)
    tokens = rushlight.arange(6).cuda()
    loss = nn.functional.cross_entropy(model(tokens), tokens)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    assert waits(stand_in) == before and not cuda.current_stream().query()
    assert 0 < loss.item() < 9 and cuda.current_stream().query()


def test_a_repeated_call_is_one_launch(stand_in):
    x = rushlight.ones(5, device="cuda")
    x * 2
    before = stand_in.driver.calls.copy()
    x * 3
    assert stand_in.driver.calls - before == {"cuLaunchKernel": 1, "cuCtxSetCurrent": 1}  # the second for two GPUs


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: x[x + 2], IndexError, "index 3 is out of range for a dimension of size 3"),
        (lambda x: x.index_add(0, x - 9, x), IndexError, "index -8 is out of range"),
        (lambda x: nn.functional.cross_entropy(x.float().diag(), x * 5), IndexError, "target 5 is not one of the 3"),
        (lambda x: x // (x - 1), RuntimeError, "ZeroDivisionError"),
    ],
)
def test_an_error_in_a_kernel_is_raised_once_at_the_next_wait(call, kind, words):
    x = rushlight.ones(3, dtype=rushlight.int64, device="cuda")
    call(x)
    with pytest.raises(kind, match=words):
        cuda.synchronize()
    assert x.tolist() == [1, 1, 1]


def test_events():
    start, end, untimed = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True), cuda.Event(blocking=True)
    assert start.query() and start.device is None
    with pytest.raises(ValueError, match="recorded"):
        start.elapsed_time(end)
    start.record()
    with cuda.stream(side := cuda.Stream()):
        x = rushlight.ones(999, device="cuda").exp()
    cuda.current_stream().wait_stream(side)
    x.record_stream(side)
    end.record(), untimed.record(), untimed.wait(), untimed.synchronize()
    assert end.query() and start.elapsed_time(end) > 0 and end.device is x.device
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(untimed)


def test_threads_launch_at_once():
    results = {}

    def work(number):
        x = rushlight.zeros(9, device="cuda")
        for _ in range(30):
            x = x + number
        results[number] = x.sum().item()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: 270 * number for number in range(4)}


@pytest.mark.parametrize("use", [lambda x: x + x, lambda x: rushlight.empty(2, pin_memory=True)])
def test_a_forked_child_is_told_to_spawn(use):
    x = rushlight.ones(2, device="cuda")
    cuda.empty_cache()
    rushlight.empty(2, pin_memory=True)  # which leaves a spare block
    if not (child := os.fork()):
        try:
            use(x)
        except RuntimeError as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


ASKS_AND_FORKS = """import os, sys, torch
assert torch.cuda.is_available()
if not os.fork():
    sys.modules.pop("rushlight.cuda.context", None)  # which the stand-in has loaded early
    from rushlight.cuda.context import gpu_at
    try:
        gpu_at(0).name()
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


def test_asking_for_a_gpu_is_enough_to_spoil_a_fork(gpu, tmp_path):
    (tmp_path / "program.py").write_text(ASKS_AND_FORKS)
    assert "use 'spawn'" in python("-m", "tests.stand_in" if gpu else "rushlight", tmp_path / "program.py")


def test_the_current_device(two_gpus):
    x = rushlight.arange(4.0, device=0)
    with cuda.device(1):
        y = x.cuda()
        assert (y.device, cuda.current_device()) == (rushlight.device("cuda:1"), 1)
        assert ((x @ x).item(), (y @ y).item(), (y + y).to(0).tolist()) == (14, 14, [0, 2, 4, 6])
    assert cuda.current_device() == 0
    with pytest.raises(RuntimeError, match="same device"):
        x + y
    with pytest.raises(RuntimeError, match="index below"):
        cuda.set_device(cuda.device_count())
    with pytest.raises(ValueError, match="CUDA device"):
        cuda.set_device("cpu")


def test_facts():
    properties = cuda.get_device_properties(0)
    assert (properties.name, properties.warp_size) == (cuda.get_device_name(), 32)
    assert (properties.major, properties.minor) == cuda.get_device_capability("cuda:0")
    assert 0 < cuda.mem_get_info()[0] <= properties.total_memory
    assert rushlight.accelerator.current_accelerator().type == "cuda" and rushlight.version.cuda.startswith("13.")
    assert cuda.is_initialized() and not rushlight.xpu.is_available() and not rushlight.backends.mps.is_available()


# Memory


def test_statistics_and_the_cache():
    gc.collect()
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    base = cuda.memory_allocated()
    assert cuda.memory_reserved() == base
    x, y = rushlight.empty(100, device="cuda"), rushlight.empty(2**20, device="cuda")
    address = y.data_ptr()
    del y
    assert (cuda.memory_allocated() - base, cuda.max_memory_allocated() - base) == (512, 512 + 2**22)
    assert rushlight.empty(2**20 - 9, device="cuda").data_ptr() == address
    del x
    cuda.empty_cache()
    assert (cuda.memory_reserved(), cuda.max_memory_reserved() - base) == (base, 512 + 2**22)


def test_the_cache_is_emptied_before_memory_runs_out():
    cuda.empty_cache()
    free, before = cuda.mem_get_info()[0], cuda.memory_stats()
    kept = rushlight.empty(free // 2, dtype=rushlight.uint8, device="cuda")[-4:].fill_(3).clone()  # the rest is freed
    large = rushlight.empty(free * 3 // 4, dtype=rushlight.uint8, device="cuda")
    assert cuda.memory_stats()["num_alloc_retries"] == before["num_alloc_retries"] + 1
    with pytest.raises(rushlight.OutOfMemoryError, match=r"CUDA out of memory\. Tried to allocate"):
        large.clone()
    del large
    cuda.empty_cache()
    assert kept.tolist() == [3] * 4 and cuda.memory_stats()["num_ooms"] == before["num_ooms"] + 1


def test_pinned_memory():
    x = rushlight.arange(6.0).view(2, 3).t()
    pinned = x.pin_memory()
    assert pinned.is_pinned() and pinned[1].is_pinned() and not x.is_pinned() and not x.cuda().is_pinned()
    assert pinned.pin_memory() is pinned and pinned.stride() == x.stride() and pinned.tolist() == x.tolist()
    made = (
        rushlight.arange(3, pin_memory=True),
        rushlight.tensor([1], pin_memory=True),
        rushlight.ones(0, pin_memory=True),
    )
    assert all(each.is_pinned() for each in made) and made[0].tolist() == [0, 1, 2]
    with pytest.raises(RuntimeError, match="only a tensor on the CPU"):
        rushlight.ones(1, device="cuda", pin_memory=True)
    (batch,) = DataLoader([{"x": x, "name": "a"}] * 2, batch_size=2, pin_memory=True)
    assert batch["x"].is_pinned() and batch["name"] == ["a", "a"]


def test_non_blocking_copies(gpu):
    before = gpu and waits(gpu)
    # Each source dies, and would be handed out again, before the GPU has read it.
    moved = [rushlight.full((4, 3), n).t().pin_memory().to("cuda", non_blocking=True) for n in range(5)]
    back = rushlight.stack(moved).to("cpu", non_blocking=True)
    assert back.is_pinned() and before == (gpu and waits(gpu))
    cuda.synchronize()
    assert back[:, 0, 0].tolist() == [0, 1, 2, 3, 4]
    leaf = rushlight.ones(2, pin_memory=True, requires_grad=True)
    leaf.to("cuda", rushlight.float64, True).sum().backward()
    assert leaf.grad.tolist() == [1, 1]


@pytest.mark.parametrize("non_blocking", [False, True])
@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64])
def test_an_upload_comes_after_the_download_of_its_source(dtype, non_blocking):
    expected = [dtype.itemsize, non_blocking, 7]  # which no spare block holds
    away = rushlight.tensor(expected).float().cuda().add(0.5).to("cpu", non_blocking=True)
    assert away.to("cuda", dtype, non_blocking).sub(0.5).tolist() == expected


@pytest.mark.parametrize("count", [9, 2**20 + 9])
@pytest.mark.parametrize("pinned", [False, True])
def test_the_source_of_a_blocking_copy_may_change_at_once(count, pinned):
    host = rushlight.ones(count, pin_memory=pinned)
    moved = host.cuda()
    host.zero_()
    assert moved[-1].item() == 1


# Random numbers


def test_philox_gives_its_published_answer():
    """Random123's first known answer: a key and a counter of zero."""
    units = rushlight.rand(4, device="cuda", generator=rushlight.Generator("cuda").manual_seed(0))
    assert units.tolist() == [(word >> 8) / 2**24 for word in (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)]


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64, rushlight.bfloat16])
def test_distributions(dtype):
    stats = pytest.importorskip("scipy.stats")
    rushlight.manual_seed(0)
    blank = rushlight.empty(4001, dtype=dtype, device="cuda")
    assert stats.kstest(blank.uniform_(-1, 3).tolist(), "uniform", (-1, 4)).pvalue > 0.001
    assert stats.kstest(blank.normal_(1, 2).tolist(), "norm", (1, 2)).pvalue > 0.001
    assert abs(blank[1:].view(-1, 4).cpu().double().T.corrcoef() - rushlight.eye(4)).max() < 0.12
    assert stats.chisquare(blank.random_(3, 9).cpu().long().bincount()[3:].tolist()).pvalue > 0.001
    assert stats.binomtest(sum(map(int, blank.bernoulli_(0.2).tolist())), 4001, 0.2).pvalue > 0.001
    order = rushlight.randperm(300, device="cuda").tolist()
    assert order != sorted(order) == list(range(300))


def test_seeds_and_states():
    def draw(generator=None):
        return rushlight.randn(5, device="cuda", generator=generator).tolist()

    rushlight.manual_seed(5)
    on_cpu, first, state, second = rushlight.get_rng_state(), draw(), cuda.get_rng_state(), draw()
    assert first != second and cuda.initial_seed() == 5 and rushlight.equal(on_cpu, rushlight.get_rng_state())
    cuda.set_rng_state(state)
    with rushlight.random.fork_rng():
        assert draw() == second
    with rushlight.random.fork_rng([0]):
        assert draw() == second
    assert draw() == second
    cuda.manual_seed(5)
    own = rushlight.Generator("cuda").manual_seed(5)
    assert draw() == draw(own) == first and own.get_offset() == 4
    assert draw(pickle.loads(pickle.dumps(own))) == draw(own.clone_state()) == second
    assert draw(own.set_offset(0)) == first
    with pytest.raises(RuntimeError, match="generator on cuda:0"):
        draw(rushlight.Generator())
    with pytest.raises(RuntimeError, match="generator"):
        rushlight.rand(2, generator=own)
    with pytest.raises(RuntimeError, match="16 bytes"):
        own.set_state(on_cpu)


def test_the_states_of_the_devices_that_tensors_lie_on():
    devices, states = get_device_states(rushlight.ones(1), {"nested": rushlight.ones(1, device="cuda:0")})
    drawn = rushlight.rand(3, device="cuda:0").tolist()
    set_device_states(devices, states)
    assert devices == [0] and rushlight.rand(3, device="cuda:0").tolist() == drawn


@pytest.mark.parametrize("pinned", [False, True])
def test_saving_on_the_cpu(pinned):
    x = rushlight.full((2, 3), 3.0, device="cuda", requires_grad=True)
    with (hooks := rushlight.autograd.graph.save_on_cpu(pin_memory=pinned)):
        y = x * x
    y.sum().backward()
    assert x.grad.tolist() == [[6] * 3] * 2 and hooks.pack_hook(x)[1].is_pinned() == pinned


def test_a_checkpoint_replays_dropout():
    x = rushlight.ones(64, device="cuda", requires_grad=True)
    y = checkpoint(nn.Dropout(), x, use_reentrant=False)
    y.sum().backward()
    assert_same(x.grad, y.detach())


# The rest of the library


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.bfloat16])
def test_autocast_and_the_scaler(dtype):
    layer = nn.Linear(4, 3).cuda()
    optimizer, scaler = rushlight.optim.SGD(layer.parameters(), 0.5), rushlight.GradScaler("cuda", init_scale=8)
    before, x = layer.bias.tolist(), rushlight.ones(2, 4, device="cuda")
    with rushlight.autocast("cuda", dtype):
        scores = layer(x)
        loss = nn.functional.cross_entropy(scores, rushlight.tensor([0, 0], device="cuda"))
        kept = scores.softmax(1), scores.sum(), scores.exp(), nn.functional.layer_norm(scores, (3,)), scores.cumsum(0)
        assert (x.cpu() @ x.cpu().T).dtype is rushlight.float32
    assert scores.dtype is dtype and {each.dtype for each in (loss, *kept)} == {rushlight.float32}
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    assert layer.bias[0].item() > before[0] and scaler.get_scale() == 8


def test_dlpack(gpu):
    x = rushlight.arange(6.0, device="cuda")[1::2]
    assert x.__dlpack_device__() == (2, 0)
    for twin in (rushlight.from_dlpack(x), rushlight.from_dlpack(rushlight.to_dlpack(x))):
        assert (twin.device, twin.data_ptr(), twin.stride()) == (x.device, x.data_ptr(), (2,))
    x.add_(1)
    before = gpu and gpu.driver.calls["cuStreamWaitEvent"]
    capsule = x.__dlpack__(stream=2)
    assert not gpu or gpu.driver.calls["cuStreamWaitEvent"] == before + 1
    assert rushlight.from_dlpack(x.__dlpack__(dl_device=(1, 0))).numpy().tolist() == [2, 4, 6]
    with pytest.raises(BufferError, match="CUDA stream"):
        x.__dlpack__(stream=0)
    del x, twin
    rushlight.zeros(6, device="cuda")  # which must not get the block that the capsule holds
    assert rushlight.from_dlpack(capsule).tolist() == [2, 4, 6]


def test_saving_and_map_location():
    x, file = rushlight.arange(6, device="cuda")[1::2], io.BytesIO()
    rushlight.save({"x": x, "host": x.cpu()}, file)

    def places(where):
        loaded = rushlight.load(io.BytesIO(file.getvalue()), map_location=where)
        assert loaded["x"].tolist() == loaded["host"].tolist() == [1, 3, 5]
        return [str(each.device) for each in loaded.values()]

    assert places(None) == ["cuda:0", "cpu"]
    assert places("cpu") == places({"cuda:0": "cpu"}) == ["cpu", "cpu"]
    assert places("cuda") == places(lambda storage, _: storage.cuda(0)) == ["cuda:0", "cuda:0"]
    assert repr(copy.deepcopy(x)) == "tensor([1, 3, 5], device='cuda:0')"


def test_the_older_types():
    x = cuda.LongTensor([1, 2])
    assert x.type() == "rushlight.cuda.LongTensor" and isinstance(x, cuda.LongTensor)
    assert not isinstance(x, rushlight.LongTensor) and not isinstance(x.cpu(), cuda.LongTensor)
    assert rushlight.ones(1).type(x.type()).is_cuda and x.type(cuda.FloatTensor).tolist() == [1, 2]


def test_the_profiler_shows_time_on_the_device():
    x, activities = rushlight.ones(64, 64, device="cuda"), rushlight.profiler.ProfilerActivity
    with rushlight.profiler.profile(activities=[activities.CPU, activities.CUDA]) as profile:
        (x @ x).exp()
    averages = profile.key_averages()
    timed = {event.key for event in averages if event.device_time_total > 0}
    assert {"aten::matmul", "aten::exp"} <= timed and "Self CUDA" in averages.table()


def test_tensors_may_outlive_the_modules(gpu, tmp_path):
    lines = "import torch, sys", "sys.kept = torch.empty(1, device='cuda'), torch.ones(1, pin_memory=True)"
    (tmp_path / "program.py").write_text("\n".join([*lines, "sys.event = torch.cuda.current_stream().record_event()"]))
    python("-m", "tests.stand_in" if gpu else "rushlight", tmp_path / "program.py")


def test_the_gpt_example_reaches_the_losses_of_the_cpu(gpu, tmp_path):
    (tmp_path / "text").write_text("The tide came in, and the tide went out.\n" * 9)
    shape = ["--width", 16, "--layers", 2, "--context", 8, "--batch-size", 4, "--learning-rate", 0.1]
    options = [tmp_path / "text", *shape, "--steps", 12, "--report-every", 4, "--sample-length", 9]

    def losses(launcher, device):
        output = python(
            "-m", launcher, "examples/train_gpt.py", *options, "--device", device, "--checkpoint", tmp_path / device
        )
        return [float(number) for number in re.findall(r"loss ([\d.]+)", output)]

    expected, actual = losses("rushlight", "cpu"), losses("tests.stand_in" if gpu else "rushlight", "cuda")
    assert len(expected) == 8 and expected[-1] < expected[1] - 0.3
    assert all(math.isclose(*pair, abs_tol=0.0011) for pair in zip(actual, expected, strict=True))  # they have 3 places
