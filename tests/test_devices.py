"""Devices that Python adds, by way of the asynchronous one in `examples/extending/`."""

import copy
import gc
import io
import pickle
import threading

import pytest

import rushlight
from rushlight import extending, nn
from rushlight.extending.plain_kernels import PLAIN_KERNELS
from tests.extending_support import example
from tests.harness import about, assert_outcomes, for_records, outcome, significant_strides
from tests.sampling import INEXACT
from tests.support import assert_same, tensors_in

pytestmark = [pytest.mark.core, pytest.mark.filterwarnings("ignore::UserWarning")]

queue_device = example("queue_device")
QUEUE, QUEUE_1 = rushlight.device("queue:0"), rushlight.device("queue:1")


def variant(name, **members):
    """A new device whose back end differs from the example's."""
    backend = type("Variant", (queue_device.QueueBackend,), members)()
    return extending.register_device(name, backend), backend


def test_example_trains_to_the_losses_of_the_cpu(capsys):
    queue_device.main()
    assert "tensor([0., 1., 2.], device='queue:0')" in capsys.readouterr().out


@for_records()
def test_every_operator_matches_the_cpu(record):
    for call in record.calls:
        dtype = record.usual_dtype(call)
        backward = bool(record.derivatives) and dtype in INEXACT
        with about(call, dtype):
            expected = outcome(rushlight, record, call, dtype, backward=backward)
            actual = outcome(rushlight, record, call, dtype, "queue", backward=backward)
            assert_outcomes(record, dtype, actual, expected)
            for ours, real in zip(tensors_in(actual[0]), tensors_in(expected[0]), strict=True):
                assert significant_strides(ours) == significant_strides(real)


def test_the_host_does_not_wait_until_it_reads():
    gate = threading.Event()
    layer = nn.Linear(4, 2).to("queue")
    queue_device.backend.launch(gate.wait)
    try:
        loss = layer(rushlight.ones(3, 4, device="queue")).square().sum()
        loss.backward()
        assert queue_device.backend.work.unfinished_tasks > 5
    finally:
        gate.set()
    assert_same(layer.bias.grad, (6 * (layer.weight.sum(1) + layer.bias)).detach())


def test_moving_between_devices():
    x = rushlight.arange(6.0).view(2, 3).t().requires_grad_()
    moved = x.to("queue")
    assert (moved.device, moved.stride()) == (QUEUE, (1, 3))
    assert moved.to("queue") is moved
    other = moved.to(QUEUE_1, rushlight.float64)
    assert (other.device, other.tolist()) == (QUEUE_1, x.tolist())
    (other * other).sum().cpu().backward()
    assert_same(x.grad, 2 * x.detach())
    assert moved[2, 1].item() == 5
    assert moved.to("meta").is_meta
    with rushlight.device("queue:1"):
        assert rushlight.tensor([1, 2]).device is QUEUE_1
    with pytest.raises(RuntimeError, match="index below 2"):
        x.to("queue:2")
    with pytest.raises(TypeError, match="call cpu"):
        moved.detach().numpy()
    with pytest.raises(BufferError):
        memoryview(moved.untyped_storage())


@pytest.mark.parametrize("other", ["cpu", "queue:1"])
@pytest.mark.parametrize(
    "function",
    [
        rushlight.add,
        rushlight.matmul,
        rushlight.Tensor.mul_,
        lambda a, b: rushlight.cat([a, b]),
        lambda a, b: rushlight.exp(a, out=b),
        lambda a, b: a.gather(0, b.long()),
        lambda a, b: nn.functional.layer_norm(a, (2,), b[0]),
        lambda a, b: nn.functional.conv1d(a, b[None]),
        lambda a, b: rushlight.searchsorted(a, b),
    ],
)
def test_two_devices_in_one_call(function, other):
    a, b = rushlight.ones(2, 2, device="queue"), rushlight.ones(2, 2, device=other)
    for pair in ((a, b), (b, a)):
        with pytest.raises(RuntimeError, match="same device"):
            function(*pair)


def test_a_number_on_the_cpu_may_join():
    assert (rushlight.tensor(2.0) * rushlight.ones(2, device="queue")).tolist() == [2, 2]


