"""The transforms of `func` in composition, against PyTorch and against loops."""

import copy
import gc
import pickle
import subprocess
import sys
import threading
import warnings
import weakref
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
from rushlight import func, vmap
from rushlight.declare import Tensor, primitive, view
from tests.sampling import T, index
from tests.support import assert_same, matches_pytorch, raises_like_pytorch


def smooth(x):
    return (x.sin() * x.flip(-1)).cumsum(-1).tanh()


def filled_in_place(lib, x):
    """Writes into a plain tensor through views, one of which is older than the writes."""
    out = lib.zeros(2, 3, dtype=x.dtype)
    early = out[:, 1]
    out[0] = x.exp()
    out[1, 1:] = out[0, :2].clone() * x[2]
    out.t()[0].add_(x[:2])
    return out.sum(0) * early.prod()


def updated_in_place(x):
    y = x * 2
    shared = y + 1
    y[1:].mul_(x[0]).sigmoid_()
    return (y + 1).unsqueeze_(0) * shared


def without_grad(lib, x):
    with lib.no_grad():
        constant = x * x
    return (constant * x).sum()


def total(f):
    return lambda *args: f(*args).sum()


def tangent(F, f, x, v):
    return F.jvp(f, (x,), (v,))[1]


# Each takes the library, its `func`, a matrix of 4 by 3 and a vector of 3.
COMPOSITIONS = {
    "vmap": lambda lib, F, m, v: lib.vmap(smooth)(m),
    "dims": lambda lib, F, m, v: F.vmap(lambda a, b: a[:3].outer(b), (1, None), -1)(m, v),
    "nested vmap": lambda lib, F, m, v: F.vmap(F.vmap(lib.mul, (None, 0)), (0, None), 1)(m, v),
    "containers": lambda lib, F, m, v: F.vmap(
        lambda d, k, scale: {"a": [d["m"] * k * scale], "v": (d["v"], d["v"] + 1)},
        ({"m": 0, "v": None}, None),
        {"a": 1, "v": (None, 0)},
    )({"m": m, "v": v}, 2, scale=3),
    "chunks": lambda lib, F, m, v: F.vmap(smooth, out_dims=1, chunk_size=3)(m),
    "empty batch without a rule": lambda lib, F, m, v: F.vmap(
        F.grad(lambda w, x: lib.nn.functional.group_norm(x.view(1, 3, 1), 1, w).sum()), (None, 0)
    )(v, m[:0]),
    "tangent of a padding row": lambda lib, F, m, v: F.jacfwd(
        F.vmap(lambda table: lib.nn.functional.embedding(lib.tensor([0, 1, 1]), table, padding_idx=1))
    )(m.view(2, 3, 2)),
    "empty batch": lambda lib, F, m, v: F.vmap(lambda x: (x * v).sum(0, keepdim=True))(m[:0]),
    "lone promotion": lambda lib, F, m, v: F.vmap(lambda x: x * m.float())(v),
    "write in vmap": lambda lib, F, m, v: F.vmap(updated_in_place)(m),
    "grad": lambda lib, F, m, v: F.grad(lambda d, b: (d["m"] @ b).sin().sum(), (0, -1))({"m": m, "unused": v}, v),
    "aux": lambda lib, F, m, v: F.grad_and_value(lambda x: (smooth(x).sum(), [x * 2, m]), has_aux=True)(v),
    "third derivative": lambda lib, F, m, v: F.grad(F.grad(F.grad(lambda x: (x * m).sin().sum())))(v[0]),
    "closure in grad": lambda lib, F, m, v: F.grad(lambda x: x * F.grad(lambda y: x * y * y + x)(x))(v[0]),
    "closure in jvp": lambda lib, F, m, v: tangent(F, lambda x: x * tangent(F, lambda y: x * y * y, x, v), v, m[0]),
    "tangent of a tangent": lambda lib, F, m, v: tangent(F, lambda t: tangent(F, smooth, v, t * t), m[0], m[1]),
    "vmap of grad": lambda lib, F, m, v: F.vmap(F.grad(lambda w, x: smooth(w * x).sum()), (None, 0))(v, m),
    "grad of vmap of grad": lambda lib, F, m, v: F.grad(
        lambda w: F.vmap(lambda x: F.grad(lambda u: smooth(u * x * w).sum())(w))(m).square().sum()
    )(v),
    "batched index": lambda lib, F, m, v: F.vmap(lambda i: F.grad(lambda w: w.gather(0, i).sum())(v))(
        lib.tensor([[0, 0], [2, 1]])
    ),
    "grad of jvp": lambda lib, F, m, v: F.grad(lambda x: tangent(F, smooth, x, x * v).sum())(m[0]),
    "jvp of grad": lambda lib, F, m, v: F.jvp(F.grad(total(smooth)), (v,), (m[0],)),
    "jvp of vmap": lambda lib, F, m, v: F.jvp(F.vmap(smooth), (m,), (m.cos(),)),
    "vjp": lambda lib, F, m, v: F.vjp(lambda a, b: (a @ b, {"b": b * b}), m, v)[1]((m[:, 0], {"b": v})),
    "vmap of pull-back": lambda lib, F, m, v: F.vmap(F.vjp(smooth, v)[1])(m),
    "jacrev": lambda lib, F, m, v: F.jacrev(lambda a, b: (smooth(a @ b), b.sum()), (0, 1))(m, v),
    "jacrev in chunks": lambda lib, F, m, v: [F.jacrev(lambda b: (m @ b, b * b), chunk_size=n)(v) for n in (1, 3)],
    "jacfwd": lambda lib, F, m, v: F.jacfwd(lambda a, b: ({"y": smooth(a @ b)}, b + 1), (0, 1), True)(m, v),
    "constant": lambda lib, F, m, v: [jac(lambda x: m * 2)(v) for jac in (F.jacrev, F.jacfwd)],
    "second derivatives": lambda lib, F, m, v: [
        outer(inner(smooth))(v) for outer in (F.jacrev, F.jacfwd) for inner in (F.jacrev, F.jacfwd)
    ],
    "hessian": lambda lib, F, m, v: F.vmap(F.hessian(lambda x, y: (m @ (x * y)).logsumexp(0), (0, 1)), (0, None))(m, v),
    "no_grad inside": lambda lib, F, m, v: F.grad(lambda x: without_grad(lib, x))(v),
    "no_grad outside": lambda lib, F, m, v: lib.no_grad()(F.grad_and_value(lambda x: (m.exp() @ x).sum()))(v),
    "no_grad between": lambda lib, F, m, v: F.grad(lambda x: x * lib.no_grad()(F.grad(lambda y: x * y**3))(x))(v[0]),
    "detach": lambda lib, F, m, v: F.hessian(lambda x: (x.detach() * x**3).sum())(v),
    "distribution": lambda lib, F, m, v: F.vmap(F.grad(lambda x: lib.distributions.Normal(x, 2.0).log_prob(v).sum()))(
        m
    ),
    "autograd inside": lambda lib, F, m, v: F.grad(
        lambda x: lib.autograd.grad(smooth(x).sum(), x, create_graph=True)[0].prod()
    )(v),
    "buffer in reverse mode": lambda lib, F, m, v: F.jacrev(F.jacrev(lambda x: filled_in_place(lib, x)))(v),
    "writes in forward mode": lambda lib, F, m, v: F.jacfwd(updated_in_place)(v),
    "complex": lambda lib, F, m, v: (
        F.grad(lambda z: (z * z.conj().exp()).abs().sum())(v * (1 + 2j)),
        F.jvp(lambda z: (z.abs() * z.conj()).imag, (v * (1 + 2j),), (m[0] * (2 - 1j),)),
    ),
}


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_compositions_and_their_ordinary_gradients_match_pytorch(name):
    matches_pytorch(
        lambda lib, m, v: COMPOSITIONS[name](lib, lib.func, m, v), T(4, 3), T(3), dtype="float64", factor=1e4
    )


