"""The usual things that people build with subclasses, wrappers and modes, each run in PyTorch too."""

import collections
import copy
import functools
import math

import pytest
import torch.utils._mode_utils
import torch.utils._python_dispatch  # noqa: F401

import rushlight
from rushlight.interception.function_modes import DisableTorchFunctionSubclass, disabled_torch_function
from tests.scenarios import Scenarios, each, same_outcome

works = Scenarios()


def logging_class(lib, log):
    tree = lib.utils._pytree

    class Logged(lib.Tensor):
        __slots__ = ["elem"]
        __torch_function__ = (
            lib._C._disabled_torch_function_impl if lib.__name__ == "torch" else disabled_torch_function
        )

        @staticmethod
        def __new__(cls, elem):
            self = lib.Tensor._make_wrapper_subclass(
                cls,
                elem.size(),
                strides=elem.stride(),
                storage_offset=elem.storage_offset(),
                dtype=elem.dtype,
                layout=elem.layout,
                device=elem.device,
                requires_grad=elem.requires_grad,
            )
            self.elem = elem.detach()
            return self

        def __repr__(self):
            return super().__repr__(tensor_contents=f"{self.elem.tolist()}")

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            log.append(f"{func.__module__}.{func.__name__}".replace("rushlight", "torch"))
            args, kwargs = tree.tree_map_only(cls, lambda x: x.elem, (args, kwargs or {}))
            return tree.tree_map_only(lib.Tensor, cls, func(*args, **kwargs))

    return Logged


@works
def logging_forward_and_backward(lib):
    log = []
    x = logging_class(lib, log)(lib.tensor([1.0, 2.0], requires_grad=True))
    y = (x * x).exp()
    forward = list(log)
    y.backward(type(x)(lib.ones(2)))
    return forward, repr(x), y.elem, x.grad.elem


@works
def logging_through_many_operators(lib):
    logged, functional = logging_class(lib, []), lib.nn.functional
    programs = [
        lambda x: x[1, ::2],
        lambda x: x[lib.tensor([1, 0])],
        lambda x: x[x > 3],
        lambda x: x.t().reshape(-1),
        lambda x: x.max(1).values,
        lambda x: lib.cat(x.split(1)[::-1]),
        lambda x: x.double().contiguous(),
        lambda x: x.clone().add_(1).relu_(),
        lambda x: functional.layer_norm(x, (4,)),
        lambda x: functional.cross_entropy(x, lib.tensor([1, 2])),
        lambda x: functional.conv1d(x[None], lib.ones(1, 2, 2)),
        lambda x: functional.scaled_dot_product_attention(x[None], x[None], x[None]),
        lambda x: lib.einsum("ij,kj->ik", x, x),
        lambda x: x.softmax(0).var(1) + x.norm() + lib.zeros_like(x).sum(),
        lambda x: lib.where(x > 2, x, 0.5).cumsum(1).sort().values,
    ]
    outcomes = []
    for program in programs:
        x = logged((lib.arange(8.0).view(2, 4) * 0.75).requires_grad_())
        result = program(x)
        result.square().sum().backward()
        outcomes.append((result.elem.contiguous(), x.grad.elem.contiguous()))
    return outcomes


@works
def logging_writes(lib):
    logged = logging_class(lib, [])
    x = logged(lib.zeros(2, 3))
    x[0] = 1
    x[1, 1:] = lib.tensor([2.0, 3.0])
    x[x == 0] = 9
    x += 1
    x.view(-1)[0].mul_(5)
    return (
        x.elem,
        float(x[0, 0]),
        bool(x.sum() > 0),
        len(x),
        [row.elem for row in x],
        lib.equal(x, x),
        lib.allclose(x, x),
    )


@works
def logging_parameters_train(lib):
    logged, outcomes = logging_class(lib, []), []
    for optimizer_class in (lib.optim.SGD, lib.optim.Adam, lib.optim.RMSprop):
        layer = lib.nn.Linear(2, 1, bias=False)
        layer.weight = lib.nn.Parameter(logged(lib.ones(1, 2)))
        optimizer = optimizer_class(layer.parameters(), lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            layer(lib.tensor([[1.0, 2.0]])).square().sum().backward()
            lib.nn.utils.clip_grad_norm_(layer.parameters(), 5.0)
            optimizer.step()
        outcomes.append(layer.weight.elem)
    return outcomes


def quantised_class(lib):
    aten, aliasing = lib.ops.aten, lib.utils._python_dispatch.return_and_correct_aliasing

    class Quantised(lib.Tensor):
        def __new__(cls, codes, scale):
            return lib.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=scale.dtype, device=codes.device)

        def __init__(self, codes, scale):
            self.codes, self.scale = codes, scale

        def __tensor_flatten__(self):
            return ["codes", "scale"], None

        @classmethod
        def __tensor_unflatten__(cls, parts, context, size, stride):
            return cls(parts["codes"], parts["scale"])

        def __repr__(self):
            return f"Quantised({self.codes.tolist()}, {self.dtype})"

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is lib.nn.functional.linear:
                return func(args[0], args[1].codes * args[1].scale, *args[2:])
            with subclass_guard(lib):
                return func(*args, **(kwargs or {}))

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            self = args[0]
            if func in (aten.detach.default, aten.clone.default):
                return aliasing(func, args, kwargs, cls(func(self.codes), func(self.scale)))
            if func is aten._to_copy.default:
                codes = self.codes.to(kwargs.get("device", self.device))
                return aliasing(func, args, kwargs, cls(codes, func(self.scale, **kwargs)))
            if func is aten.copy_.default:
                self.codes.copy_(args[1].codes)
                self.scale.copy_(args[1].scale)
                return self
            raise NotImplementedError(func)

    return Quantised


