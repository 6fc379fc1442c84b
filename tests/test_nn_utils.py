"""`nn.init` and `nn.utils`, against PyTorch's from the same seed."""

import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight
from rushlight import nn
from tests.nn_support import agree, as_in_pytorch, both_refuse, evaluate, state
from tests.support import assert_same, gradients


@pytest.mark.parametrize(
    "call",
    [
        "uniform_(x(3, 4), -2, 5)",
        "normal_(x(5, 7), 1, 3, generator=lib.Generator().manual_seed(4))",
        "constant_(x(3), 2.5)",
        "ones_(x(3))",
        "zeros_(x(3))",
        "eye_(x(3, 4))",
        "dirac_(x(6, 2, 3, 4), 2)",
        "xavier_uniform_(x(3, 4, 2), init.calculate_gain('tanh'))",
        "xavier_normal_(x(3, 4), init.calculate_gain('leaky_relu', 0.2))",
        "kaiming_uniform_(x(3, 4, 2), 0.3)",
        "kaiming_uniform_(x(3, 0))",
        "kaiming_normal_(x(3, 4), mode='fan_out', nonlinearity='relu')",
        "trunc_normal_(x(9, 9))",
        "trunc_normal_(x(9, 9), a=0, b=0.85)",
        "trunc_normal_(x(9, 9), a=0, b=0.83)",
        "trunc_normal_(x(9, 9), 1, 2, 4, 7)",
        "orthogonal_(x(3, 2, 3), 2)",
        "orthogonal_(x(6, 4))",
        "sparse_(x(6, 4), 0.4)",
    ],
)
def test_initialiser(call):
    agree(evaluate, f"init.{call}, x(1)")


def test_the_meta_device_draws_nothing():
    before = rushlight.get_rng_state()
    weight = nn.Linear(3, 3, device="meta").weight
    nn.init.sparse_(nn.init.orthogonal_(nn.init.trunc_normal_(weight)), 0.5)
    layer = nn.utils.skip_init(nn.Conv1d, 2, 3, 4)
    assert layer.weight.device.type == "cpu"
    assert rushlight.get_rng_state().equal(before)


def test_layers_look_their_initialisers_up_at_each_use(monkeypatch):
    monkeypatch.setattr(nn.init, "kaiming_uniform_", lambda tensor, a: nn.init.constant_(tensor, 7))
    assert nn.Linear(1, 1).weight.item() == nn.Conv1d(1, 1, 1).weight.item() == 7


@pytest.mark.parametrize(
    "call", ["norm_(p, 0.1)", "norm_(p, 99)", "norm_(p, 0.1, 'inf')", "norm_([], 1)", "value_(p, 0.2)"]
)
def test_clipping(call):
    def program(lib):
        layer = lib.nn.Linear(3, 2)
        layer(lib.rand(3)).square().sum().backward()
        return evaluate(lib, f"utils.clip_grad_{call}", p=layer.parameters()), layer.weight.grad, layer.bias.grad

    agree(program)


@as_in_pytorch
def test_parameter_vectors(lib):
    layer = lib.nn.Linear(3, 2)
    vector = lib.nn.utils.parameters_to_vector(layer.parameters())
    lib.nn.utils.vector_to_parameters(vector * 2, layer.parameters())
    return vector, state(layer)


@given(st.lists(st.integers(1, 5), min_size=1, max_size=20), st.booleans(), st.sampled_from(["left", "right"]))
def test_packing_and_padding(lengths, batch_first, side):
    def program(lib):
        rnn = lib.nn.utils.rnn
        items = [lib.rand(length, 2, requires_grad=True) for length in lengths]
        padded = rnn.pad_sequence(items, batch_first, -1, side)
        packed = rnn.pack_padded_sequence(padded, lengths, batch_first, enforce_sorted=False)
        again, counts = rnn.pad_packed_sequence(packed, batch_first, 7, total_length=6)
        ordered = rnn.pack_sequence(sorted(items, key=len, reverse=True))
        results = padded, packed.batch_sizes, again, counts, ordered.double(), rnn.unpack_sequence(packed)
        return results, gradients(lib, results, items), padded.is_contiguous(), again.is_contiguous()

    agree(program)