MISTAKES = {
    "sizes": lambda lib, F, m: F.vmap(lib.add)(m, m.t()),
    "no inputs": lambda lib, F, m: F.vmap(lambda: m)(),
    "nothing mapped": lambda lib, F, m: F.vmap(lib.neg, (None,))(m),
    "in_dim": lambda lib, F, m: F.vmap(lib.neg, 2)(m),
    "in_dims tree": lambda lib, F, m: F.vmap(lib.neg, (0, 0))(m),
    "in_dims list": lambda lib, F, m: F.vmap(lib.neg, [0])(m),
    "number mapped": lambda lib, F, m: F.vmap(lib.add)(m, 2),
    "number returned": lambda lib, F, m: F.vmap(lambda x: 2)(m),
    "out_dim": lambda lib, F, m: F.vmap(lib.neg, out_dims=2)(m),
    "out_dims tree": lambda lib, F, m: F.vmap(lib.neg, out_dims=(0, 0))(m),
    "out_dim None": lambda lib, F, m: F.vmap(lib.neg, out_dims=None)(m),
    "chunk_size": lambda lib, F, m: F.vmap(lib.neg, chunk_size=0)(m),
    "randomness": lambda lib, F, m: F.vmap(lib.neg, randomness="some")(m),
    "draw": lambda lib, F, m: F.vmap(lambda x: x + lib.rand(3))(m),
    "dropout": lambda lib, F, m: F.vmap(lambda x: lib.nn.functional.dropout(x))(m),
    "shared draw by values": lambda lib, F, m: F.vmap(lambda x: x.sigmoid().bernoulli(), randomness="same")(m),
    "item": lambda lib, F, m: F.vmap(lambda x: x * x[0].item())(m),
    "as a number": lambda lib, F, m: F.vmap(lambda x: lib.full((2,), x[0]))(m),
    "equal": lambda lib, F, m: F.vmap(lambda x: x * lib.equal(x, x))(m),
    "branch in a callback": lambda lib, F, m: F.vmap(
        lambda x: lib.nn.functional.triplet_margin_with_distance_loss(x, x, x, distance_function=lambda a, b: a or b)
    )(lib.ones(2, 1)),
    "view at a batched start": lambda lib, F, m: F.vmap(lambda x, at: x.narrow(0, at, 1))(m[:2], lib.arange(2)),
    "nonzero": lambda lib, F, m: F.vmap(lib.nonzero)(m),
    "mask": lambda lib, F, m: F.vmap(lambda x: x[x == x])(m),
    "dimension": lambda lib, F, m: F.vmap(lambda x: x.sum(1))(m),
    "requires_grad_": lambda lib, F, m: F.vmap(lambda x: x.requires_grad_())(m),
    "running statistics": lambda lib, F, m: F.vmap(lib.nn.BatchNorm1d(1))(m.unsqueeze(2)),
    "not a scalar": lambda lib, F, m: F.grad(lib.sin)(m),
    "not a tensor": lambda lib, F, m: F.grad(lambda x: (x.sum(),))(m),
    "number input": lambda lib, F, m: F.grad(lambda x: m.sum())(2.0),
    "integer input": lambda lib, F, m: F.grad(lib.sum)(m.long()),
    "argnums": lambda lib, F, m: F.grad(lib.sum, 1)(m),
    "argnums twice": lambda lib, F, m: F.jacrev(lib.sum, (0, -1))(m),
    "no aux": lambda lib, F, m: F.grad(lib.sum, has_aux=True)(m),
    "cotangent": lambda lib, F, m: F.vjp(lib.sin, m)[1]((m, m)),
    "primals": lambda lib, F, m: F.jvp(lib.sin, m, m),
    "tangent": lambda lib, F, m: F.jvp(lib.sin, (m,), (m.t(),)),
    "strict": lambda lib, F, m: F.jvp(lambda x: m * 2, (m,), (m,), strict=True),
    "complex Jacobian": lambda lib, F, m: F.jacrev(lambda x: x * 1j)(m),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistakes_raise_as_in_pytorch(name):
    raises_like_pytorch(lambda lib, m: MISTAKES[name](lib, lib.func, m), T(4, 3))


def test_refusals_say_why():
    x, shared = rushlight.ones(2, 3), rushlight.zeros(3)
    with pytest.raises(RuntimeError, match="control flow"):
        vmap(lambda row: row if row.sum() > 0 else -row)(x)
    for write in (shared.add_, shared.copy_, lambda row: shared.__setitem__(0, row[0])):
        with pytest.raises(RuntimeError, match="in place into a tensor that is not batched"):
            vmap(write)(x)
    assert shared.tolist() == [0, 0, 0]
    with pytest.raises(RuntimeError, match=r"1x3 and 2x3"):  # the shapes of one sample
        vmap(lambda row: row @ x)(x)


def test_per_sample_gradients_under_autocast():
    with rushlight.autocast("cpu"):
        found = vmap(func.grad(lambda x: (x @ x).float().sum()))(rushlight.ones(2, 3, 3))
    assert found.equal(rushlight.full((2, 3, 3), 6.0))


def test_a_composite_still_checks_every_sample():
    probabilities = rushlight.tensor([[0.5], [1.5]])
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        vmap(rushlight.nn.functional.binary_cross_entropy)(probabilities, rushlight.ones(2, 1))


READS = [
    Tensor.tolist,
    Tensor.numpy,
    lambda x: x.__dlpack__(),
    pickle.dumps,
    copy.deepcopy,
    lambda x: float(x[0]),
    lambda x: rushlight.tensor([x[0], x[1]]),
    lambda x: x.resize_(50),
    lambda x: rushlight.zeros(3).set_(x),
    lambda x: setattr(rushlight.zeros(3), "data", x),
    Tensor.untyped_storage,
    Tensor.data_ptr,
]


@pytest.mark.parametrize("use", READS)
@pytest.mark.core
def test_a_batched_tensor_has_no_elements_to_hand_out(use):
    with pytest.raises((RuntimeError, BufferError)):
        vmap(lambda x: (use(x), x)[1])(rushlight.ones(2, 3))


@pytest.mark.parametrize("use", [*READS, Tensor.sin, Tensor.zero_, vmap(Tensor.sin), func.grad(Tensor.sum)])
@pytest.mark.core
def test_a_tensor_that_escapes_its_vmap_is_refused(use):
    kept = []
    vmap(lambda x: kept.append(x * 2) or x)(rushlight.ones(2, 3))
    assert "Batched" in repr(kept[0])
    with pytest.raises((RuntimeError, BufferError)):
        use(kept[0])


@pytest.mark.core
def test_tensors_that_escape_grad_and_jvp_are_their_values():
    kept, x, buffer = [], rushlight.tensor([1.0, 2.0]), rushlight.zeros(2)

    def keep(x):
        kept.append(x * 2)
        return buffer.copy_(x).sum()

    assert func.grad(keep)(x).tolist() == [1, 1]
    assert func.jvp(keep, (x,), (x,))[1] == 3
    assert [(each + 1).tolist() for each in kept] == [[3, 5]] * 2
    assert not (kept[0] + 1).requires_grad
    assert not buffer.requires_grad and buffer.numpy().tolist() == [1, 2]


@pytest.mark.core
def test_an_error_leaves_no_level_behind():
    with pytest.raises(ZeroDivisionError), rushlight.no_grad():
        vmap(func.hessian(lambda x: 1 / 0))(rushlight.ones(2, 3))
    assert rushlight.is_grad_enabled() and rushlight.rand(2).shape == (2,)


@pytest.mark.core
def test_levels_belong_to_their_thread():
    drawn = []

    def meanwhile(x):
        thread = threading.Thread(target=lambda: drawn.append(rushlight.rand(2).tolist()))
        thread.start()
        thread.join()
        return x

    vmap(meanwhile)(rushlight.ones(2))
    assert len(drawn[0]) == 2


@pytest.mark.core
def test_forward_mode_frees_its_tensors_without_the_collector():
    weight, seen = rushlight.ones(3, requires_grad=True), []

    def f(x):
        hidden = (x * weight).tanh()
        seen.append(weakref.ref(hidden))
        return hidden.sum()

    gc.disable()
    try:
        func.hessian(f)(rushlight.ones(3))
        func.jvp(f, (rushlight.ones(3),), (rushlight.ones(3),))
        assert [reference() for reference in seen] == [None, None]
    finally:
        gc.enable()


@pytest.mark.core
def test_tangents_reach_a_plain_buffer_in_every_mode():
    x = rushlight.tensor([0.3, -0.2, 0.5], dtype=rushlight.float64)

    def f(x):
        return filled_in_place(rushlight, x)

    expected = rushlight.autograd.functional.jacobian(f, x)
    assert_same([func.jacfwd(f)(x), func.jacrev(f)(x)], [expected] * 2)
    expected = rushlight.autograd.functional.hessian(total(f), x)
    for outer in (func.jacfwd, func.jacrev):
        assert_same([outer(inner(total(f)))(x) for inner in (func.jacfwd, func.jacrev)], [expected] * 2)


@pytest.mark.core
def test_detaching_in_place_cuts_every_level():
    x = rushlight.tensor([1.0, 2.0], requires_grad=True)
    assert func.jvp(lambda x: (x * 2).detach_() * x, (x,), (x,))[1].tolist() == [2, 8]
    assert not vmap(lambda x: (x * 2).detach_())(x).requires_grad


@pytest.mark.parametrize("has_rule", [False, True])
def test_a_custom_op_keeps_its_derivative(has_rule):
    shapes = []

    @rushlight.library.custom_op(f"transformed::sine_{has_rule}", mutates_args=())
    def sine(x: Tensor, *, scale: float = 2.0) -> Tensor:
        shapes.append(x.shape)
        return rushlight.tensor(x.sin().numpy(force=True) * scale, dtype=x.dtype)

    x = rushlight.linspace(0, 1, 6).view(2, 3).requires_grad_()
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(RuntimeError, match="register_autograd"):
            vmap(sine)(x).sum().backward()
        sine.register_autograd(
            lambda ctx, grad: 2 * grad * ctx.saved_tensors[0].cos(),
            setup_context=lambda ctx, inputs, keyword_only_inputs, output: ctx.save_for_backward(*inputs),
        )
        if has_rule:
            sine.register_vmap(lambda info, in_dims, x, *, scale: (sine(x, scale=scale), in_dims[0]))
        vmap(sine)(x).sum().backward()
        assert shapes[-1] == ((2, 3) if has_rule else (3,))
        assert_same([x.grad, vmap(func.grad(total(sine)))(x)], [2 * x.cos()] * 2)
    assert_same(func.grad(func.grad(sine))(x[1, 1]), -2 * x[1, 1].sin())
    with pytest.raises(NotImplementedError, match="jvp"):
        func.jvp(sine, (x,), (x,))


def test_jvp_gives_tangents_of_their_own():
    x, direction = rushlight.ones(2), rushlight.ones(2)
    for tangent in func.jvp(lambda x: (x + 1, x + rushlight.ones(3, 2)), (x,), (direction,))[1]:
        tangent.view(-1).zero_()
    assert direction.tolist() == [1, 1]


def test_transforms_work_in_inference_mode():
    with rushlight.inference_mode():
        x, w = rushlight.tensor([1.0, 2.0]), rushlight.tensor([3.0, 4.0])
        assert func.hessian(lambda x: (x * x * w).sum())(x).tolist() == [[6, 0], [0, 8]]


def test_linearize_runs_the_function_once():
    calls, x = [], rushlight.tensor([0.3, -0.2, 0.5])
    value, push_forward = func.linearize(lambda x: calls.append(x) or smooth(x), x)
    for direction in (x, x.exp()):
        assert_same((value, push_forward(direction)), func.jvp(smooth, (x,), (direction,)))
    assert len(calls) == 1


OWN_GENERATOR = rushlight.Generator()
DRAWS = [
    lambda x: rushlight.randn(40),
    lambda x: rushlight.rand_like(x),
    lambda x: rushlight.rand_like(rushlight.ones(40)),
    lambda x: rushlight.randint(1000, (40,)),
    lambda x: rushlight.randperm(40),
    lambda x: rushlight.normal(0.0, 1.0, (40,)),
    lambda x: rushlight.multinomial(rushlight.ones(50), 40),
    lambda x: x.clone().uniform_(),
    lambda x: rushlight.rand(40, generator=OWN_GENERATOR),
    lambda x: rushlight.distributions.Normal(x, 1.0).sample(),
    lambda x: rushlight.nn.functional.dropout(x),
    lambda x: rushlight.nn.functional.dropout(rushlight.ones(40)),
    func.grad(lambda x: rushlight.nn.functional.dropout(x).sum()),
]


@pytest.mark.filterwarnings("ignore:vmap has no batching rule")
@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(("outer", "inner"), [("same", "different"), ("different", "same")])
def test_each_level_has_its_own_randomness(draw, outer, inner):
    rushlight.manual_seed(0)
    drawn = vmap(vmap(draw, randomness=inner), randomness=outer, chunk_size=2)(rushlight.ones(3, 2, 40))
    assert drawn.shape == (3, 2, 40)
    assert [drawn[0].equal(drawn[1]), drawn[0].equal(drawn[2])] == [outer == "same"] * 2
    assert drawn[:, 0].equal(drawn[:, 1]) == (inner == "same")


@primitive(namespace="transformed", name="sort", grads={"input": lambda grad, input: 2 * input * grad.flip(0)})
def mirrored_squares(input: Tensor) -> Tensor:
    """Has no rule for either transform, and the name of an operator that has."""
    return (input * input).flip(0)


@view(namespace="transformed", grads={"input": lambda grad: rushlight.stack([grad, grad * 0], 1).flatten()})
def evens(input: Tensor) -> Tensor:
    return input[::2]


def test_a_new_operator_loops_with_one_warning_and_has_tangents():
    x = rushlight.arange(12.0).view(2, 2, 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_same(vmap(vmap(mirrored_squares))(x), x.square().flip(2))
    assert [(each.filename, "no batching rule for sort" in str(each.message)) for each in caught] == [(__file__, True)]
    assert_same(func.jacfwd(mirrored_squares)(x[0, 1]), (2 * x[0, 1]).diag().flip(0))


@pytest.mark.core
def test_a_new_view_stays_a_view():
    x = rushlight.ones(2, 4)
    vmap(lambda row: evens(row).zero_())(x)
    assert x.tolist() == [[0, 1, 0, 1]] * 2
    assert func.jvp(evens, (x[0],), (rushlight.arange(4.0),))[1].tolist() == [0, 2]


STEPS = [
    lambda x, y: x * y,
    lambda x, y: x.sin() + y,
    lambda x, y: x.softmax(0) * y.sum(),
    lambda x, y: x.outer(y) @ x,
    lambda x, y: rushlight.cat([x[1:], y[:1]]),
    lambda x, y: x.clone().mul_(x).sort().values - y,
]


def by_differences(f):
    def jacobian(x):
        return rushlight.stack(
            [(f(x + step) - f(x - step)) / 2e-4 for step in rushlight.eye(3, dtype=x.dtype) * 1e-4], -1
        )

    return jacobian


def by_loop(f):
    return lambda xs: rushlight.stack([f(x) for x in xs])


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["jacrev", "jacfwd", "vmap"]), st.sampled_from(STEPS)), min_size=1, max_size=3)
)
def test_any_nest_with_closures_agrees_with_differences_and_loops(nest):
    def evaluate(transforms, levels, x):
        if not levels:
            return x.tanh()
        (kind, step), *rest = levels

        def inner(y):
            return step(evaluate(transforms, rest, y), x)

        if kind == "vmap":
            return transforms[kind](inner)(rushlight.stack([x, x.cos()])).mean(0)
        return transforms[kind](inner)(x * 0.5) @ x

    x = rushlight.tensor([0.3, -0.7, 1.1], dtype=rushlight.float64)
    plain = {"jacrev": by_differences, "jacfwd": by_differences, "vmap": by_loop}
    assert_same(evaluate(vars(func), nest, x), evaluate(plain, nest, x), tolerance=1e-3)


