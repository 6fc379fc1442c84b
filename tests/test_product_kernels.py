"""The kernels of matrix products, attention and convolution against NumPy, at the edges of their tiles and blocks."""

import functools
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
import rushlight.nn.functional as F
from rushlight import _core
from tests.support import forced_threads, from_numpy, to_numpy

pytestmark = pytest.mark.core

LAYOUTS = ("rows", "columns", "spaced", "unaligned")


def small_integers(seed, *shape):
    """Values whose sums of products are exact in any order, so that results must be equal."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float64)


def laid_out(array, dtype, layout="rows"):
    tensor = from_numpy(rushlight, array, dtype)
    if layout == "columns" and array.ndim > 1:
        return tensor.mT.contiguous().mT
    if layout == "channels_last" and array.ndim > 2:
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
    if layout == "spaced":
        return tensor.new_zeros(*tensor.shape[:-1], 2 * tensor.shape[-1] + 1)[..., 1::2].copy_(tensor)
    if layout == "unaligned" and array.size:
        memory = bytearray(array.size * tensor.element_size() + 1)
        return rushlight.frombuffer(memory, dtype=tensor.dtype, offset=1).view(array.shape).copy_(tensor)
    return tensor


def assert_equal(tensor, expected):
    np.testing.assert_array_equal(to_numpy(tensor), to_numpy(from_numpy(rushlight, expected).to(tensor.dtype)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16", "complex64", "complex128", "int32"])
@pytest.mark.parametrize(
    ("rows", "columns", "depth"),
    [
        (1, 1, 4500),
        (1, 67, 35),
        (70, 1, 35),
        (7, 21, 200),
        (3, 150, 90),
        (13, 17, 5),
        (101, 83, 530),
        (19, 1100, 17),
        (4, 3, 6),
        (5, 9, 8300),
        (3, 2, 16390),
        (4, 1, 16385),
        (103, 70, 1062),
    ],
)
def test_every_method_takes_every_layout(dtype, rows, columns, depth):
    a, b, bias = small_integers(0, rows, depth), small_integers(1, depth, columns), small_integers(2, rows, columns)
    if dtype.startswith("complex"):
        a, b = a + 1j * a[::-1], b - 1j * b[::-1]
    expected = a @ b + bias
    for left, right in itertools.product(LAYOUTS, repeat=2):
        operands = laid_out(bias, dtype, left), laid_out(a, dtype, left), laid_out(b, dtype, right)
        assert_equal(rushlight.addmm(*operands), expected)
    with forced_threads():
        assert_equal(rushlight.addmm(*operands), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize(("rows", "columns", "depth"), [(31, 29, 800), (23, 300, 90), (2, 77, 9), (101, 530, 1024)])
def test_few_rows_and_copies_that_serve_many_blocks(dtype, rows, columns, depth):
    a, b, bias = small_integers(0, rows, depth), small_integers(1, depth, columns), small_integers(2, columns)
    expected = a @ b + bias
    for left, right in itertools.product(LAYOUTS[:2], repeat=2):
        assert_equal(laid_out(bias, dtype).addmm(laid_out(a, dtype, left), laid_out(b, dtype, right)), expected)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    sizes=st.tuples(st.integers(0, 3), *[st.integers(0, 70)] * 3),
    layouts=st.tuples(*[st.sampled_from(LAYOUTS)] * 2),
    dtype=st.sampled_from(["float32", "float64", "bfloat16"]),
)
def test_batched_products_of_any_size(sizes, layouts, dtype):
    batch, rows, columns, depth = sizes
    a, b = small_integers(0, batch, 1, rows, depth), small_integers(1, 2, depth, columns)
    with forced_threads():
        assert_equal(laid_out(a, dtype, layouts[0]) @ laid_out(b, dtype, layouts[1]), a @ b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rows", "columns", "depth"), [(2, 2, 2), (3, 1, 3), (1, 3, 4), (1, 1, 70), (7, 19, 5)])
def test_batches_of_tiny_products_with_a_bias(dtype, rows, columns, depth):
    a, b = small_integers(0, 90, rows, depth), small_integers(1, 90, depth, columns)
    for shape in [(90, rows, columns), (columns,), (rows, 1)]:
        bias = small_integers(2, *shape)
        for left, right in itertools.product(LAYOUTS, repeat=2):
            with forced_threads():
                result = laid_out(bias, dtype, left).baddbmm(laid_out(a, dtype, left), laid_out(b, dtype, right))
            assert_equal(result, a @ b + bias)


def test_a_long_dot_product_keeps_its_small_terms():
    ones = rushlight.ones(1).expand(20_000_000)
    assert (ones @ ones).item() == 20_000_000


def results_and_gradients(function, *arrays, dtype="float32", layout="rows"):
    inputs = [laid_out(array, dtype, layout).requires_grad_() for array in arrays]
    result = function(*inputs)
    direction = laid_out(small_integers(9, *result.shape), dtype, layout)
    return [to_numpy(each) for each in (result, *rushlight.autograd.grad(result, inputs, direction))]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (rushlight.matmul, [(50, 700), (700, 300)]),
        (F.linear, [(5, 700), (300, 700)]),
        (F.linear, [(20001, 9), (7, 9)]),
        (F.scaled_dot_product_attention, [(2, 2, 150, 20)] * 3),
        (F.scaled_dot_product_attention, [(1, 1, 520, 8)] * 3),
        (F.conv2d, [(3, 70, 23, 40), (20, 70, 3, 3)]),
        (lambda x, w: F.conv2d(x, w, groups=20), [(3, 20, 9, 9), (20, 1, 3, 3)]),
        (F.conv_transpose1d, [(3, 5, 3000), (5, 30, 7)]),
    ],
)
def test_rounding_does_not_depend_on_the_threads(function, shapes):
    arrays = [np.random.default_rng(seed).normal(size=shape) for seed, shape in enumerate(shapes)]
    expected = results_and_gradients(function, *arrays)
    for count in (1, 5):
        with forced_threads(count):
            np.testing.assert_equal(results_and_gradients(function, *arrays), expected)


def plain_attention(query, key, value, bias):
    """The result and the gradients along the direction of `results_and_gradients`."""
    sharing, scale = query.shape[1] // key.shape[1], query.shape[-1] ** -0.5
    keys, values = key.repeat(sharing, 1), value.repeat(sharing, 1)
    scores = query @ keys.swapaxes(2, 3) * scale + bias
    weights = np.exp(scores - np.nan_to_num(scores.max(-1, keepdims=True)))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1)
    out = weights @ values
    grad = small_integers(9, *out.shape)
    slopes = weights * (grad @ values.swapaxes(2, 3) - (grad * out).sum(-1, keepdims=True)) * scale
    shared = (slopes.swapaxes(2, 3) @ query, weights.swapaxes(2, 3) @ grad)
    return out, slopes @ keys, *(each.reshape(*key.shape[:2], sharing, *each.shape[2:]).sum(2) for each in shared)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("masking", ["none", "causal", "bool", "both", "lowest"])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 300), (3, 17), (17, 129), (64, 64), (200, 70), (261, 270)])
def test_attention_across_tiles(dtype, masking, queries, keys):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=shape) for shape in [(2, 4, queries, 19), (2, 2, keys, 19), (2, 2, keys, 70)]]
    allowed = random.random((2, 1, queries, keys)) < 0.5
    allowed[0, :, 0] = False
    allowed[1, :, :, :130] = False
    causal, bias, mask = masking in ("causal", "both"), np.zeros(allowed.shape), None
    if masking in ("bool", "both"):
        bias, mask = np.where(allowed, 0, -np.inf), laid_out(allowed, "bool")
    if masking == "lowest":
        bias = np.where(allowed, 0, float(np.finfo(dtype).min))
        mask = laid_out(bias, dtype)
    if causal:
        bias = bias + np.triu(np.full((queries, keys), -np.inf), 1)
    with forced_threads():
        actual = results_and_gradients(
            lambda *inputs: F.scaled_dot_product_attention(*inputs, mask, is_causal=causal, enable_gqa=True),
            *arrays,
            dtype=dtype,
        )
    tolerance = 500 * np.finfo(dtype).eps
    for ours, expected in zip(actual, plain_attention(*arrays, bias), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("batch", [1, 2])
def test_attention_with_one_shared_head(batch):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=(batch, heads, 70, 9)) for heads in (6, 1, 1)]
    with forced_threads():
        actual = results_and_gradients(
            lambda *inputs: F.scaled_dot_product_attention(*inputs, enable_gqa=True), *arrays
        )
    for ours, expected in zip(actual, plain_attention(*arrays, 0), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("heads", "shared"), [(1, 1), (2, 2), (2, 1)])
def test_attention_shares_out_the_queries_of_few_heads(heads, shared, causal):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=(1, *shape, 9)) for shape in [(heads, 530), (shared, 140), (shared, 140)]]
    bias = np.triu(np.full((530, 140), -np.inf), 1) if causal else 0
    with forced_threads():
        actual = results_and_gradients(
            lambda *inputs: F.scaled_dot_product_attention(*inputs, is_causal=causal, enable_gqa=True), *arrays
        )
    for ours, expected in zip(actual, plain_attention(*arrays, bias), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)


def plain_convolution(images, weight, bias, stride, padding, dilation, groups):
    """The result and the gradients along the direction of `results_and_gradients`, a tap at a time."""
    padded = np.pad(images, [(0, 0), (0, 0), *((each, each) for each in padding)])
    kernel, batch = weight.shape[2:], len(images)
    size = (np.array(padded.shape[2:]) - np.multiply(dilation, np.array(kernel) - 1) - 1) // stride + 1
    grad = small_integers(9, batch, len(weight), *size)
    maps, grad_padded, grad_weight = np.zeros(grad.shape), np.zeros(padded.shape), np.zeros(weight.shape)
    grouped_grad = grad.reshape(batch, groups, -1, size.prod())
    for tap in np.ndindex(kernel):
        starts = np.multiply(tap, dilation)
        window = (..., *map(slice, starts, starts + (size - 1) * stride + 1, stride))
        patches = padded[window].reshape(batch, groups, -1, size.prod())
        factors = weight[(..., *tap)].reshape(groups, -1, weight.shape[1])
        maps += (factors @ patches).reshape(maps.shape)
        grad_padded[window] += (factors.swapaxes(1, 2) @ grouped_grad).reshape(padded[window].shape)
        grad_weight[(..., *tap)] = (grouped_grad @ patches.swapaxes(2, 3)).sum(0).reshape(weight.shape[:2])
    inside = (..., *map(slice, padding, np.add(padding, images.shape[2:])))
    return maps + bias.reshape(-1, *[1] * len(size)), grad_padded[inside], grad_weight, grouped_grad.sum((0, 3)).ravel()


def check_convolution(image_shape, weight_shape, stride, padding, dilation, dtype, layout="rows"):
    arrays = small_integers(0, *image_shape), small_integers(1, *weight_shape), small_integers(2, weight_shape[0])
    walk = stride, padding, dilation, image_shape[1] // weight_shape[1]
    convolve = getattr(F, f"conv{len(stride)}d")
    actual = results_and_gradients(lambda *inputs: convolve(*inputs, *walk), *arrays, dtype=dtype, layout=layout)
    for ours, expected in zip(actual, plain_convolution(*arrays, *walk), strict=True):
        np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize(("dtype", "layout"), [("float32", "rows"), ("float64", "rows"), ("float32", "channels_last")])
@pytest.mark.parametrize(
    ("image_shape", "weight_shape", "stride", "padding", "dilation"),
    [
        ((2, 70, 29, 31), (37, 70, 3, 3), (1, 1), (1, 1), (1, 1)),
        ((23, 40, 6, 5), (50, 40, 3, 3), (1, 1), (0, 2), (1, 1)),
        ((40, 70, 3, 3), (14, 70, 3, 3), (2, 2), (1, 1), (1, 1)),
        ((2, 3, 75, 70), (13, 3, 7, 7), (2, 2), (3, 3), (1, 1)),
        ((3, 10, 41, 37), (10, 1, 3, 3), (1, 1), (1, 1), (1, 1)),
        ((3, 10, 41, 37), (20, 1, 5, 5), (2, 2), (2, 2), (1, 1)),
        ((3, 85, 12, 9), (85, 1, 3, 5), (2, 1), (4, 1), (1, 2)),
        ((2, 20, 5, 6, 7), (20, 1, 2, 3, 2), (1, 1, 1), (1, 0, 2), (2, 1, 3)),
        ((3, 26, 40, 43), (38, 13, 5, 2), (1, 1), (1, 2), (1, 3)),
        ((2, 700, 9, 9), (20, 700, 1, 1), (1, 1), (0, 0), (1, 1)),
        ((2, 260, 3, 5), (256, 260, 1, 1), (1, 1), (0, 0), (1, 1)),
        ((1, 3, 64, 80), (15, 3, 16, 16), (16, 16), (0, 0), (1, 1)),
        ((2, 5, 5, 64), (7, 5, 3, 2), (2, 2), (0, 0), (1, 1)),
        ((2, 6, 5, 63), (8, 3, 5, 1), (1, 2), (0, 0), (1, 1)),
        ((2, 37, 5, 7, 19), (29, 37, 3, 3, 3), (1, 1, 1), (1, 1, 1), (1, 1, 1)),
        ((1, 21, 9, 24, 22), (30, 21, 3, 3, 3), (1, 1, 1), (2, 0, 1), (1, 1, 1)),
        ((2, 35, 4, 8, 9), (26, 35, 2, 3, 3), (1, 1, 1), (0, 1, 2), (1, 1, 1)),
        ((2, 30, 3, 10, 9), (26, 30, 1, 3, 3), (1, 1, 1), (1, 1, 0), (1, 1, 1)),
        ((2, 9, 7, 10), (11, 9, 1, 1), (2, 3), (0, 0), (1, 1)),
        ((2, 2, 3000), (3, 2, 700), (1,), (5,), (2,)),
        ((2, 8, 9, 10, 11), (30, 4, 3, 2, 3), (1, 2, 1), (1, 0, 2), (2, 1, 1)),
    ],
)
def test_convolution_across_blocks(image_shape, weight_shape, stride, padding, dilation, dtype, layout):
    check_convolution(image_shape, weight_shape, stride, padding, dilation, dtype, layout)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    counts=st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 5), st.integers(1, 14))
    | st.tuples(st.integers(1, 2), st.integers(5, 19), st.just(1), st.just(1)),
    dims=st.lists(
        st.tuples(st.integers(0, 9), st.integers(1, 3), st.integers(1, 4), st.integers(0, 4), st.integers(1, 3)),
        min_size=1,
        max_size=3,
    ),
    dtype=st.sampled_from(["float32", "float64"]),
    layout=st.sampled_from([*LAYOUTS, "channels_last"]),
)
def test_convolution_of_any_geometry(counts, dims, dtype, layout):
    batch, groups, channels, features = counts
    _, kernel, stride, padding, dilation = zip(*dims, strict=True)
    size = [spare + max(1, step * (taps - 1) + 1 - 2 * zeros) for spare, taps, _, zeros, step in dims]
    with forced_threads():
        image_shape, weight_shape = (batch, groups * channels, *size), (groups * features, channels, *kernel)
        check_convolution(image_shape, weight_shape, stride, padding, dilation, dtype, layout)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_depthwise_halves_that_lie_channels_last(dtype):
    check_convolution((2, 19, 5, 6), (19, 1, 3, 3), (1, 1), (1, 1), (1, 1), dtype, "channels_last")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    ("function", "image_shape", "weight_shape", "options"),
    [
        (F.conv1d, (3, 6, 2501), (9, 2, 7), {"stride": 2, "padding": 5, "dilation": 3, "groups": 3}),
        (F.conv2d, (2, 70, 29, 31), (37, 70, 3, 3), {"padding": 1}),
        (F.conv2d, (41, 70, 3, 3), (53, 70, 3, 3), {"stride": 2, "padding": 1}),
        (F.conv2d, (2, 150, 47, 45), (58, 75, 3, 4), {"stride": (2, 1), "padding": (1, 2), "groups": 2}),
        (F.conv2d, (2, 3, 75, 70), (13, 3, 7, 7), {"stride": 2, "padding": 3}),
        (F.conv3d, (2, 8, 9, 10, 11), (30, 4, 3, 2, 3), {"stride": (1, 2, 1), "padding": (1, 0, 2), "groups": 2}),
        (F.conv_transpose1d, (7, 10, 13), (10, 2, 5), {"stride": 3, "output_padding": 2, "groups": 5}),
        (F.conv_transpose2d, (2, 5, 61, 67), (5, 41, 4, 3), {"stride": 2, "padding": 1}),
        (F.conv_transpose3d, (3, 4, 5, 6, 7), (4, 11, 2, 3, 3), {"stride": 2, "dilation": (2, 1, 1)}),
    ],
)
def test_convolution_of_halves_is_that_of_floats_rounded_once(function, image_shape, weight_shape, options, dtype):
    outward = weight_shape[1] * options.get("groups", 1) if "transpose" in function.__name__ else weight_shape[0]
    random = np.random.default_rng(0)
    arrays = [
        to_numpy(laid_out(random.normal(size=shape), dtype).double()) for shape in (image_shape, weight_shape, outward)
    ]
    convolve = functools.partial(function, **options)
    floats = results_and_gradients(convolve, *arrays)
    expected = [to_numpy(laid_out(each, dtype)) for each in floats]
    for layout in ("rows", "spaced", "unaligned", "channels_last"):
        np.testing.assert_equal(results_and_gradients(convolve, *arrays, dtype=dtype, layout=layout), expected)
    with forced_threads():
        np.testing.assert_equal(results_and_gradients(convolve, *arrays, dtype=dtype), expected)


@pytest.mark.parametrize("dtype", [rushlight.bfloat16, rushlight.float16])
@pytest.mark.parametrize("stride", [1, 2])
def test_convolution_makes_no_wide_copy_of_halves(dtype, stride):
    images = rushlight.ones(16, 32, 48, 48, dtype=dtype, requires_grad=True)
    weight = rushlight.ones(32, 32, 3, 3, dtype=dtype, requires_grad=True)
    grad = rushlight.ones(16, 32, 48 // stride, 48 // stride, dtype=dtype)
    _core.empty_cache()
    before = _core.allocator_statistics()[0]
    rushlight.autograd.grad(F.conv2d(images, weight, None, stride, 1), (images, weight), grad)
    live, _, cached, _ = _core.allocator_statistics()
    results, wide_images = images.nbytes + grad.nbytes, 4 * images.numel()
    assert live + cached - before < results + wide_images


def test_an_infinite_pixel_reaches_only_the_patches_that_hold_it():
    images = rushlight.ones(4, 32, 30, 30)
    images[0, 0, 10, 10] = float("inf")
    maps = to_numpy(F.conv2d(images, rushlight.ones(32, 32, 3, 3)))
    expected = np.full(maps.shape, 288.0)
    expected[0, :, 8:11, 8:11] = np.inf
    np.testing.assert_array_equal(maps, expected)
