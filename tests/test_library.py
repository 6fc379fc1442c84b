"""Operators from `library.custom_op` and `library.Library` behave as PyTorch's do."""

import itertools
import typing
import weakref
from collections.abc import Sequence

import pytest
import torch.utils._python_dispatch  # noqa: F401

import rushlight
from tests.scenarios import Scenarios, each, same_error, same_outcome
from tests.test_interception import wrapper_class

works, fails = Scenarios(), Scenarios()
_numbers = itertools.count()


def fresh():
    return f"test{next(_numbers)}"


def opaque(lib, function, schema="(Tensor x) -> Tensor", mutates=(), **options):
    return lib.library.custom_op(f"{fresh()}::f", function, mutates_args=mutates, schema=schema, **options)


def cube(lib, name="shapes::cube"):
    @lib.library.custom_op(name, mutates_args=())
    def operator(x: lib.Tensor, gain: float = 1.0, *, shift: int = 0) -> lib.Tensor:
        return lib.from_numpy(gain * x.numpy(force=True) ** 3 + shift)

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.gain = inputs[1]

    def backward(ctx, grad):
        return grad * 3 * ctx.gain * ctx.saved_tensors[0] ** 2, None

    operator.register_autograd(backward, setup_context=setup_context)
    operator.register_fake(lambda x, gain=1.0, *, shift=0: lib.empty_like(x))
    return operator


def leaf(lib):
    return lib.tensor([1.0, -2.0, 3.0], requires_grad=True)


@works
def values_and_derivatives(lib):
    operator, x = cube(lib), leaf(lib)
    y = operator(x, 2, shift=1)
    (first,) = lib.autograd.grad(y.sum(), x, create_graph=True)
    (second,) = lib.autograd.grad(first.sum(), x)
    with lib.no_grad():
        plain = lib.ops.shapes.cube(x, gain=0.5)
    return y, first, second, plain, lib.ops.shapes.cube.default(x=x), y.grad_fn.name()


@works
def names(lib):
    operator, packet = cube(lib), lib.ops.shapes.cube
    overload = packet.default
    schema = overload._schema.name, overload._schema.is_mutable, overload._schema.overload_name
    return repr(operator), repr(packet), repr(overload), str(overload), overload.name(), packet.overloads(), schema


@works
def on_meta(lib):
    x = lib.empty(2, 3, device="meta", requires_grad=True)
    y = cube(lib)(x)
    y.sum().backward()
    return list(y.shape), y.device, list(x.grad.shape), x.grad.device