def networks(nn):
    return {
        "convolution": nn.Sequential(
            *(nn.Unflatten(2, (2, 2)), nn.Conv2d(4, 4, 3, padding=1, groups=2), nn.GroupNorm(2, 4), nn.ReLU()),
            *(nn.ConvTranspose2d(4, 2, 2), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 3)),
        ),
        "attention": nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True),
        "dense": nn.Sequential(nn.Flatten(), nn.Linear(16, 12), nn.SiLU(), nn.Linear(12, 10)),
    }


@pytest.mark.parametrize("name", ["convolution", "attention", "dense"])
@pytest.mark.core
def test_per_sample_gradients_and_ensembles_of_modules(name):
    rushlight.manual_seed(0)
    models = [func.replace_all_batch_norm_modules_(networks(rushlight.nn)[name].double()) for _ in range(3)]
    inputs = rushlight.randn(3, 2, 4, 4, dtype=rushlight.float64)

    def loss(weights, x):
        return func.functional_call(models[0], weights, (x,)).sin().sum()

    def gradients(model, x):
        return rushlight.autograd.grad(model(x).sin().sum(), list(model.parameters()))

    stacked, _ = func.stack_module_state(models)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        per_sample = vmap(func.grad(loss), (None, 0))(dict(models[0].named_parameters()), inputs)
        vmap(loss)(stacked, inputs).sum().backward()
    for i, (model, x) in enumerate(zip(models, inputs, strict=True)):
        assert_same([each[i] for each in per_sample.values()], gradients(models[0], x))
        assert_same([each.grad[i] for each in stacked.values()], gradients(model, x))