NORMS = [f"{home}.{name}" for home in ("utils", "utils.parametrizations") for name in ("weight_norm", "spectral_norm")]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("arguments", ["Conv1d(2, 3, 2)", "ConvTranspose1d(2, 3, 2), dim=None", "Linear(4, 3), dim=1"])
def test_normalised_weights(norm, arguments):
    def program(lib):
        layer = evaluate(lib, f"{norm}({arguments})")
        x = lib.rand(2, 4)
        results = [layer(x), layer(x), layer.eval()(x)]
        seen = [results, gradients(lib, results, list(layer.parameters())), state(layer), repr(layer)]
        layer.load_state_dict(layer.state_dict())
        if "parametrizations" in norm:
            lib.nn.utils.parametrize.remove_parametrizations(layer, "weight")
        else:
            evaluate(lib, norm.replace(".", ".remove_"))(layer)
        return seen, layer.weight, layer(x), repr(layer)

    agree(program, factor=5)


def test_weight_norm_reads_the_older_keys():
    old, new = nn.utils.weight_norm(nn.Linear(2, 3)), nn.utils.parametrizations.weight_norm(nn.Linear(2, 3))
    new.load_state_dict(old.state_dict())
    assert_same(new.weight, old.weight)


def scaling(lib, factor):
    class Scaling(lib.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * factor

        def right_inverse(self, x):
            return x / factor

    return Scaling()


@as_in_pytorch
def test_parametrize(lib):
    tools, layer, double = lib.nn.utils.parametrize, lib.nn.Linear(2, 2), scaling(lib, 2)
    original = layer.weight
    tools.register_parametrization(layer, "weight", double)
    tools.register_parametrization(layer, "weight", scaling(lib, 3))
    tools.register_parametrization(layer, "bias", lib.nn.Tanh())
    layer.weight = lib.rand(2, 2)
    seen = [repr(layer), state(layer), layer(lib.ones(2)), copy.deepcopy(layer).weight]
    calls = double.calls
    with tools.cached():
        seen += [layer.weight + layer.weight, double.calls - calls]
    other = tools.transfer_parametrizations_and_params(layer, lib.nn.Linear(2, 2), "bias")
    seen += [other.bias, tools.type_before_parametrizations(layer).__name__, tools.is_parametrized(other, "weight")]
    tools.remove_parametrizations(layer, "weight", leave_parametrized=False)
    tools.remove_parametrizations(layer, "bias")
    return seen, layer.weight is original, state(layer), repr(layer)


def test_a_parametrized_copy_outlives_changes_to_the_original():
    layer = nn.utils.parametrize.register_parametrization(nn.Linear(2, 2), "weight", nn.Tanh())
    twin = copy.deepcopy(layer)
    nn.utils.parametrize.remove_parametrizations(layer, "weight")
    assert_same(twin.weight, layer.weight)
    with pytest.raises(RuntimeError, match="state_dict"):
        pickle.dumps(twin)


@pytest.mark.parametrize(
    "source",
    [
        "init.calculate_gain('gelu')",
        "init.kaiming_normal_(x(2, 2), mode='fan')",
        "init.xavier_normal_(x(2))",
        "init.eye_(x(2))",
        "init.dirac_(x(3, 1, 1), 2)",
        "utils.get_total_norm(x(2) / 0, error_if_nonfinite=True)",
        "utils.vector_to_parameters(x(2), Linear(2, 2).parameters())",
        "utils.rnn.pack_padded_sequence(x(3, 2), [1, 2])",
        "utils.rnn.pack_padded_sequence(x(3, 2), [2, 0])",
        "utils.rnn.pack_padded_sequence(x(3, 2), [2])",
        "utils.rnn.pad_packed_sequence(utils.rnn.pack_sequence([x(3)]), total_length=2)",
        "utils.rnn.pad_sequence([])",
        "utils.rnn.pad_sequence([x(2, 2), x(2, 3)])",
        "utils.weight_norm(utils.weight_norm(Linear(2, 2)))",
        "utils.remove_spectral_norm(Linear(2, 2))",
        "utils.spectral_norm(Linear(2, 2), n_power_iterations=0)",
        "utils.parametrize.register_parametrization(Linear(2, 2), 'other', Tanh())",
        "utils.parametrize.register_parametrization(Linear(2, 2), 'weight', Flatten(0))",
        "setattr(utils.parametrize.register_parametrization(Linear(2, 2), 'bias', Tanh()), 'bias', x(2))",
    ],
)
def test_refusals(source):
    both_refuse(source)


def test_packing_refuses_a_length_beyond_the_data():
    with pytest.raises(RuntimeError, match="from 1 to 3"):
        nn.utils.rnn.pack_padded_sequence(rushlight.ones(3, 2), [4, 2])
