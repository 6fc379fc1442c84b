"""The softmax, norm and loss kernels against NumPy, at sizes that cross their vectors, batches and blocks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
from rushlight.nn import functional as F
from tests.support import forced_threads

pytestmark = pytest.mark.core

SHAPES = [(1, 1), (35, 3), (17, 16), (19, 17), (3, 129), (300, 270), (2, 9000), (3, 5, 37), (2, 3, 600)]
DTYPES = ["float32", "float64"]


def noise(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def run(function, direction, *arrays):
    """The result of `function`, and the gradients of its arguments along `direction`."""
    inputs = [rushlight.from_numpy(array).requires_grad_() for array in arrays]
    result = function(*inputs)
    grads = rushlight.autograd.grad(result, inputs, rushlight.from_numpy(direction))
    return [tensor.detach().numpy() for tensor in (result, *grads)]


def check(function, direction, arrays, expected):
    """Compare with the float64 `expected`, and see that threads change nothing."""
    found = run(function, direction, *arrays)
    tolerance = 2e-5 if direction.dtype == np.float32 else 1e-11
    for ours, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=tolerance, atol=tolerance * max(1, abs(exact).max()))
    with forced_threads():
        for ours, threaded in zip(found, run(function, direction, *arrays), strict=True):
            np.testing.assert_array_equal(ours, threaded)


def exact_log_softmax(x, dim):
    shifted = x.astype("float64") - x.max(dim, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))


def exact_norm(x, weight, bias, direction, dims, centred=True):
    """The result and the three gradients, for parameters that are shaped to broadcast."""
    x, direction = x.astype("float64"), direction.astype("float64")
    if centred:
        x = x - x.mean(dims, keepdims=True)
    scale = ((x * x).mean(dims, keepdims=True) + 0.01) ** -0.5
    normal, weighted = x * scale, direction * weight
    level = weighted.mean(dims, keepdims=True) if centred else 0
    input_grad = (weighted - level - normal * (weighted * normal).mean(dims, keepdims=True)) * scale
    shared = tuple(dim for dim, size in enumerate(weight.shape) if size == 1)
    return normal * weight + bias, input_grad, (direction * normal).sum(shared).ravel(), direction.sum(shared).ravel()


def check_softmax(shape, dim, dtype):
    x, direction = 4 * noise(shape, dtype), noise(shape, dtype, 1)
    logs = exact_log_softmax(x, dim)
    y = np.exp(logs)
    check(lambda t: t.softmax(dim), direction, [x], [y, y * (direction - (direction * y).sum(dim, keepdims=True))])
    total = direction.sum(dim, keepdims=True, dtype="float64")
    check(lambda t: t.log_softmax(dim), direction, [x], [logs, direction - y * total])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_softmax_along_every_dimension(shape, dtype):
    for dim in range(len(shape)):
        check_softmax(shape, dim, dtype)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 40)] * 3), st.integers(0, 2))
def test_softmax_of_any_shape(shape, dim):
    check_softmax(shape, dim, "float32")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [shape for shape in SHAPES if len(shape) == 2])
def test_cross_entropy_with_weights_and_ignored_rows(shape, dtype):
    rows, classes = shape
    x, weight = 4 * noise(shape, dtype), abs(noise(classes, dtype, 1)) + 0.1
    target = np.random.default_rng(2).integers(0, classes, rows)
    counts = np.arange(rows) % 3 != 1
    shares = weight[target].astype("float64") * counts
    shares /= shares.sum()
    logs = exact_log_softmax(x, 1)
    grad = np.exp(logs)
    grad[np.arange(rows), target] -= 1
    expected = [-(logs[np.arange(rows), target] * shares).sum(), grad * shares[:, None]]
    labels = rushlight.from_numpy(np.where(counts, target, -100))
    check(lambda t: F.cross_entropy(t, labels, rushlight.from_numpy(weight)), np.ones((), dtype), [x], expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_layer_and_rms_norm(shape, dtype):
    x, direction = noise(shape, dtype), noise(shape, dtype, 1)
    weight, bias = noise((2, shape[-1]), dtype, 2)
    spread = weight.reshape(*[1] * (len(shape) - 1), -1)
    expected = exact_norm(x, spread, bias, direction, -1)
    check(lambda t, w, b: F.layer_norm(t, shape[-1:], w, b, 0.01), direction, [x, weight, bias], expected)
    expected = exact_norm(x, spread, 0, direction, -1, centred=False)[:3]
    check(lambda t, w: F.rms_norm(t, shape[-1:], w, 0.01), direction, [x, weight], expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(300, 270, 1, 1), (5, 3, 1, 37), (3, 18, 50, 40), (700, 2, 3, 3), (2100, 6)])
@pytest.mark.parametrize("memory_format", ["contiguous_format", "channels_last"])
def test_batch_and_group_norm(shape, dtype, memory_format):
    batch, channels = shape[:2]
    x, direction = noise(shape, dtype), noise(shape, dtype, 1)
    weight, bias = noise((2, channels), dtype, 2)

    def laid_out(tensor):
        return tensor.contiguous(memory_format=getattr(rushlight, memory_format)) if tensor.ndim == 4 else tensor

    spread = (1, channels, *[1] * (x.ndim - 2))
    expected = exact_norm(x, weight.reshape(spread), bias.reshape(spread), direction, (0, *range(2, x.ndim)))
    arrays = [x, weight, bias]
    check(lambda t, w, b: F.batch_norm(laid_out(t), None, None, w, b, True, eps=0.01), direction, arrays, expected)

    groups = 3 if channels % 3 == 0 else 1
    split, parameters = (batch, groups, channels // groups, -1), (1, groups, -1, 1)
    y, input_grad, *rest = exact_norm(
        x.reshape(split), weight.reshape(parameters), bias.reshape(parameters), direction.reshape(split), (2, 3)
    )
    expected = [y.reshape(shape), input_grad.reshape(shape), *rest]
    check(lambda t, w, b: F.group_norm(laid_out(t), groups, w, b, 0.01), direction, arrays, expected)


def test_cross_entropy_of_pixels_ignores_scores_that_are_not_finite():
    x, target = 4 * noise((3, 5, 300)), np.random.default_rng(1).integers(0, 5, (3, 300))
    logs, direction = exact_log_softmax(x, 1), noise((3, 300), seed=2)
    hits, counts = target[:, None] == np.arange(5)[:, None], target != 2
    expected = [-(logs * hits).sum(1) * counts, (np.exp(logs) - hits) * (direction * counts)[:, None]]
    x = np.where(counts[:, None], x, np.float32("nan"))
    labels = rushlight.from_numpy(target)
    check(lambda t: F.cross_entropy(t, labels, ignore_index=2, reduction="none"), direction, [x], expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [1, 16, 37])
def test_weighted_bags(width, dtype):
    table, factors, direction = noise((9, width), dtype), noise(600, dtype, 1), noise((4, width), dtype, 2)
    indices, offsets = np.random.default_rng(3).integers(0, 9, 600), np.array([0, 5, 5, 590])
    member = np.searchsorted(offsets, np.arange(600), "right") - 1 == np.arange(4)[:, None]
    chosen = (indices[:, None] == np.arange(9)) & (indices[:, None] != 7)
    mixing = member * factors.astype("float64") @ chosen
    expected = [mixing @ table, mixing.T @ direction, ((member.T @ direction) * (chosen @ table)).sum(1)]

    def bags(weight, per_sample_weights):
        input, starts = rushlight.from_numpy(indices), rushlight.from_numpy(offsets)
        return F.embedding_bag(input, weight, starts, mode="sum", per_sample_weights=per_sample_weights, padding_idx=7)

    check(bags, direction, [table, factors], expected)


def test_norms_keep_their_digits_far_from_zero():
    x = noise((300, 300)) + np.float32(5000)
    pixels = rushlight.from_numpy(x).view(3, 10, 10, 300).permute(0, 3, 1, 2)
    for dim, result in [
        (1, F.layer_norm(rushlight.from_numpy(x), (300,))),
        (0, F.batch_norm(rushlight.from_numpy(x), None, None, training=True)),
        (0, F.batch_norm(pixels, None, None, training=True).permute(0, 2, 3, 1).reshape(x.shape)),
    ]:
        exact = x.astype("float64")
        exact = (exact - exact.mean(dim, keepdims=True)) / np.sqrt(exact.var(dim, keepdims=True) + 1e-5)
        np.testing.assert_allclose(result.numpy(), exact, atol=5e-4)


def test_a_constant_normalises_to_zero():
    assert not F.layer_norm(rushlight.full((2, 777), 1234.567), (777,)).numpy().any()


@pytest.mark.parametrize("shape", [(1 << 20,), (1 << 20, 2)])
def test_a_long_softmax_adds_up_to_one(shape):
    x = np.full(shape, -0.3, "float32")
    x[0] = 0
    np.testing.assert_allclose(rushlight.from_numpy(x).softmax(0).numpy().sum(0, dtype="float64"), 1, rtol=1e-5)


def test_evaluation_keeps_the_statistics_that_it_used():
    x = rushlight.ones(2, 1, requires_grad=True)
    mean, variance = rushlight.zeros(1), rushlight.full((1,), 4.0)
    y = F.batch_norm(x, mean, variance, eps=0.0)
    F.batch_norm(rushlight.tensor([[1.0], [9.0]]), mean, variance, training=True, momentum=1.0)
    y.sum().backward()
    assert (mean.item(), variance.item()) == (5, 32)
    assert x.grad.tolist() == [[0.5], [0.5]]


def test_constants_may_require_gradients_only_while_none_is_recorded():
    x, constant, target = rushlight.zeros(1, 2), rushlight.ones(2, requires_grad=True), rushlight.tensor([0])
    for call in (lambda: F.batch_norm(x, constant, constant, eps=0.0), lambda: F.nll_loss(x + 1, target, constant)):
        with pytest.raises(RuntimeError, match="gradient"):
            call()
        with rushlight.no_grad():
            assert (call() == -1).all()


def test_embedding_bag_divides_gradients_by_frequency():
    weight = rushlight.ones(3, 1, requires_grad=True)
    bags = rushlight.tensor([[0, 0, 1], [2, 2, 2]])
    F.embedding_bag(bags, weight, mode="sum", scale_grad_by_freq=True).sum().backward()
    assert weight.grad.tolist() == [[1], [1], [1]]