def test_a_mask_from_nested_vmaps_and_indexing():
    def mask(lib, padding, groups):
        def allowed(batch, head, query, key):
            same_group = (groups[batch, query] == groups[batch, key]) & (groups[batch][key] > 0)
            return query.new_ones((), dtype=lib.bool) & ((key <= query) | same_group) & (padding[batch, key] > 0)

        for dims in [(None, None, None, 0), (None, None, 0, None), (None, 0, None, None), (0, None, None, None)]:
            allowed = lib.vmap(allowed, in_dims=dims, out_dims=0)
        return allowed(lib.arange(2), lib.arange(1), lib.arange(5), lib.arange(5))

    matches_pytorch(mask, index(2, 5, below=4), index(2, 5, below=3))


def test_a_sparse_matrix_multiplies_transformed_tensors():
    matrix, x = rushlight.tensor([[0.0, 2.0], [3.0, 0.0], [1.0, 0.0]]), rushlight.tensor([[0.1, 0.2], [0.3, -0.4]])

    def derivatives(matrix):
        return [
            vmap(transform(lambda x: (matrix @ x).sin()))(x) for transform in (func.jacrev, func.jacfwd, func.hessian)
        ]

    assert_same(derivatives(matrix.to_sparse()), derivatives(matrix))


def test_checks_of_values_see_every_sample():
    x = rushlight.tensor([1.0, -1.0])
    with pytest.raises(ValueError, match="scale"):
        vmap(lambda scale: rushlight.distributions.Normal(0.0, scale).mean)(x)
    with pytest.raises(rushlight.linalg.LinAlgError, match="batch element 1"):
        vmap(func.jacrev(rushlight.linalg.cholesky))(x.view(2, 1, 1))
    with warnings.catch_warnings(action="ignore"), rushlight.autograd.detect_anomaly():
        assert vmap(func.grad(Tensor.sqrt))(x.abs()).tolist() == [0.5, 0.5]
        with pytest.raises(RuntimeError, match="nan"):
            vmap(func.grad(Tensor.sqrt))(x)


