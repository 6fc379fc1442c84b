"""Dual tensors, custom Functions under the transforms, and the batched and forward forms of autograd's utilities."""

import importlib

import pytest

import rushlight
from rushlight import func
from rushlight.autograd import Function, forward_ad, gradcheck, gradgradcheck
from rushlight.autograd.gradcheck import GradcheckError
from tests.sampling import T
from tests.support import assert_same, matches_pytorch, raises_like_pytorch


def dual_module(lib):
    return importlib.import_module(f"{lib.__name__}.autograd.forward_ad")


def through_views(lib, fw, x, t):
    dual = fw.make_dual(x.clone(), t.clone())
    column, row = dual[:, 0], dual.view(-1)[3:]
    dual[1].mul_(dual[0].clone())
    column.exp_()
    return dual, column, row


def into_plain(lib, fw, x, t):
    plain = lib.zeros(3, 2, dtype=x.dtype).t()
    early = plain[:, 1:]
    plain[0] = fw.make_dual(x, t)[1]
    return plain, early, plain.detach()


def into_the_given_tangent(lib, fw, x, t):
    tangent = t.clone()
    dual = fw.make_dual(x.clone(), tangent)
    before = dual + 1
    dual.mul_(3)
    dual[0].zero_()
    return tangent, before, dual


def into_an_unpacked_tangent(lib, fw, x, t):
    shifted = fw.make_dual(x[0], t[0]) + x
    again, row = shifted + 1, shifted[1]
    fw.unpack_dual(shifted).tangent.view(-1)[2:].mul_(5)
    return shifted, again, row


def into_the_primal(lib, fw, x, t):
    dual = fw.make_dual(x.detach().clone(), t.clone())
    primal = fw.unpack_dual(dual).primal
    primal[0].mul_(2)
    return dual, primal, primal[1]


def into_complex_parts(lib, fw, x, t):
    dual = fw.make_dual(x * (1 + 2j), t * (3 - 1j))
    imaginary = dual.imag
    dual.real[0].mul_(2)
    dual.conj()[1].mul_(1j)
    return dual, imaginary


def over_reverse(lib, fw, x, t):
    dual = fw.make_dual(x, t)
    return lib.autograd.grad((dual.tanh().exp() @ x.t()).sum(), dual, create_graph=True)


def without_grad(lib, fw, x, t):
    with lib.no_grad():
        return [fw.make_dual(x, t).sin()]


DUALS = [
    through_views,
    into_plain,
    into_the_given_tangent,
    into_an_unpacked_tangent,
    into_the_primal,
    into_complex_parts,
    over_reverse,
    without_grad,
]


@pytest.mark.parametrize("case", DUALS)
def test_dual_tensors_match_pytorch(case):
    def run(lib, x, t):
        fw = dual_module(lib)
        with fw.dual_level():
            duals = case(lib, fw, x, t)
            pairs = [tuple(fw.unpack_dual(dual)) for dual in duals]
        assert [fw.unpack_dual(dual).tangent for dual in duals] == [None] * len(duals)
        return pairs

    matches_pytorch(run, T(2, 3), T(2, 3), dtype="float64", grad=case in (into_plain, over_reverse, without_grad))


def test_dual_tensors_inside_vmap():
    x = rushlight.arange(6.0).view(2, 3)
    with forward_ad.dual_level():
        tangents = func.vmap(lambda t: forward_ad.unpack_dual(forward_ad.make_dual(x[1], t).square()).tangent)(x)
    assert_same(tangents, 2 * x[1] * x)


def in_level(use):
    def run(lib, x):
        with dual_module(lib).dual_level():
            use(dual_module(lib), x)

    return run