def test_numbers_are_checked_as_on_the_cpu():
    x = rushlight.ones(2, dtype=rushlight.int8, device="queue")
    for call in (lambda: x.add(x, alpha=0.5), lambda: x.fill_(1000), lambda: x.softmax(0)):
        with pytest.raises(RuntimeError):
            call()


def test_an_error_on_the_stream_surfaces_at_the_next_wait():
    chosen = rushlight.ones(2, device="queue")[rushlight.tensor([2])]
    with pytest.raises(IndexError, match="out of range"):
        chosen.cpu()


def test_saving_and_copying():
    x = rushlight.arange(6, device=QUEUE_1)[1::2]
    file = io.BytesIO()
    rushlight.save(x, file)
    for twin in (rushlight.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert (twin.device, twin.tolist()) == (QUEUE_1, [1, 3, 5])
    assert rushlight.load(io.BytesIO(file.getvalue()), map_location="cpu").is_cpu


def test_generators():
    drawn = rushlight.rand(3, device="queue", generator=rushlight.Generator("queue").manual_seed(1))
    assert_same(drawn, rushlight.rand(3, generator=rushlight.Generator().manual_seed(1)), tolerance=0)
    assert rushlight.Generator("queue").device is QUEUE


@pytest.mark.parametrize("dtype", [rushlight.uint16, rushlight.float8_e4m3fn])
def test_storage_only_dtypes(dtype):
    x = rushlight.arange(6.0, device="queue").view(2, 3).to(dtype).t().contiguous()
    assert x.float().tolist() == [[0, 3], [1, 4], [2, 5]]
    assert rushlight.ones(2, dtype=dtype, device="queue").tolist() == [1, 1]


def test_every_block_is_released():
    live = {}

    def allocate(self, nbytes, index):
        address = queue_device.QueueBackend.allocate(self, nbytes, index)
        live[address] = nbytes
        return address

    def release(self, address, nbytes, index):
        assert live.pop(address) == nbytes

    device, _ = variant("counted", allocate=allocate, release=release)
    x = rushlight.ones(4, device=device)
    x.resize_(100)
    assert list(live.values()) == [400]
    x.requires_grad_().softmax(0).sum().backward()
    del x
    gc.collect()
    assert not live


def test_a_missing_kernel_is_an_error_unless_the_device_asks_for_the_cpu():
    lacking = dict.fromkeys(extending.REQUIRED_KERNELS)
    strict, _ = variant("strict", **lacking)
    with pytest.raises(NotImplementedError, match="'strict' lacks the required kernel `matmul`"):
        rushlight.ones(2, 2, device=strict).mm(rushlight.ones(2, 2, device=strict))
    lenient, _ = variant("lenient", cpu_fallback=True, **lacking)
    extending.check_device(lenient, [rushlight.float32])


def test_a_back_end_may_supply_any_kernel():
    calls = []

    def softmax(self, *args):
        calls.append("softmax")
        PLAIN_KERNELS["softmax"](*args)

    def fill(self, tensor, number):
        calls.append("fill")
        self.launch(rushlight.Tensor.fill_, tensor, number)

    device, _ = variant("fused", softmax=softmax, fill=fill)
    assert rushlight.ones(2, device=device).softmax(0).tolist() == [0.5, 0.5]
    assert calls == ["fill", "softmax"]


def test_the_checks_find_faults():
    def matmul(self, out, left, right, addend):
        queue_device.QueueBackend.matmul(self, out, left, right, None)

    device, _ = variant("faulty", matmul=matmul)
    with pytest.raises(AssertionError, match=r"1 checks of faulty:0 failed:\nmatmul, with an addend"):
        extending.check_device(device, [rushlight.int64])


def test_registration_is_checked():
    for name in ("cpu", "queue", "two words"):
        with pytest.raises(ValueError, match="no back end yet"):
            extending.register_device(name, queue_device.backend)
    with pytest.raises(TypeError, match="instance of Backend"):
        extending.register_device("spare", queue_device.QueueBackend)
    with pytest.raises(RuntimeError, match="positive 63-bit address, got None"):
        rushlight.ones(2, device=variant("forgetful", allocate=lambda *args: None)[0])
    with pytest.raises(RuntimeError, match="no back end is loaded"):
        rushlight.ones(2, device="xla")
