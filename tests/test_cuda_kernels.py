"""The hand-written CUDA kernels and the frames of the generated ones, at sizes and strides that take each path."""

import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight
from rushlight.nn import functional
from rushlight.tensors.dtypes import BUILT_IN
from tests.support import assert_same

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("ignore::UserWarning")]
FLOATS = [rushlight.float16, rushlight.bfloat16, rushlight.float32, rushlight.float64]


def noise(*shape, dtype=rushlight.float32):
    drawn = rushlight.randn(shape, dtype=rushlight.complex128, generator=rushlight.Generator().manual_seed(sum(shape)))
    return (drawn if dtype.is_complex else drawn.real if dtype.is_floating_point else (drawn.real * 9).long()).to(dtype)


def agree(function, *operands, backward=False, **tolerance):
    """Compares the results, and the gradients, of one function on both devices."""

    def run(device):
        leaves = [each.to(device, copy=True).requires_grad_(backward and each.is_floating_point()) for each in operands]
        result = function(*leaves)
        if not backward:
            return result
        wanted = [leaf for leaf in leaves if leaf.requires_grad]
        return result, rushlight.autograd.grad(result, wanted, noise(*result.shape).to(result))

    assert_same(run("cuda"), run("cpu"), **tolerance)


@st.composite
def views(draw):
    """A shape, and a function that takes a view with gaps, an offset and any order of dimensions of a tensor of it."""
    shape = draw(st.lists(st.integers(1, 7), max_size=4))
    key = tuple(slice(draw(st.integers(0, min(size - 1, 2))), None, draw(st.integers(1, 2))) for size in shape)
    order = draw(st.permutations(range(len(shape))))
    return shape, lambda x: x[key].permute(order)


@given(views(), st.sampled_from(BUILT_IN), st.data())
def test_any_view(view, dtype, data):
    shape, take = view
    dims = data.draw(st.lists(st.sampled_from(range(len(shape))), unique=True)) if shape else []

    def program(x):
        results = take(x).contiguous(), take(x) * take(x), take(x).sum(dims)
        take(x).fill_(1)
        return results, x

    agree(program, noise(*shape, dtype=dtype), factor=4)


def test_every_conversion():
    values = rushlight.tensor([0, 1, 2.5, 100.75, 0.1, 127, 3, 6e-6], dtype=rushlight.float64)
    for source, target in itertools.product(BUILT_IN, repeat=2):
        agree(lambda x, target=target: x.to(target), values.to(source), tolerance=0)
    edges = rushlight.tensor([math.nan, math.inf, -0.0, 65519.9, 65520, 3.4e38, 2**-25, 1 + 2**-8, 1 + 3 * 2**-11])
    agree(lambda x: (x.half(), x.bfloat16()), edges, tolerance=0)
    agree(lambda x: (x.to(rushlight.uint8), x.int(), x.float()), rushlight.tensor([-1, 2**40 + 3, 2**63 - 1]))


def test_a_copy_keeps_the_bits():
    bits = rushlight.tensor([0x7C01, -1, 0x7FC1], dtype=rushlight.int16)
    for dtype in (rushlight.float16, rushlight.bfloat16):
        assert bits.cuda().view(dtype).clone().view(rushlight.int16).tolist() == bits.tolist()


def test_more_dimensions_than_fit_in_the_arguments():
    order = [8, 0, 5, 2, 7, 1, 4, 6, 3]
    x = noise(*[2] * 9)
    agree(lambda x: (x.permute(order).contiguous(), x + x.permute(order), x.permute(order).sum((0, 3))), x)
    agree(lambda x: (x[..., ::2, :, :1, :, ::2, :, :1].amax(), x.permute(order).gather(2, (x > 0).long())), x)


def test_offsets_beyond_32_bits():
    """Few of the bytes are touched."""
    step = 2**31 + 256
    x = rushlight.empty(2 * step + 8, dtype=rushlight.uint8, device="cuda").as_strided((3, 5), (step, 1))
    expected = rushlight.arange(15, dtype=rushlight.uint8).view(3, 5)
    x.copy_(expected).add_(1).index_add_(0, rushlight.tensor([2], device="cuda"), x[:1].clone())
    expected.add_(1)[2] += expected[0]
    assert_same((x, x.sum(0), x[[2, 1]]), (expected, expected.sum(0), expected[[2, 1]]))
    del x
    rushlight.cuda.empty_cache()


def test_more_elements_than_32_bits_count(gpu):
    if gpu:
        pytest.skip("it takes a real GPU to go through so many")
    x = rushlight.zeros(2**32 + 5, dtype=rushlight.uint8, device="cuda").add_(1)
    x[-1] = 7
    assert (x.sum().item(), x.max().item()) == (2**32 + 11, 7)
    del x
    rushlight.cuda.empty_cache()