@pytest.mark.parametrize(
    "mistake",
    [
        lambda lib, x: dual_module(lib).make_dual(x, x),
        in_level(lambda fw, x: fw.make_dual(x, x[0])),
        in_level(lambda fw, x: fw.make_dual(x.long(), x)),
        in_level(lambda fw, x: fw.make_dual(x, fw.make_dual(x, x))),
        in_level(lambda fw, x: fw.dual_level().__enter__()),
        in_level(lambda fw, x: fw.make_dual(x, x).clone().resize_(3, 2)),
        in_level(lambda fw, x: fw.make_dual(x, x).clone().set_(x)),
        in_level(lambda fw, x: x.clone().set_(fw.make_dual(x, x))),
    ],
)
def test_mistakes_with_duals_raise_as_in_pytorch(mistake):
    raises_like_pytorch(mistake, T(2, 3))


def cube(lib, generated):
    """`scale * x**3` and a position. Its derivatives are twice the true ones, so that a test sees them used."""

    class Cube(lib.autograd.Function):
        generate_vmap_rule = generated

        @staticmethod
        def forward(x, scale, power=3):
            return scale * x**power, x.argmax(-1)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs[:2], output[0])
            ctx.save_for_forward(*inputs[:2], output[0])
            ctx.mark_non_differentiable(output[1])

        @staticmethod
        def backward(ctx, grad, _):
            x, scale, result = ctx.saved_tensors
            return 6 * grad * result / x, 2 * grad * result / scale, None

        @staticmethod
        def jvp(ctx, x_tangent, scale_tangent, _):
            x, scale, result = ctx.saved_tensors
            return 6 * x_tangent * result / x + 2 * scale_tangent * result / scale, None

    def by_rule(info, in_dims, x, scale, power):
        x, scale = (
            each.expand(info.batch_size, *each.shape) if dim is None else each.movedim(dim, 0)
            for each, dim in zip((x, scale), in_dims, strict=False)
        )
        result, position = Cube.apply(x, scale, power)
        return (result.movedim(0, -1), position), (-1 % result.ndim, 0)

    if not generated:
        Cube.vmap = staticmethod(by_rule)
    return lambda x, scale: Cube.apply(x, scale)[0]


USES = {
    "vmap": lambda F, f, m, v: F.vmap(f, (1, None))(m.t(), v),
    "nested vmap": lambda F, f, m, v: F.vmap(F.vmap(f, (0, None)), (None, 0))(m, m + 5),
    "vmap of grad": lambda F, f, m, v: F.vmap(F.grad(lambda s, x: f(x, s).sum()), (None, 0))(v, m),
    "grad of vmap": lambda F, f, m, v: F.grad(lambda s: F.vmap(f, (0, None))(m, s).sum())(v),
    "jvp of vmap": lambda F, f, m, v: F.jvp(F.vmap(f), (m, m + 5), (m.sin(), m.cos())),
    "jacobians": lambda F, f, m, v: (F.jacrev(f)(m[0], v), F.jacfwd(f, 1)(m[0], v)),
    "second derivatives": lambda F, f, m, v: [outer(F.jacrev(f))(m[0], v) for outer in (F.jacrev, F.jacfwd)],
}


@pytest.mark.parametrize("generated", [False, True])
@pytest.mark.parametrize("name", USES)
def test_functions_under_transforms_match_pytorch(name, generated):
    matches_pytorch(
        lambda lib, m, v: USES[name](lib.func, cube(lib, generated), m, v), T(2, 3, low=1), T(3, low=1), dtype="float64"
    )


class Double(Function):
    """In place, and in the older style."""

    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad * 2

    @staticmethod
    def jvp(ctx, tangent):
        return tangent.mul_(2)


class Triple(Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x.mul_(3)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.mark_dirty(inputs[0])

    @staticmethod
    def backward(ctx, grad):
        return grad * 3


def test_functions_that_write_in_place():
    x = rushlight.tensor([1.0, 2.0])
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x * 10).clone()
        Double.apply(dual[1:])
        assert [each.tolist() for each in forward_ad.unpack_dual(dual)] == [[1, 4], [10, 40]]

    def tripled(x):
        y = x * x
        Triple.apply(y)
        return y.sum()

    assert func.vmap(func.grad(tripled))(x).tolist() == [6, 12]
    assert func.grad(func.grad(tripled))(x[0]) == 6


