"""Autocast's blocks, threads and weight cache, and whole layers that train under it."""

import contextlib
import threading

import pytest
import torch

import rushlight
from rushlight import amp, autocast, bfloat16, float16, float32
from rushlight.utils._python_dispatch import TorchDispatchMode
from rushlight.utils.checkpoint import checkpoint
from tests.support import assert_same, dtype_name, from_torch, tensors_in, to_numpy

ONES = rushlight.ones(2, 2)


def product_dtype():
    return (ONES @ ONES).dtype


class Conversions(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += func is rushlight.ops.aten._to_copy.default
        return func(*args, **kwargs)


def test_blocks_nest_and_unwind():
    with autocast("cpu"):
        with autocast("cpu", float16):
            assert product_dtype() is rushlight.get_autocast_dtype("cpu") is float16
            with pytest.raises(ZeroDivisionError), autocast("cpu", enabled=False):
                assert product_dtype() is float32 and not rushlight.is_autocast_enabled("cpu")
                raise ZeroDivisionError
            assert product_dtype() is float16
        assert product_dtype() is bfloat16
    assert product_dtype() is float32
    assert autocast("cpu", float16)(product_dtype)() is rushlight.cpu.amp.autocast(dtype=float16)(product_dtype)()


@pytest.mark.parametrize("arguments", [("cuda",), ("cpu", float32)])
def test_what_cannot_be_had_warns_and_is_off(arguments, no_gpu):
    with pytest.warns(UserWarning, match="autocast is off"), autocast(*arguments):
        assert product_dtype() is float32 and not rushlight.is_autocast_enabled(arguments[0])


def test_a_policy_for_a_gpu_costs_the_cpu_no_layer(monkeypatch):
    asked = []
    monkeypatch.setattr(amp.autocast_mode, "_policy_for", lambda declared, args: asked.append(declared.name) or "keep")
    with autocast("cpu"):
        ONES.exp().softmax(1).mm(ONES).sum()
    assert asked == ["mm"]


def test_each_thread_has_its_own_setting():
    seen = []
    thread = threading.Thread(target=lambda: seen.extend([product_dtype(), autocast("cpu", float16)(product_dtype)()]))
    with autocast("cpu"):
        thread.start()
        thread.join()
        assert [*seen, product_dtype()] == [float32, float16, bfloat16]


def test_calls_that_are_left_alone():
    with autocast("cpu"):
        assert ONES.clone().addmm_(ONES, ONES).dtype is float32
        assert rushlight.mm(ONES, ONES, out=rushlight.empty(0)).dtype is float32
        assert (ONES.double() @ ONES.double()).dtype is rushlight.float64
        assert (ONES.long() @ ONES.long()).dtype is rushlight.int64
        assert (ONES.to("meta") @ ONES.to("meta")).dtype is float32


@pytest.mark.parametrize(("cache_enabled", "conversions"), [(True, 2), (False, 6)])
def test_a_weight_is_converted_once_in_each_outermost_block(cache_enabled, conversions):
    weight, input = ONES.clone().requires_grad_(), ONES.bfloat16()
    with Conversions() as seen:
        for _ in range(2):
            with autocast("cpu", cache_enabled=cache_enabled):
                with autocast("cpu"):
                    total = input @ weight
                total = total + input @ weight + input @ weight
    assert seen.count == conversions
    total.sum().backward()
    assert weight.grad.dtype is float32 and weight.grad.tolist() == [[6, 6], [6, 6]]


def test_the_cache_is_never_stale():
    weight = ONES.clone().requires_grad_()
    with autocast("cpu"):
        with rushlight.no_grad():
            assert (ONES @ weight)[0, 0] == 2
            weight.mul_(3)
            assert (ONES @ weight)[0, 0] == 6
        assert (ONES @ weight).requires_grad
        weight.data = ONES * 5
        assert (ONES @ weight)[0, 0] == 10


@pytest.mark.parametrize("cast_inputs", [None, "float32"])
@pytest.mark.parametrize("enabled", [True, False])
def test_custom_functions(cast_inputs, enabled):
    def observe(library):
        seen = []

        class Square(library.autograd.Function):
            @staticmethod
            @library.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs and library.float32)
            def forward(ctx, input):
                seen.append((dtype_name(input), library.is_autocast_enabled("cpu")))
                return input @ input

            @staticmethod
            @library.amp.custom_bwd(device_type="cpu")
            def backward(ctx, grad):
                seen.append((dtype_name(grad.float() @ grad.float()), library.is_autocast_enabled("cpu")))
                return grad

        input = library.ones(2, 2, dtype=library.float16, requires_grad=True)
        with library.autocast("cpu", library.float16, enabled):
            result = Square.apply(input)
        result.sum().backward()
        return seen, dtype_name(result), dtype_name(input.grad)

    assert observe(rushlight) == observe(torch)


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_a_checkpoint_recomputes_under_the_same_autocast(use_reentrant):
    model = rushlight.nn.Sequential(rushlight.nn.Linear(4, 4), rushlight.nn.Tanh(), rushlight.nn.Linear(4, 2))
    input, found = rushlight.randn(3, 4, requires_grad=True), []
    for run in (model, lambda input: checkpoint(model, input, use_reentrant=use_reentrant)):
        model.zero_grad()
        with autocast("cpu", float16):
            result = run(input)
        result.sum().backward()
        found.append([result, *(parameter.grad for parameter in model.parameters())])
    assert_same(*found, tolerance=0)


