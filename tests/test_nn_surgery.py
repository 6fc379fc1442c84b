"""The tools that rework a model: orthogonality, pruning, fusion, and calls with other weights."""

import io

import pytest

import rushlight
from rushlight import nn
from tests.nn_support import agree, as_in_pytorch, both_refuse, evaluate, state
from tests.support import assert_same, pytorch


def holding(library, *shape, dtype=None):
    module = library.nn.Module()
    module.weight = library.nn.Parameter(library.randn(shape, dtype=dtype or library.float64))
    return module


@pytest.mark.parametrize("trivialized", [True, False])
@pytest.mark.parametrize("kind", [None, "matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("shape", [(3, 3), (5, 2), (2, 2, 4)], ids=str)
def test_orthogonal(shape, kind, trivialized):
    def program(library):
        module = holding(library, *shape)
        library.nn.utils.parametrizations.orthogonal(module, orthogonal_map=kind, use_trivialization=trivialized)
        optimizer, seen = library.optim.SGD(module.parameters(), 0.3), [module.weight.detach()]
        for _ in range(2):
            optimizer.zero_grad()
            (module.weight * library.rand(shape)).sum().backward()
            optimizer.step()
        return seen, module.weight.detach(), state(module)

    agree(program)


@as_in_pytorch
def test_orthogonal_complex(library):
    module = holding(library, 2, 4, dtype=library.complex128)
    library.nn.utils.parametrizations.orthogonal(module)
    module.weight.real.sum().backward()
    return module.weight.detach(), module.parametrizations.weight.original.grad


def test_orthogonal_survives_assignment_and_weight_decay():
    layer, wanted = nn.utils.parametrizations.orthogonal(nn.Linear(2, 4)), nn.init.orthogonal_(rushlight.empty(4, 2))
    layer.weight = wanted
    layer.parametrizations.weight.original.data.mul_(0.9)
    assert_same(layer.weight.detach(), wanted)


def pruning(library):
    return __import__(f"{library.__name__}.nn.utils.prune", fromlist=["prune"])


PRUNINGS = [
    "identity(m, 'weight')",
    "random_unstructured(m, 'weight', 0.3)",
    "l1_unstructured(m, 'weight', 5)",
    "l1_unstructured(m, 'weight', 0.25, x(4, 3, 5))",
    "random_structured(m, 'weight', 1, 0)",
    "ln_structured(m, 'weight', 0.4, 2, -1)",
    "ln_structured(m, 'weight', 1, float('inf'), 1, x(4, 3, 5))",
    "custom_from_mask(m, 'weight', x(4, 3, 5) > -1)",
    "global_unstructured([(m, 'weight'), (m, 'bias')], prune.L1Unstructured, amount=0.4)",
]


@pytest.mark.parametrize("call", PRUNINGS)
def test_pruning(call):
    def program(library):
        prune, layer, seen = pruning(library), library.nn.Conv1d(3, 4, 5), []
        for step in (call, PRUNINGS[2], call):
            evaluate(library, f"prune.{step}", prune=prune, m=layer)
            seen.append((state(layer), layer.weight.detach()))
        layer(library.rand(3, 6)).sum().backward()
        seen += [layer.weight_orig.grad, prune.is_pruned(layer), [len(h) for h in layer._forward_pre_hooks.values()]]
        return seen, state(prune.remove(layer, "weight")), prune.is_pruned(layer)

    agree(program)


@pytest.mark.parametrize(
    "call",
    [
        "l1_unstructured(Linear(2, 2), 'weight', 1.5)",
        "l1_unstructured(Linear(2, 2), 'weight', 5)",
        "l1_unstructured(Linear(2, 2), 'weight', 1, x(3))",
        "ln_structured(Linear(2, 2), 'bias', 1, 2, 0)",
        "remove(Linear(2, 2), 'weight')",
    ],
)
def test_refused_pruning(call):
    pruning(pytorch())
    both_refuse(f"utils.prune.{call}")


@pytest.mark.parametrize(
    ("layer", "fuse", "shape"),
    [
        ("Conv1d(2, 3, 2)", "fuse_conv_bn_eval(m, n)", (4, 2, 5)),
        ("ConvTranspose1d(2, 3, 2, bias=False)", "fuse_conv_bn_eval(m, n, True)", (4, 2, 5)),
        ("Linear(2, 3)", "fuse_linear_bn_eval(m, n)", (4, 2)),
    ],
)
def test_fusion(layer, fuse, shape):
    def program(library):
        first, norm, x = evaluate(library, layer).eval(), library.nn.BatchNorm1d(3).eval(), library.rand(shape)
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            library.nn.init.uniform_(tensor)
        fused = evaluate(library, f"utils.{fuse}", m=first, n=norm)
        assert library.allclose(fused(x), norm(first(x)), atol=1e-5)
        return state(fused), fused.bias.requires_grad

    agree(program)


@pytest.mark.parametrize("tied", [True, False])
def test_functional_call(tied):
    def program(library):
        model = library.nn.Sequential(library.nn.Linear(2, 2), library.nn.BatchNorm1d(2), library.nn.Linear(2, 2))
        model[2].weight = model[0].weight
        given = {"0.weight": library.rand(2, 2, requires_grad=True), "1.running_mean": library.zeros(2)}
        result = library.nn.utils.stateless.functional_call(model, given, library.rand(3, 2), tie_weights=tied)
        result.square().sum().backward()
        return result, given["0.weight"].grad, given["1.running_mean"], state(model)

    agree(program)


def test_functional_call_restores_after_an_error():
    layer, call = nn.Linear(2, 2), nn.utils.stateless.functional_call
    weight = layer.weight
    with pytest.raises(RuntimeError):
        call(layer, {"weight": rushlight.ones(3, 3), "extra": weight}, rushlight.ones(2))
    with pytest.raises(RuntimeError, match=r"missing: \['bias'\]"):
        call(layer, {"weight": weight}, rushlight.ones(2), strict=True)
    assert layer.weight is weight and layer._parameters["weight"] is weight and not hasattr(layer, "extra")


@pytest.mark.parametrize(
    "call",
    [
        "max_pool1d_with_indices(x(2, 6), 2)",
        "max_pool2d_with_indices(x(2, 5, 5), 2, 2, 0, 1, True, False)",
        "max_pool3d_with_indices(x(1, 4, 4, 4), 2, return_indices=False)",
        "adaptive_max_pool2d_with_indices(x(2, 5, 5), 2, False)",
        "fractional_max_pool2d_with_indices(x(1, 2, 6, 6), 2, 3, None, False, lib.rand(1, 2, 2))",
    ],
)
def test_pools_with_indices(call):
    agree(evaluate, f"functional.{call}")


def test_data_parallel_honours_or_refuses_its_devices(no_gpu):
    assert nn.DataParallel(nn.Linear(2, 3), ["meta"])(rushlight.ones(2)).is_meta
    moved = nn.DataParallel(nn.Linear(2, 3), output_device="meta")
    assert moved(rushlight.ones(2)).is_meta and not moved.module.weight.is_meta
    with pytest.warns(UserWarning, match="no GPUs"):
        assert nn.DataParallel(nn.Identity(), [0, 1])(rushlight.ones(2)).is_cpu
    with pytest.raises(RuntimeError, match="no device 'cuda:0'"):
        nn.DataParallel(nn.Identity(), ["cuda:0"])
    with pytest.raises(NotImplementedError, match="one device"):
        nn.DataParallel(nn.Identity(), ["cpu", "meta"])


def test_compile_in_place():
    layer = nn.ReLU()
    layer.compile(mode="reduce-overhead")
    assert layer(rushlight.tensor([-1.0, 2.0])).tolist() == [0, 2]
    with pytest.raises(NotImplementedError):
        layer.compile(backend=print)


@pytest.mark.parametrize("from_pytorch", [True, False])
@pytest.mark.parametrize(
    "source",
    [
        "utils.spectral_norm(Linear(2, 3))",
        "utils.prune.l1_unstructured(utils.prune.identity(Linear(2, 3), 'weight'), 'weight', 2)",
        "DataParallel(Linear(2, 3))",
    ],
)
def test_whole_modules_cross_over(source, from_pytorch):
    writer, reader = (pytorch(), rushlight) if from_pytorch else (rushlight, pytorch())
    pruning(writer)
    module, stream = evaluate(writer, source), io.BytesIO()
    writer.save(module, stream)
    twin = reader.load(io.BytesIO(stream.getvalue()), weights_only=False)
    twin.load_state_dict(twin.state_dict())
    assert twin(reader.ones(2)).tolist() == pytest.approx(module(writer.ones(2)).tolist(), abs=1e-5)


@as_in_pytorch
def test_functional_call_with_several_dicts(library):
    parts = {"weight": library.rand(3, 2)}, {"bias": library.rand(3)}
    with pytest.raises(ValueError):
        library.func.functional_call(library.nn.Linear(2, 3), (*parts, parts[0]), library.rand(2))
    return library.func.functional_call(library.nn.Linear(2, 3), parts, library.rand(2), strict=True)