def test_numbers():
    agree(lambda x: (x * 1e300, x + 2**70, x == 0.1, x.clamp(max=0.5), x * 1j), rushlight.tensor([0.1, 2]))
    agree(lambda x: (x == 0.1, x * 1e5), rushlight.tensor([0.1, 1e-3]).half(), tolerance=0)
    agree(lambda x: (x == 0.1, x == 0.1 + 0.2j), rushlight.tensor([0.1, 0.1 + 0.2j]))
    agree(lambda x: (x + (2**62 + 1), x + True, x.div(2, rounding_mode="floor")), rushlight.tensor([-3, 2**62]))
    with pytest.raises(OverflowError, match="64 bits"):
        rushlight.ones(2, dtype=rushlight.int64, device="cuda") + 2**64


@pytest.mark.parametrize(
    "name",
    [
        "sqrt",
        "exp",
        "expm1",
        "log",
        "log1p",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "asin",
        "acos",
        "atan",
        "asinh",
        "acosh",
        "atanh",
    ],
)
def test_complex_functions_on_their_branch_cuts(name):
    parts = rushlight.tensor([-30, -2, -0.7, -1e-9, -0.0, 0.0, 1e-9, 0.7, 2, 30], dtype=rushlight.float64)
    agree(getattr(rushlight, name), rushlight.complex(parts[:, None], parts))


@pytest.mark.parametrize(
    ("shape", "dims"),
    [((140_001,), 0), ((2, 70_001), 1), ((9_001, 3), 0), ((300, 70), 0), ((70, 300), 1), ((50, 3, 700), (0, 2))],
)
def test_large_reductions(shape, dims):
    x = noise(*shape)
    agree(lambda x: (x.sum(dims), x.mean(dims), x.amax(dims), (x > 4).any(dims), (x > 0).sum(dims)), x)


def test_float32_sums_are_kept_in_float64():
    x = rushlight.tensor([2.0**30, 1, 1, 1, -(2.0**30)], device="cuda")
    assert x.sum().item() == 3


LINES = [((3, 1), 1), ((70, 13), 1), ((5, 300), 1), ((2, 2051), 1), ((2, 301, 3), 1), ((5, 70), 0)]


@pytest.mark.parametrize(("shape", "dim"), LINES)
def test_softmax_and_scans(shape, dim):
    x = noise(*shape)
    for function in (rushlight.softmax, rushlight.log_softmax, rushlight.cumsum):
        agree(lambda x, function=function: function(x, dim), x, backward=True, factor=5)
    agree(lambda x: (x.cumprod(dim), x.cumsum(dim)), 1 + noise(*shape, dtype=rushlight.complex64) / 99)


def test_a_scan_in_segments():
    agree(lambda x: (x.cumsum(1), x.t().cumsum(0), (x.sign() | 1).cumprod(1)), noise(2, 17_001, dtype=rushlight.int64))
    agree(lambda x: x.cumsum(0), noise(17_001, dtype=rushlight.float64), backward=True)


def test_softmax_of_numbers_that_are_not_finite():
    x = rushlight.tensor([[-math.inf, 0, 1], [-math.inf] * 3, [math.nan, 0, 1], [math.inf, 0, 1], [1e30, 0, -1e30]])
    agree(lambda x: (x.softmax(1), x.log_softmax(1)), x)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "width"), [(3, 5), (301, 66), (2, 1100)])
def test_norms(rows, width, dtype):
    x, weight, bias = noise(rows, width, dtype=dtype) + 3, *noise(2, width, dtype=dtype)
    agree(lambda x, *rest: functional.layer_norm(x, (width,), *rest), x, weight, bias, backward=True, factor=10)
    agree(lambda x, weight: functional.rms_norm(x, (width,), weight), x, weight, backward=True, factor=10)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("shape", [(40, 7), (3, 1100), (2, 5, 9)])
def test_class_losses(shape, reduction):
    target = noise(shape[0], *shape[2:], dtype=rushlight.int64) % shape[1]
    ignored = int(target.view(-1)[0])
    for loss in (functional.cross_entropy, functional.nll_loss):

        def program(x, target, weight, loss=loss):
            return loss(x, target, weight.detach(), ignore_index=ignored, reduction=reduction) + 0 * weight.sum()

        agree(program, noise(*shape), target, noise(shape[1]).abs(), backward=True)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("shape", "dim"), [((1301,), 0), ((40, 5), 1), ((300, 2), 0), ((2, 257), 1), ((512,), 0)])