def test_a_function_says_what_it_lacks():
    x, plain = rushlight.ones(2), type("Plain", (Triple,), {"generate_vmap_rule": False})
    with pytest.raises(RuntimeError, match="setup_context"):
        func.grad(lambda x: Double.apply(x * 1).sum())(x)
    with pytest.raises(RuntimeError, match="does not have vmap support"):
        func.vmap(plain.apply)(x)
    with pytest.raises(NotImplementedError, match="jvp"):
        func.jvp(Triple.apply, (x,), (x,))


def pair(a, b):
    return (a @ b).sin(), b.exp().sum(), a.detach() * 2


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
@pytest.mark.parametrize("create_graph", [False, True])
def test_vectorized_jacobians_and_hessians_match_the_loop(strategy, create_graph):
    def derivatives(a, b, **options):
        functional = rushlight.autograd.functional
        second = {name.replace("strategy", "outer_jacobian_strategy"): value for name, value in options.items()}
        blocks = [
            *functional.jacobian(pair, (a, b), create_graph, **options),
            *functional.hessian(lambda a, b: pair(a, b)[0].prod(), (a, b), create_graph, **second),
        ]
        blocks = [block for row in blocks for block in row]
        assert blocks[0].requires_grad == blocks[-1].requires_grad == create_graph
        return blocks, rushlight.autograd.grad(sum(map(rushlight.sum, blocks)), (a, b)) if create_graph else ()

    rushlight.manual_seed(0)
    a, b = (rushlight.randn(shape, dtype=rushlight.float64, requires_grad=create_graph) for shape in ((2, 3), 3))
    assert_same(derivatives(a, b, vectorize=True, strategy=strategy), derivatives(a, b))


def test_batched_gradients_take_one_pass():
    def run(lib, x, rows):
        passes, y = [], x.sin()
        y.register_hook(lambda grad: passes.append(grad.shape))
        return lib.autograd.grad(y[1:] * x[:2], x, rows, is_grads_batched=True, create_graph=True), len(passes)

    matches_pytorch(run, T(3), T(4, 2, grad=False))


def sine(backward=rushlight.mul, jvp=rushlight.mul):
    class Sine(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x.sin()

    Sine.backward = staticmethod(lambda ctx, grad: backward(grad, ctx.saved_tensors[0].cos()))
    Sine.jvp = staticmethod(lambda ctx, tangent: jvp(tangent, ctx.saved_tensors[0].cos()))
    return Sine.apply


def unbatchable(vector, slope):
    return slope.clone().mul_(vector)


@pytest.mark.parametrize("fast_mode", [False, True])
def test_gradcheck_checks_forward_mode_and_batching(fast_mode):
    x = rushlight.tensor([0.3, 1.2], dtype=rushlight.float64, requires_grad=True)
    checks = dict.fromkeys(("check_forward_ad", "check_batched_grad", "check_batched_forward_grad"), True)
    assert gradcheck(sine(), x, fast_mode=fast_mode, **checks)
    assert gradcheck(lambda z: z.abs() * z.conj(), x * (1 + 1j), fast_mode=fast_mode, **checks)
    assert gradcheck(sine(backward=None), x, check_forward_ad=True, check_backward_ad=False, fast_mode=fast_mode)
    assert gradgradcheck(lambda x: x.exp().softmax(0), x, check_fwd_over_rev=True, check_batched_grad=True)
    for wrong, complaint in [
        (sine(jvp=rushlight.div), "forward mode"),
        (sine(backward=unbatchable), "batched gradients"),
        (sine(jvp=unbatchable), "batched tangents"),
    ]:
        assert gradcheck(wrong, x, fast_mode=fast_mode)
        with pytest.raises(GradcheckError, match=complaint):
            gradcheck(wrong, x, fast_mode=fast_mode, **checks)
