"""Autograd beside PyTorch's: the graph, writes through views, hooks, custom functions and modes."""

import pytest

import rushlight
from tests.scenarios import Scenarios, each, same_error, same_outcome

works, refused = Scenarios(), Scenarios()


def leaf(lib, *shape, dtype="float64"):
    count = rushlight.Size(shape).numel()
    values = (lib.arange(count, dtype=lib.float64) / count + 0.5).view(shape)
    return (values * (1 + 0.5j) if dtype == "complex128" else values.to(getattr(lib, dtype))).clone().requires_grad_()


def function(lib, **methods):
    return type("Custom", (lib.autograd.Function,), {name: staticmethod(method) for name, method in methods.items()})


@works
def graph_structure(lib):
    x = leaf(lib, 2)
    node = (x * 2 + x.exp()).sum().grad_fn
    left, right = (edge[0] for edge in node.next_functions[0][0].next_functions)
    names = [n.name() for n in (node, left, right)] + [type(left.next_functions[0][0]).__name__]
    return names, left.next_functions[1], right.next_functions[0][0].variable is x, right._saved_result


@works
def accumulation_broadcasting_and_casting(lib):
    x, y = leaf(lib, 3, 1, dtype="float32"), leaf(lib, 2, 1, 4)
    for _ in range(2):
        (x * y + x).sum().backward()
    return x.grad, y.grad


@works
def gradients_follow_the_layout_of_their_leaf(lib):
    x = leaf(lib, 3, 4).detach().t().requires_grad_()
    (x * lib.ones(4, 3)).sum().backward()
    return x.grad


@works
def third_derivative(lib):
    x = leaf(lib, 3)
    y = (x.tanh() * x).sum()
    for _ in range(3):
        (y,) = lib.autograd.grad(y.sum(), x, create_graph=True)
    return y


@works
def only_the_named_inputs(lib):
    x, y = leaf(lib, 2), leaf(lib, 2)
    middle = x * y
    middle.exp().sum().backward(inputs=[x, middle])
    return x.grad, y.grad, middle.grad


@works
def unused_inputs(lib):
    x, y = leaf(lib, 2), leaf(lib, 2)
    grad = lib.autograd.grad
    return grad(x.sum(), (x, y), allow_unused=True)[1], grad((x * x).sum(), (x, y, x), materialize_grads=True)


@works
def several_roots_one_after_another(lib):
    x = leaf(lib, 2)
    first = x * x
    lib.autograd.backward([first, (first * 3).sum()], [lib.ones(2, dtype=lib.float64), None])
    return x.grad


@works
def batched_gradients(lib):
    x = leaf(lib, 3)
    return lib.autograd.grad(x * x, x, lib.eye(3, dtype=lib.float64), is_grads_batched=True)


@works
def gradient_edges(lib):
    x = leaf(lib, 2)
    y = x * x
    edge = lib.autograd.graph.get_gradient_edge(y)
    y.mul_(3)
    return lib.autograd.grad((y * y).sum(), [edge])


@works
def retained_gradient_follows_a_write(lib):
    y = leaf(lib, 2) * 1
    y.retain_grad()
    y.mul_(3)
    (y * y).sum().backward()
    return y.grad


@works
def order_of_hooks(lib):
    x, log = leaf(lib, 2), []
    y = x * 2
    y.grad_fn.register_hook(lambda grads, outputs: (log.append("after"), (grads[0] + 1, None))[1])
    y.grad_fn.register_prehook(lambda grads: (log.append("before"), (grads[0] * 5,))[1])
    y.retain_grad()
    y.register_hook(lambda grad: (log.append("tensor"), grad * 3)[1])
    y.register_hook(lambda grad: log.append("removed")).remove()
    x.register_post_accumulate_grad_hook(lambda tensor: log.append(tensor.grad.tolist()))
    x.register_hook(lambda grad: (log.append("leaf"), -grad)[1])
    (y * y).sum().backward()
    return log, y.grad, x.grad


@works
def hooks_apply_to_captured_gradients(lib):
    x = leaf(lib, 2)
    x.register_hook(lambda grad: grad * 2)
    return lib.autograd.grad((x * x).sum(), x), x.grad


@works
def hook_on_several_tensors(lib):
    x, y, unused, log = leaf(lib, 2), leaf(lib, 2), leaf(lib, 2), []
    lib.autograd.graph.register_multi_grad_hook([x, y, unused], lambda grads: log.append([g is None for g in grads]))
    (x * y).sum().backward()
    return log


@works
def saved_tensor_hooks(lib):
    x, log = leaf(lib, 2), []
    with lib.autograd.graph.saved_tensors_hooks(
        lambda t: (log.append("pack"), t.tolist())[1], lambda v: lib.tensor(v, dtype=lib.float64)
    ):
        y = (x * x).exp()
    (first,) = lib.autograd.grad(y.sum(), x, create_graph=True)
    return log, first, lib.autograd.grad(first.sum(), x)