def test_sorting_is_stable(shape, dim, descending):
    x = noise(*shape, dtype=rushlight.int64)
    special = x.float().where(x != 1, math.nan).where(x != 2, -0.0).where(x != 3, -math.inf)
    for keys in (x * 2**58, special):
        agree(lambda x: tuple(x.sort(dim=dim, descending=descending, stable=True)), keys, tolerance=0)


@pytest.fixture(params=[False, True], ids=["atomic", "deterministic"])
def each_order(request):
    rushlight.use_deterministic_algorithms(request.param)
    yield
    rushlight.use_deterministic_algorithms(False)


@pytest.mark.parametrize("dtype", BUILT_IN, ids=lambda dtype: dtype.name)
def test_scatters_that_collide(dtype, each_order):
    index = noise(9, 7, dtype=rushlight.int64) % 3
    table, items = noise(3, 7, dtype=dtype), noise(9, 7, dtype=dtype)
    for mode in ("sum", "prod") + ("amax", "amin") * (not dtype.is_complex):
        agree(lambda x, *rest, mode=mode: x.scatter_reduce(0, *rest, mode), table, index, items, factor=4)


def test_deterministic_scatters_go_in_the_cpus_order():
    index, items = noise(600, dtype=rushlight.int64) % 3, noise(600) * 1e4
    rushlight.use_deterministic_algorithms(True)
    try:
        agree(lambda x, *rest: (x.index_add(0, *rest), x.scatter(0, *rest)), noise(3), index, items, tolerance=0)
    finally:
        rushlight.use_deterministic_algorithms(False)


LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: x.mT.contiguous().mT,
    "padded": lambda x: functional.pad(x, (1, 2))[..., 1:-2],
    "gaps": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "repeated rows": lambda x: x[..., :1, :].expand(x.shape),
    "repeated matrix": lambda x: x[:1].expand(x.shape),
    "interleaved": lambda x: x.transpose(0, -2).contiguous().transpose(0, -2),
}


@pytest.mark.parametrize("dtype", [*FLOATS, rushlight.complex64, rushlight.complex128, rushlight.int32])
@pytest.mark.parametrize(("batch", "rows", "depth", "columns"), [((), 3, 5, 4), ((2,), 1, 5, 1), ((2, 3), 4, 1, 2)])
def test_products_of_every_layout(batch, rows, depth, columns, dtype):
    left, right = noise(*batch, rows, depth, dtype=dtype), noise(*batch, depth, columns, dtype=dtype)
    agree(lambda a, b: [f(a) @ g(b) for f, g in itertools.product(LAYOUTS.values(), repeat=2)], left, right)


def test_a_leading_dimension_beyond_32_bits():
    x = rushlight.empty(2**31 + 16, dtype=rushlight.float16, device="cuda").as_strided((2, 8), (2**31 + 8, 1))
    expected = noise(2, 8).half()
    assert_same(x.copy_(expected) @ expected.cuda().T, expected @ expected.T)
    del x
    rushlight.cuda.empty_cache()


def test_tensor_float_only_when_allowed(stand_in):
    x = rushlight.ones(2, 2, device="cuda")
    x @ x
    rushlight.backends.cuda.matmul.allow_tf32 = True
    try:
        x @ x, x.double() @ x.double()
    finally:
        rushlight.set_float32_matmul_precision("highest")
    assert stand_in.cublas.compute_types[-3:] == [68, 77, 70]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("batch", "shared"), [(1, 4), (1, 2), (2, 2)])
def test_attention(batch, shared, dtype):
    operands = [noise(batch, 6 + (heads != 4), heads, 8, dtype=dtype).transpose(1, 2) for heads in (4, shared, shared)]
    mask = noise(6, operands[1].shape[2]) > 0
    mask[2] = False  # a query that sees nothing

    def attend(*operands, **options):
        return functional.scaled_dot_product_attention(*operands, enable_gqa=True, **options)

    agree(lambda *x: attend(*x, is_causal=True), *operands, backward=True, factor=4)
    agree(attend, *operands, mask, backward=True, factor=4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {"weight_decay": 0.1, "maximize": True}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2}),
        ("Adam", {"weight_decay": 0.1, "amsgrad": True}),
        ("AdamW", {"maximize": True}),
    ],
)
def test_optimizer_steps(name, settings):
    def train(start, grads):
        weight = start.t().requires_grad_()
        optimizer = getattr(rushlight.optim, name)([weight], lr=0.1, **settings)
        for weight.grad in grads:
            optimizer.step()
        return weight

    agree(train, noise(7, 5), noise(3, 5, 7))