def subclass_guard(lib):
    if lib.__name__ == "torch":
        return lib._C.DisableTorchFunctionSubclass()
    return DisableTorchFunctionSubclass()


def quantised_layer(lib, kind, scale=0.5):
    layer = lib.nn.Linear(2, 2)
    layer.bias.data.fill_(1)
    weight = kind(lib.tensor([[1, -2], [3, 4]], dtype=lib.int8), lib.tensor(scale))
    layer.weight = lib.nn.Parameter(weight, requires_grad=False)
    return layer


@works
def quantised_weight_in_a_layer(lib):
    layer, x = quantised_layer(lib, quantised_class(lib)), lib.ones(1, 2, requires_grad=True)
    y = layer(x)
    y.sum().backward()
    facts = type(layer.weight).__name__, isinstance(layer.weight, lib.nn.Parameter), repr(layer.weight), repr(layer)
    return y, x.grad, layer.bias.grad, facts, [name for name, _ in layer.named_parameters()]


@works
def quantised_weight_is_copied_and_loaded(lib):
    kind = quantised_class(lib)
    layer = quantised_layer(lib, kind)
    twin = copy.deepcopy(layer)
    layer.load_state_dict(quantised_layer(lib, kind, 2.0).state_dict())
    other = quantised_layer(lib, kind, 3.0)
    other.load_state_dict(twin.state_dict(), assign=True)
    return [module(lib.ones(1, 2)) for module in (layer, twin, other)], isinstance(twin.weight, lib.nn.Parameter)


@works
def quantised_weight_is_converted(lib):
    layer = quantised_layer(lib, quantised_class(lib)).double()
    result = layer(lib.ones(1, 2, dtype=lib.float64))
    facts = layer.weight.dtype, layer.weight.scale.dtype, isinstance(layer.weight, lib.nn.Parameter)
    return result, facts, layer.to("meta").weight.codes.device