def test_transforms_work_with_compile_on_either_side():
    def f(x):
        return ((x * 2).sin() * x + 1).tanh().sum()

    x = rushlight.linspace(-1, 1, 40000).view(4, -1)
    for transform in (lambda f: vmap(func.grad(f)), lambda f: lambda x: func.jvp(vmap(f), (x,), (x,))):
        expected = transform(f)(x)
        assert_same([rushlight.compile(transform(f))(x), transform(rushlight.compile(f))(x)], [expected] * 2, factor=10)


def test_explain_shows_each_level_and_the_loop():
    x = rushlight.ones(4, 3)
    with warnings.catch_warnings(action="ignore"):
        shown = str(rushlight.explain(lambda: vmap(func.hessian(lambda x: mirrored_squares(x).sum()))(x)))
    for words in ("note: grad", "note: jvp", "note: vmap; batch: 4", "looped over 4 samples"):
        assert words in shown


def test_the_example_finds_the_wrong_labels_and_the_wave():
    example = Path(__file__).parent.parent / "examples" / "per_sample_gradients.py"
    done = subprocess.run([sys.executable, "-m", "rushlight", example], capture_output=True, text=True, check=True)
    wrong, largest, *fits = done.stdout.splitlines()
    assert wrong.partition(":")[2].strip() == largest.partition(":")[2].strip()
    assert len(fits) == 3
    for _, value, _, error, _, true in map(str.split, fits):
        assert abs(float(value) - float(true[:-1])) < 4 * float(error) < 0.1