@works
def seen_once_by_modes_and_wrappers(lib):
    operator, seen = cube(lib), []

    class Below(lib.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append((func, func is lib.ops.shapes.cube.default, args[1:], kwargs))
            return func(*args, **kwargs)

    class Above(lib.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    x = lib.ones(2)
    with Below():
        operator(x, 2.0, shift=3)
    with Above():
        operator(x)
        lib.ops.shapes.cube(x)
    boxed = wrapper_class(lib, [])(lib.tensor([1.0, 2.0]), requires_grad=True)
    result = operator(boxed)
    result.sum().backward()
    return seen, result.inner.tolist(), boxed.grad.inner.tolist()


@works
def subclasses_survive(lib):
    return type(cube(lib)(lib.ones(2).as_subclass(type("Mine", (lib.Tensor,), {})))).__name__


@works
def declared_writes_are_counted(lib):
    @lib.library.custom_op("shapes::add_into", mutates_args={"out"}, tags=[lib.Tag.needs_fixed_stride_order])
    def add_into(x: lib.Tensor, out: lib.Tensor) -> None:
        out.numpy()[...] += x.numpy()

    out = lib.ones(2)
    meta = lib.ones(2, device="meta")
    return add_into(lib.ones(2), out), out, out._version, add_into(meta, meta)


@works
def lists_in_and_out(lib):
    needs = []

    @lib.library.custom_op("shapes::scale_each", mutates_args=())
    def scale_each(xs: list[lib.Tensor], gains: Sequence[float], bias: lib.Tensor | None) -> list[lib.Tensor]:
        return [x * gain for x, gain in zip(xs, gains, strict=True)]

    def setup_context(ctx, inputs, output):
        ctx.gains = inputs[1]

    def backward(ctx, grads):
        needs.append(ctx.needs_input_grad[0])
        return [grad * gain for grad, gain in zip(grads, ctx.gains, strict=True)], None, None

    scale_each.register_autograd(backward, setup_context=setup_context)
    x, y = leaf(lib), leaf(lib)
    results = scale_each((x, lib.ones(1), y), (2.0, 3.0, 4.0), None)
    results[2].sum().backward()
    return type(results), results, x.grad, y.grad, needs


@works
def several_results(lib):
    operator = opaque(lib, lambda x: (x * 2, x.argmax(), 7), "(Tensor x) -> (Tensor, Tensor, SymInt)")
    operator.register_autograd(lambda ctx, grad, index, number: grad * 2)
    x = leaf(lib)
    results = operator(x)
    results[0].sum().backward()
    return results, x.grad


@works
def kernels_by_device(lib):
    operator = opaque(lib, lambda x: x + 1)
    operator.register_kernel("cpu")(lambda x: x + 2)
    lib.library.register_kernel(operator, "cuda", lambda x: x + 3)
    with operator.set_kernel_enabled("cpu", False):
        general = operator(lib.zeros(1))
    return general, operator(lib.zeros(1))


@works
def defined_again(lib):
    for step in (1, 2):
        lib.library.custom_op("shapes::step", lambda x, s=step: x + s, mutates_args=(), schema="(Tensor x) -> Tensor")
        result = lib.ops.shapes.step(lib.zeros(1))
    return result


@works
def under_autocast(lib):
    operator = opaque(lib, lambda x: x @ x)
    operator.register_autocast("cpu", lib.float16)
    with lib.autocast("cpu"):
        inside = operator(lib.eye(2))
    return inside, operator(lib.eye(2))


@works
def schema_strings(lib):
    library, seen = lib.library.Library(fresh(), "DEF"), []

    def kernel(x, size, maybe=None, eps=0.5, mode="a, b", *, flags=(), dtype=None):
        seen.append([size, maybe, eps, mode, list(flags), dtype])
        return x + 1

    name = library.define(
        'f(Tensor self, int[2] size, Tensor?[]? maybe=None, float eps=0.5, str mode="a, b", *, bool[] flags=[], '
        "ScalarType? dtype=None) -> Tensor"
    )
    library.define("f.number(Scalar x) -> Tensor")
    library.impl("f", kernel, "CPU")
    library.impl("f.number", lambda x: lib.tensor(x), "CompositeExplicitAutograd")
    f, x = getattr(lib.ops, library.ns).f, lib.zeros(1)
    results = f(x, 3), f(x, (1, 2), [x, None], 1, flags=[True], dtype=lib.int8), f(2.5), f.number(4)
    overloads = f.overloads()
    library._destroy()
    return name, results, seen, overloads, hasattr(getattr(lib.ops, library.ns), "f")


@works
def a_destroyed_library_uncovers_what_it_replaced(lib):
    base = lib.library.Library(fresh(), "DEF")
    base.define("f(Tensor x) -> Tensor")
    base.impl("f", lambda x: x + 1, "CPU")
    f, x = getattr(lib.ops, base.ns).f, lib.zeros(2)
    first, second = (lib.library.Library(base.ns, "FRAGMENT") for _ in range(2))
    first.impl("f", lambda x: x + 2, "CPU", allow_override=True)
    second.impl("f", lambda x: x + 3, "CPU", allow_override=True)
    lib.library.register_vmap(f"{base.ns}::f", lambda info, in_dims, x: (x + 4, 0), lib=second)
    seen = [f(x), lib.vmap(f)(x)]
    for library in (first, second):
        library._destroy()
        seen += [f(x), lib.vmap(f)(x)]
    return seen


@works
def dispatch_keys(lib):
    library = lib.library.Library(fresh(), "FRAGMENT")
    ops = getattr(lib.ops, library.ns)

    class Surprising(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return ops.custom(x)

        @staticmethod
        def backward(ctx, grad):
            return grad * 10

    for name, key in (("implicit", "CompositeImplicitAutograd"), ("plain", "CPU"), ("custom", "CPU")):
        library.define(f"{name}(Tensor x) -> Tensor")
        lib.library.impl(library, name, key)(lambda x: x * x)
    library.impl("custom", lambda x: Surprising.apply(x) if lib.is_grad_enabled() else x * x, "Autograd")
    library.impl("custom", lambda x: x.new_empty(5), "Meta")
    x, meta = leaf(lib), lib.ones(2, device="meta")
    grads = [lib.autograd.grad(f(x).sum(), x) for f in (ops.implicit, ops.plain, ops.custom)]
    with lib.inference_mode():
        return grads, list(ops.implicit(meta).shape), list(ops.custom(meta).shape)


@works
def define_and_impl(lib):
    namespace = fresh()
    lib.library.define(f"{namespace}::twice", "(Tensor(a!) x) -> ()")

    @lib.library.impl(f"{namespace}::twice", "cpu")
    def _(x):
        x.mul_(2)

    x = lib.ones(2)
    return getattr(lib.ops, namespace).twice(x), x


@works
def inferred_schemas(lib):
    def f(
        a: lib.Tensor,
        b: typing.Optional[lib.Tensor],  # noqa: UP045
        c: list[int],
        d: "list[float] | None",
        e: Sequence[lib.Tensor | None],
        g: list[lib.Tensor],
        h: int | float | bool = 1,
        *,
        i: str = "mean",
        j: lib.dtype = lib.float16,
        k: lib.device | None = None,
    ) -> tuple[lib.Tensor, list[lib.Tensor], int]: ...

    return [lib.library.infer_schema(f, mutates_args=names, op_name="f") for names in ((), ("b", "g"), "unknown")]


fails.update(
    no_derivative=lambda lib: opaque(lib, lambda x: x * 2)(leaf(lib)).sum().backward(),
    no_fake=lambda lib: opaque(lib, lambda x: x * 2)(lib.ones(1, device="meta")),
    no_kernel=lambda lib: opaque(lib, lambda x: x * 2, device_types="cuda")(lib.ones(1)),
    returns_its_input=lambda lib: opaque(lib, lambda x: x)(lib.ones(1)),
    returns_a_view=lambda lib: opaque(lib, lambda x: x[1:])(lib.ones(2)),
    returns_a_string=lambda lib: opaque(lib, lambda x: "x")(lib.ones(1)),
    unannotated=lambda lib: lib.library.custom_op("shapes::bad", lambda x: x, mutates_args=()),
    no_namespace=lambda lib: lib.library.define("bad", "(Tensor x) -> Tensor"),
    disagreeing_writes=lambda lib: opaque(lib, lambda x: x, mutates=("x",)),
    derivative_of_a_write=lambda lib: opaque(lib, print, "(Tensor(a!) x) -> ()", ("x",)).register_autograd(print),
    unknown_type=lambda lib: lib.library.Library(fresh(), "DEF").define("f(Tensr x -> Tensor"),
    unknown_key=lambda lib: lib.library.Library(fresh(), "DEF").impl("f", print, "Abacus"),
    unknown_kind=lambda lib: lib.library.Library(fresh(), "def"),
    unknown_operator=lambda lib: lib.ops.shapes.nothing,
)


@fails
def write_to_a_saved_tensor(lib):
    saved = lib.ones(3)
    product = leaf(lib) * saved
    opaque(lib, lambda x: None, "(Tensor(a!) x) -> ()", ("x",))(saved)
    product.sum().backward()


@fails
def too_few_gradients(lib):
    operator = opaque(lib, lambda x, y: x + y, "(Tensor x, Tensor y) -> Tensor")
    operator.register_autograd(lambda ctx, grad: grad)
    operator(leaf(lib), leaf(lib)).sum().backward()


@each(works)
def test_same_outcome(scenario):
    same_outcome(scenario)


@each(fails)
def test_same_error(scenario):
    same_error(scenario)


def test_a_graph_keeps_no_input_that_was_not_saved():
    operator = opaque(rushlight, lambda x: x * 2)
    operator.register_autograd(lambda ctx, grad: grad * 2)
    x = leaf(rushlight) + 1
    result, input = operator(x), weakref.ref(x)
    del x
    assert input() is None
    assert result.requires_grad


def test_a_fake_may_come_before_its_operator():
    rushlight.library.register_fake("early::f")(lambda x: x.new_empty(4))
    assert not hasattr(rushlight.ops.early, "f")
    rushlight.library.define("early::f", "(Tensor x) -> Tensor")
    assert rushlight.ops.early.f(rushlight.ones(1, device="meta")).shape == (4,)


def test_a_kernel_that_autograd_cannot_follow_raises_in_backward():
    rushlight.library.define("shapes::hidden", "(Tensor x) -> Tensor")
    rushlight.library.impl("shapes::hidden", "default", lambda x: rushlight.tensor(x.tolist()))
    with pytest.raises(RuntimeError, match="register_autograd"):
        rushlight.ops.shapes.hidden(leaf(rushlight)).sum().backward()


def test_a_gradient_that_is_no_tensor_is_not_dropped():
    operator = opaque(rushlight, lambda x: x * 2)
    operator.register_autograd(lambda ctx, grad: grad.numpy() * 2)
    with pytest.raises(TypeError, match="ndarray"):
        operator(leaf(rushlight)).sum().backward()


def test_our_own_kernels_cannot_be_replaced():
    with pytest.raises(NotImplementedError, match="aten::add"):
        rushlight.library.Library("aten", "IMPL").impl("add.Tensor", print, "CPU")


def test_opcheck_names_what_is_wrong():
    opcheck, x = rushlight.library.opcheck, leaf(rushlight)
    assert set(opcheck(cube(rushlight), (x,), {"shift": 1}).values()) == {"SUCCESS"}
    careless = opaque(rushlight, lambda x: x.mul_(2) + 1)
    careless.register_fake(lambda x: x.new_empty(1))
    outcomes = [str(error) for error in opcheck(careless, (x,), raise_exception=False).values()]
    assert all(words in text for words, text in zip(("wrote to `x`", "no derivative", "[1]"), outcomes, strict=True))
    assert x.tolist() == [1, -2, 3]
    with pytest.raises(Exception, match="test_schema"):
        opcheck(careless, (x,))