LAYERS = {
    "convolutions": lambda nn: nn.Sequential(
        nn.Conv1d(6, 6, 3, padding=1, padding_mode="reflect"), nn.BatchNorm1d(6), nn.ConvTranspose1d(6, 6, 2, groups=6)
    ),
    "norms": lambda nn: nn.Sequential(nn.GroupNorm(2, 6), nn.InstanceNorm1d(6, affine=True), nn.LayerNorm(8)),
    "rms_norm": lambda nn: nn.RMSNorm(8),
    "prelu": lambda nn: nn.PReLU(6),
    "encoder": lambda nn: nn.TransformerEncoderLayer(8, 2, 16, dropout=0, activation="gelu"),
    "attention": lambda nn: nn.MultiheadAttention(8, 2, add_bias_kv=True),
    "rnn": lambda nn: nn.RNN(8, 4, 2),
    "gru": lambda nn: nn.GRU(8, 4, 2),
    "lstm": lambda nn: nn.LSTM(8, 4, 2, bidirectional=True),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("backward_inside", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_layers_with_float32_weights_train(name, backward_inside):
    torch.manual_seed(0)
    theirs, ours = (
        library.nn.Sequential(library.nn.Linear(8, 8), LAYERS[name](library.nn)) for library in (torch, rushlight)
    )
    ours.load_state_dict({key: from_torch(value) for key, value in theirs.state_dict().items()})
    data, outcomes = torch.randn(4, 6, 8), []
    for library, model, input in ((rushlight, ours, from_torch(data)), (torch, theirs, data)):
        with library.autocast("cpu"):
            hidden = model[0](input)
            if name == "attention":
                results = model[1](hidden, input, input, attn_mask=library.ones(4, 4).triu(1) * -9)
            else:
                results = model[1](hidden)
            loss = sum((result.float() - 1).abs().pow(3).mean() for result in tensors_in(results))
        with library.autocast("cpu") if backward_inside else contextlib.nullcontext():
            loss.backward()
        outcomes.append([results, [parameter.grad for parameter in model.parameters()]])
    assert_same(*outcomes, tolerance=3e-2, factor=2)  # several roundings to bfloat16 in a row


def long_sums(ones):
    """Products whose every result is the sum of 4096 terms, on each path that products and convolutions take."""
    functional = rushlight.nn.functional
    yield from (ones(rows, 4096) @ ones(4096, columns) for rows in (1, 3, 40) for columns in (1, 40))
    yield from (functional.linear(ones(rows, 4096), ones(40, 4096)) for rows in (1, 40))
    yield from (ones(4096) @ ones(4096), ones(2, 9, 4096) @ ones(2, 4096, 9))
    yield functional.conv2d(ones(1, 256, 6, 6), ones(20, 256, 4, 4))
    yield functional.conv2d(ones(1, 4096, 2, 2), ones(20, 4096, 1, 1))
    yield functional.conv2d(ones(1, 2, 65, 65), ones(2, 1, 64, 64), groups=2)
    yield functional.conv_transpose2d(ones(1, 1024, 2, 2), ones(1024, 3, 2, 2))[..., 1, 1]
    for groups in (1, 2):
        weight = ones(2, 2 // groups, 2, 2).requires_grad_()
        yield from rushlight.autograd.grad(functional.conv2d(ones(16, 2, 17, 17), weight, groups=groups).sum(), weight)


@pytest.mark.parametrize("dtype", [float16, bfloat16])
def test_halves_accumulate_in_float32(dtype):
    # A total held in float16 would stop growing at 2048, and one in bfloat16 at 256.
    for result in long_sums(lambda *shape: rushlight.ones(shape, dtype=dtype)):
        assert result.dtype is dtype and (to_numpy(result) == 4096).all()


def test_availability():
    assert amp.is_autocast_available("cpu") and not amp.is_autocast_available("meta")


def test_one_object_serves_nested_blocks():
    block = autocast("cpu")
    with block, block:
        assert product_dtype() is bfloat16
    assert product_dtype() is float32


def test_cast_inputs_reaches_into_dicts():
    class Scale(rushlight.autograd.Function):
        @staticmethod
        @amp.custom_fwd(device_type="cpu", cast_inputs=float32)
        def forward(ctx, parts):
            return parts["value"] * 2

    with autocast("cpu"):
        assert Scale.apply({"value": ONES.bfloat16()}).dtype is float32