@works
def modes(lib):
    x = leaf(lib, 2)

    @lib.no_grad()
    def generate():
        yield (x * 2).requires_grad
        with lib.enable_grad():
            yield (x * 2).requires_grad

    seen = [(flag, lib.is_grad_enabled()) for flag in generate()]
    with lib.set_grad_enabled(False):
        seen.append((x[0].requires_grad, x[0].grad_fn, (x + 1).requires_grad))
    return seen, lib.no_grad(lambda: x * 2)(), lib.inference_mode()(lambda: x * 2)(), lib.is_grad_enabled()


@works
def replacing_data(lib):
    x = leaf(lib, 2)
    kept = x * 2
    x.data = lib.ones(3, dtype=lib.float32)
    (x * x).sum().backward()
    return x.grad, kept


@works
def view_of_a_parameter_after_an_update(lib):
    x = leaf(lib, 2, 3)
    window = x.t()[1:]
    with lib.no_grad():
        x.mul_(2)
    (window * window).sum().backward()
    return x.grad


WRITES = {
    "row": lambda lib, base, other: base[1].mul_(other[0]),
    "with_itself": lambda lib, base, other: base.t().mul_(base.t()),
    "saving_its_result": lambda lib, base, other: base[:, ::2].tanh_(),
    "view_of_view": lambda lib, base, other: base.view(-1)[1:5].view(2, 2).t()[0].add_(other[0, :2] ** 2),
    "assignment": lambda lib, base, other: base.__setitem__((slice(None), 1), other[:, 0] * base[:, 2].clone()),
    "number": lambda lib, base, other: base.__setitem__(0, 2),
    "composite": lambda lib, base, other: base[:1].addmm_(other[:1, :2], other),
    "shape": lambda lib, base, other: base.unsqueeze_(0).transpose_(1, 2).mul_(other.t()),
}
COMPLEX_WRITES = {
    "real_part": lambda lib, base, other: base.real.mul_(other.imag),
    "conjugate": lambda lib, base, other: base.conj()[0].mul_(other[1]),
    "negated_part": lambda lib, base, other: base.conj().imag.mul_(other.real),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [(n, "float64") for n in WRITES] + [(n, "complex128") for n in COMPLEX_WRITES]
)
@pytest.mark.parametrize("base_has_history", [True, False])
def test_writing_through_a_view_rewrites_history(name, dtype, base_has_history):
    def run(x, other):
        base = x.clone() if base_has_history else x.new_ones(2, 3)
        earlier = base[:, 1:]
        (WRITES | COMPLEX_WRITES)[name](rushlight, base, other)
        return base * other.sum(), earlier * x[:, 1:]

    inputs = leaf(rushlight, 2, 3, dtype=dtype), leaf(rushlight, 2, 3, dtype=dtype)
    assert rushlight.autograd.gradcheck(run, inputs)
    assert rushlight.autograd.gradgradcheck(run, inputs, fast_mode=True)


@works
def custom_function(lib):
    def forward(ctx, x, factor, y):
        result, count = (x * y * factor).exp(), lib.ones(1)
        ctx.save_for_backward(x, None, y, result)
        ctx.mark_non_differentiable(count)
        ctx.factor = factor
        return result, count, "text", x + 1

    def backward(ctx, grad, count_grad, text_grad, unused_grad):
        x, _, y, result = ctx.saved_tensors
        log.append((ctx.needs_input_grad, count_grad, text_grad, unused_grad))
        return grad * result * y * ctx.factor, None, grad * result * x * ctx.factor

    x, log = leaf(lib, 2), []
    outputs = function(lib, forward=forward, backward=backward).apply(x, 0.5, lib.ones(2))
    (first,) = lib.autograd.grad(outputs[0].sum(), x, create_graph=True)
    return outputs, first, lib.autograd.grad(first.sum(), x), log, outputs[0].grad_fn.name()


@works
def custom_function_with_setup_context(lib):
    def setup_context(ctx, inputs, output):
        ctx.factor = inputs[1]
        ctx.set_materialize_grads(False)

    def backward(ctx, first, second):
        return first * ctx.factor * (1 if second is None else 100), None

    scale = function(
        lib, forward=lambda x, factor=3: (x * factor, x + 0), setup_context=setup_context, backward=backward
    )
    x = leaf(lib, 2)
    (scale.apply(x)[0] * scale.apply(x, factor=2)[0]).sum().backward()
    return x.grad