@works
def counting_operations(lib):
    aten, counts = lib.ops.aten, collections.Counter()
    formulas = {
        aten.mm: lambda args, out: out.numel() * args[0].shape[-1],
        aten.bmm: lambda args, out: out.numel() * args[0].shape[-1],
        aten.addmm: lambda args, out: out.numel() * args[1].shape[-1],
        aten.convolution: lambda args, out: (args[0] if args[6] else out).numel() * math.prod(args[1].shape[1:]),
        aten.convolution_backward: lambda args, out: (
            args[1 if args[7] else 0].numel() * math.prod(args[2].shape[1:]) * sum(args[-1][:2])
        ),
    }

    class Counter(lib.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            out = func(*args, **(kwargs or {}))
            if func._overloadpacket in formulas:
                counts[func._overloadpacket.__name__.removesuffix("_backward")] += 2 * formulas[func._overloadpacket](
                    args, out
                )
            return out

    nn = lib.nn
    model = nn.Sequential(
        nn.Conv2d(1, 2, 2, 2),
        nn.ConvTranspose2d(2, 2, 2),
        nn.ReLU(),
        nn.Flatten(2),
        nn.Linear(9, 4),
        nn.Linear(4, 3, bias=False),
    )
    with Counter():
        y = model(lib.ones(5, 1, 5, 5))
        (y @ y.mT).sum().backward()
    return sorted(counts.items())


@works
def diagonal_duck(lib):
    handled = {}

    def implements(function):
        return lambda body: handled.setdefault(function, functools.wraps(function)(body))

    class Diagonal:
        def __init__(self, size, value):
            self.size, self.value = size, value

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func in handled:
                return handled[func](*args, **(kwargs or {}))
            dense = lib.utils._pytree.tree_map_only(cls, lambda d: d.value * lib.eye(d.size), (args, kwargs or {}))
            return func(*dense[0], **dense[1])

    @implements(lib.mean)
    def mean(input):
        return input.value / input.size

    d, x, functional = Diagonal(2, 3.0), lib.ones(2, 2), lib.nn.functional
    return [
        (lib.mean(d), lib.mean(input=d), lib.add(x, d, alpha=2), x + d, d * x, x @ d, x.mul(d), x == d),
        (lib.cat([x, d]), lib.stack((d, d)), lib.einsum("ij,jk", d, x), lib.norm(d), lib.split(d, 1)),
        (functional.relu(d), functional.softmax(d, dim=0), functional.linear(x, d), functional.mse_loss(x, d)),
        (functional.pad(d, (1, 0)), functional.dropout(d, 0.0), functional.layer_norm(d, (2,)), lib.linalg.norm(d)),
        (lib.overrides.is_tensor_like(d), lib.zeros_like(d), lib.where(x > 0, d, x)),
    ]


@works
def subclass_with_metadata(lib):
    class Labelled(lib.Tensor):
        def __new__(cls, data, label):
            self = lib.as_tensor(data).as_subclass(cls)
            self.label = label
            return self

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs)
            sources = [x for x in lib.utils._pytree.tree_leaves(args) if hasattr(x, "label")]
            for item in lib.utils._pytree.tree_leaves(result):
                if isinstance(item, cls) and sources:
                    item.label = sources[0].label
            return result

    x = Labelled([[1.0, 2.0], [3.0, 4.0]], "volts")
    results = [x + 1, 2 - x, -x, x.T, x[0], x.sum(), lib.cat([x, x]), x.max(0).values, x.to(lib.int32), *x.unbind()]
    results += [lib.nn.Linear(2, 1)(x), x.clone().requires_grad_(), x.detach(), x.new_zeros(1), x.half()]
    return [(type(result).__name__, getattr(result, "label", None)) for result in results], repr(x)


@works
def products_arrive_in_pytorchs_parts(lib):
    seen, outcomes = [], []

    class Note(lib.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func.overloadpacket.__name__)
            return func(*args, **kwargs)

    for shapes in [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((4, 2, 3), (3, 2)), ((4, 1, 2, 3), (2, 3, 2))]:
        x, y = lib.ones(shapes[0], requires_grad=True), lib.ones(shapes[1])
        with Note():
            product = x @ y
            repr(y)
        outcomes.append(([name for name in seen if name in ("dot", "mv", "mm", "bmm", "matmul", "abs")], product))
        product.mul_(2).sum().backward()
        outcomes.append(x.grad)
        seen.clear()
    return outcomes


@works
def subclass_that_holds_its_own_elements(lib):
    log = []

    class Noted(lib.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            log.append(func)
            with lib.utils._mode_utils.no_dispatch():
                return lib.Tensor._make_subclass(cls, func(*args, **kwargs))

    x = lib.Tensor._make_subclass(Noted, lib.tensor([1.0, 2.0]), True)
    y = (x * 3).sin()
    names = list(log)
    y.sum().backward()
    with lib.utils._mode_utils.no_dispatch():
        return names, type(y).__name__, lib.zeros(2).add(x.grad)


@works
def wrapper_data_initialisers_and_conversion(lib):
    logged, layer = logging_class(lib, []), lib.nn.Linear(2, 2, bias=False)
    layer.weight = lib.nn.Parameter(logged(lib.zeros(2, 2)))
    lib.manual_seed(0)
    lib.nn.init.kaiming_uniform_(layer.weight)
    layer.weight.data.mul_(2)
    layer.weight.data[0].copy_(lib.ones(2))
    return layer.weight.elem, type(layer.weight.data).__name__, layer.state_dict()["weight"].elem


@each(works)
def test_same_outcome(scenario):
    same_outcome(scenario)


def test_converting_a_module_converts_what_a_wrappers_slots_hold():
    layer = rushlight.nn.Linear(2, 2, bias=False)
    weight = layer.weight = rushlight.nn.Parameter(logging_class(rushlight, [])(rushlight.ones(2, 2)))
    assert layer.double().weight is weight
    assert (weight.dtype, weight.elem.dtype) == (rushlight.float64, rushlight.float64)


def test_a_subclass_with_one_element_can_be_formatted():
    assert f"{rushlight.nn.Parameter(rushlight.tensor(0.25)):.1%}" == "25.0%"


def test_a_wrapper_prints_and_refuses_numpy_without_methods_of_its_own():
    wrapper = logging_class(rushlight, [])(rushlight.ones(2))
    assert rushlight.Tensor.__repr__(wrapper) == "Logged(...)"
    with pytest.raises(RuntimeError, match="unwrap"):
        wrapper.numpy()