@works
def custom_function_in_place_and_as_identity(lib):
    def double(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    x = leaf(lib, 2, 2)
    base = x.clone()
    function(lib, forward=double, backward=lambda ctx, grad: grad * 2).apply(base[0])
    reversed_ = function(lib, forward=lambda ctx, x: x, backward=lambda ctx, grad: -grad).apply(base)
    (reversed_ * base).sum().backward()
    return x.grad, reversed_ is base, reversed_._base is base


@works
def backward_inside_backward(lib):
    def backward(ctx, grad):
        with lib.enable_grad():
            inner = ctx.saved_tensors[0].detach().requires_grad_()
            inner.sin().backward(grad)
        return inner.grad

    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    x, sine = leaf(lib, 2), function(lib, forward=forward, backward=backward)
    sine.apply(sine.apply(x)).sum().backward()
    return x.grad


def _second_backward(lib):
    y = leaf(lib, 2).exp().sum()
    y.backward()
    y.backward()


def _overwritten_result(lib):
    y = leaf(lib, 2).exp()
    y.add_(1).sum().backward()


def _write_to_no_grad_view(lib):
    base = leaf(lib, 2) * 1
    with lib.no_grad():
        window = base[0]
    window.mul_(2)


def _saved_inference_tensor(lib):
    with lib.inference_mode():
        constant = lib.ones(2)
    leaf(lib, 2) * constant


def _twice_once_differentiable(lib):
    backward = lib.autograd.function.once_differentiable(lambda ctx, grad: grad * 2)
    x = leaf(lib, 2)
    y = function(lib, forward=lambda ctx, x: x * 2, backward=backward).apply(x)
    lib.autograd.grad((y * y).sum(), x, create_graph=True)[0].sum().backward()


def _bad_backward(backward):
    return lambda lib: (
        function(lib, forward=lambda ctx, x, n: x * n, backward=backward).apply(leaf(lib, 2), 2).sum().backward()
    )


def _hook_changes_shape(lib):
    x = leaf(lib, 2)
    x.register_hook(lambda grad: grad[:1])
    x.sum().backward()


refused.update(
    second_backward=_second_backward,
    overwritten_result=_overwritten_result,
    write_to_no_grad_view=_write_to_no_grad_view,
    saved_inference_tensor=_saved_inference_tensor,
    twice_once_differentiable=_twice_once_differentiable,
    hook_changes_shape=_hook_changes_shape,
    too_few_gradients=_bad_backward(lambda ctx, grad: grad),
    gradient_for_a_number=_bad_backward(lambda ctx, grad: (grad, grad)),
    gradient_of_wrong_shape=_bad_backward(lambda ctx, grad: (grad.repeat(2), None)),
    write_to_leaf=lambda lib: leaf(lib, 2).add_(1),
    write_to_view_of_leaf=lambda lib: leaf(lib, 2)[0].add_(1),
    write_to_one_of_several_views=lambda lib: (leaf(lib, 2) * 1).unbind()[0].add_(1),
    recorded_out=lambda lib: lib.exp(leaf(lib, 2), out=lib.empty(2, dtype=lib.float64)),
    no_implicit_gradient=lambda lib: leaf(lib, 2).exp().backward(),
    nothing_recorded=lambda lib: lib.ones(1).backward(),
    gradient_unlike_output=lambda lib: leaf(lib, 2).exp().backward(lib.ones(3)),
    unused_input=lambda lib: lib.autograd.grad(leaf(lib, 2).sum(), leaf(lib, 2)),
    flag_of_non_leaf=lambda lib: (leaf(lib, 2) * 1).requires_grad_(False),
    grad_of_wrong_dtype=lambda lib: setattr(leaf(lib, 2), "grad", lib.ones(2)),
    resizing_a_leaf=lambda lib: leaf(lib, 2).resize_(3),
)


@each(works)
def test_works_as_in_pytorch(scenario):
    same_outcome(scenario)


@each(refused)
def test_refused_as_in_pytorch(scenario):
    same_error(scenario)


def test_anomaly_detection_shows_the_forward_line():
    with rushlight.autograd.detect_anomaly():
        root = (leaf(rushlight, 2) * 0).sqrt()  # the culprit
        with pytest.warns(UserWarning, match="the culprit"), pytest.raises(RuntimeError, match=r"SqrtBackward0.*nan"):
            (root * 0).sum().backward()
    assert not rushlight.is_anomaly_enabled()


@pytest.mark.parametrize("fast_mode", [False, True])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradcheck_catches_a_wrong_derivative(fast_mode, dtype):
    def square(derivative):
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        return function(
            rushlight, forward=forward, backward=lambda ctx, grad: grad * derivative(*ctx.saved_tensors)
        ).apply

    x, autograd = leaf(rushlight, 3, dtype=dtype), rushlight.autograd
    assert autograd.gradcheck(square(lambda x: 2 * x.conj()), x, fast_mode=fast_mode)
    wrong = square(lambda x: 2 * x if x.is_complex() else 2.1 * x)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        autograd.gradcheck(wrong, x, fast_mode=fast_mode)
    flat = square(lambda x: 2 * x.conj().detach())
    assert not autograd.gradgradcheck(flat, x, fast_mode=fast_mode, raise_exception=False)


@pytest.mark.parametrize("upper", [False, True])
def test_complex_cholesky_gradient(upper):
    def run(lib):
        matrix = lib.tensor([[4, 1 + 2j], [1 - 2j, 6]], dtype=lib.complex128, requires_grad=True)
        weights = lib.tensor([[1 + 1j, 2 - 1j], [3j, 1 - 2j]], dtype=lib.complex128)
        return lib.autograd.grad(lib.linalg.cholesky(matrix, upper=upper), matrix, weights)[0].contiguous()

    same_outcome(run)
