"""`Module` and the containers. Most tests are programs that must return the same in PyTorch."""

import copy
import gc
import io
import pickle
import subprocess
import sys
import weakref
from collections import OrderedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rushlight
from rushlight import nn
from tests.nn_support import as_in_pytorch, both_refuse, evaluate, state
from tests.support import assert_same, pytorch


def model_of(lib):
    model = lib.nn.Sequential(lib.nn.Linear(2, 3), lib.nn.BatchNorm1d(3), lib.nn.Sequential(lib.nn.Linear(3, 3)))
    model.register_buffer("scratch", lib.ones(2), persistent=False)
    model[2].append(model[2][0])
    return model


def names(pairs):
    return [name for name, _ in pairs]


@as_in_pytorch
def test_walks(lib):
    model = model_of(lib)
    walks = model.named_parameters, model.named_buffers, model.named_modules
    return (
        [names(walk(prefix="top", remove_duplicate=once)) for walk in walks for once in (True, False)],
        names(model[2].named_children()),
        names(model.named_buffers(recurse=False)),
        model.get_parameter("2.1.bias"),
        model.get_buffer("1.running_var"),
        repr(model.get_submodule("2")),
        list(model.state_dict()._metadata.items()),
        state(model),
    )


@as_in_pytorch
def test_assignment_moves_a_name_between_kinds(lib):
    module, seen = lib.nn.Module(), []
    for value in (lib.nn.Buffer(lib.ones(1), persistent=False), lib.ones(2), None, lib.nn.ReLU(), None):
        module.a = value
        seen.append((repr(module.a), list(module._buffers), list(module._modules), list(module.state_dict())))
    module.a = lib.nn.Parameter(lib.ones(1))
    seen.append((list(module._modules), list(module.state_dict()), "a" in dir(module)))
    del module.a
    return seen, hasattr(module, "a")


EDITS = [
    lambda d, key, value: d.__setitem__(key, value),
    lambda d, key, value: d.pop(key, None),
    lambda d, key, value: d.setdefault(key, value),
    lambda d, key, value: d.update({key: value}),
    lambda d, key, value: d.__ior__({key: value}),
    lambda d, key, value: d and d.popitem(),
    lambda d, key, value: key in d and d.__delitem__(key),
    lambda d, key, value: d.clear(),
]


@given(st.lists(st.tuples(st.sampled_from(["_parameters", "_buffers"]), st.sampled_from(EDITS), st.sampled_from("ab"))))
def test_attributes_follow_direct_edits_of_the_mappings(edits):
    module = nn.Module()
    twin = copy.copy(module)
    for kind, edit, key in edits:
        edit(getattr(module, kind), key, object())
        for name in "ab":
            expected = {**module._buffers, **module._parameters}.get(name)
            assert getattr(module, name, None) is getattr(twin, name, None) is vars(module).get(name) is expected


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_copies_are_independent_and_still_write_through(copier):
    layer = nn.Linear(2, 2)
    twin = copier(layer)
    assert twin.weight is twin._parameters["weight"] is not layer.weight
    twin._parameters["bias"] = None
    twin._forward_hooks[0] = lambda *_: "hooked"
    assert twin.bias is None
    assert twin(rushlight.ones(2)) == "hooked"
    assert layer(rushlight.ones(2)).shape == layer.bias.shape


@as_in_pytorch
def test_replacing_the_mappings_or_borrowing_the_dict(lib):
    model = model_of(lib)
    model._modules = OrderedDict(only=model[1])
    borrower = lib.nn.BatchNorm1d.__new__(lib.nn.BatchNorm1d)
    borrower.__dict__.update(model.only.__dict__)
    borrower.double()
    return hasattr(model, "0"), borrower.running_mean, model.only.running_mean


@as_in_pytorch
def test_a_member_does_not_hide_a_method(lib):
    module = lib.nn.Module()
    module.train = lib.nn.ReLU()
    return module.eval().training, list(module._modules)


@as_in_pytorch
def test_subclasses_can_forward_attributes(lib):
    class Wrapper(lib.nn.Module):
        def __getattr__(self, name):
            try:
                return super().__getattr__(name)
            except AttributeError:
                return getattr(self.inner, name)

    class Derived(Wrapper):
        pass

    wrapper = Derived()
    wrapper.inner = lib.nn.Linear(2, 3)
    return wrapper.out_features, wrapper.bias, wrapper.__getattr__("inner") is wrapper.inner


def test_a_subclass_that_restores_its_own_state_finds_its_members():
    class Restoring(nn.Linear):
        def __setstate__(self, state):
            vars(self).update(state)

    layer, x = Restoring(2, 2), rushlight.ones(2)
    assert_same(copy.deepcopy(layer)(x), layer(x))


def test_a_module_is_freed_without_the_cycle_collector():
    model = model_of(rushlight)
    model.register_load_state_dict_pre_hook(print)
    model.register_forward_hook(print)
    weight = weakref.ref(model[0].weight)
    gc.disable()
    try:
        del model
        assert weight() is None
    finally:
        gc.enable()


@as_in_pytorch
def test_forward_hooks(lib):
    seen, layer, hooks = [], lib.nn.Linear(2, 2), lib.nn.modules.module
    model, x = lib.nn.Sequential(layer), lib.ones(2)
    handles = [
        layer.register_forward_pre_hook(lambda m, args: args[0] * 2),
        layer.register_forward_pre_hook(lambda m, args, kw: ((args[0] + 1,), kw), prepend=True, with_kwargs=True),
        layer.register_forward_hook(lambda m, args, kw, out: out + args[0], with_kwargs=True),
        layer.register_forward_hook(lambda m, args, out: out * 3, prepend=True),
        hooks.register_module_forward_hook(lambda m, args, out: out - 1),
        hooks.register_module_forward_pre_hook(lambda m, args: seen.append(type(m).__name__)),
    ]
    for handle in handles:
        seen.append(model(x))
        handle.remove()
    seen += [model(x), layer(input=x)]
    layer._forward_hooks = replaced = OrderedDict()
    seen.append(model(x))
    replaced[0] = lambda m, args, out: -out
    return seen, model(x)


@as_in_pytorch
def test_always_call_hooks_run_after_an_error(lib):
    seen, layer = [], lib.nn.Linear(2, 2)
    layer.register_forward_hook(lambda m, args, out: seen.append("usual"))
    layer.register_forward_hook(lambda m, args, out: seen.append(out), always_call=True)
    with pytest.raises(RuntimeError):
        layer(lib.ones(3))
    return seen


@as_in_pytorch
def test_sequential_respects_a_custom_call(lib):
    class Loud(lib.nn.Identity):
        def __call__(self, x):
            return super().__call__(x) + 1

    return lib.nn.Sequential(Loud(), Loud())(lib.zeros(1))


@as_in_pytorch
def test_backward_hooks(lib):
    class Pair(lib.nn.Module):
        def forward(self, a, factor, b):
            return a * b * factor, "label", a + 1

    seen, module, layer, old = [], Pair(), lib.nn.Linear(2, 2), lib.nn.Sigmoid()
    module.register_full_backward_pre_hook(lambda m, out: (out[0] * 2, None, out[2]))
    module.register_full_backward_hook(lambda m, into, out: seen.append((into, out)))
    module.register_full_backward_hook(lambda m, into, out: (into[0] + 1, None, None), prepend=True)
    layer.register_full_backward_hook(lambda m, into, out: seen.append((into, out)))
    old.register_backward_hook(lambda m, into, out: (into[0] * 5,))
    product, _, shifted = module(layer(lib.ones(2)), 3, lib.rand(2))
    old(product + shifted).sum().backward()
    return seen, layer.weight.grad


@as_in_pytorch
def test_registration_hooks(lib):
    hooks, seen = lib.nn.modules.module, []
    with (
        hooks.register_module_parameter_registration_hook(lambda m, name, p: lib.nn.Parameter(p.detach()[:1])),
        hooks.register_module_buffer_registration_hook(lambda m, name, b: seen.append(name)),
        hooks.register_module_module_registration_hook(lambda m, name, child: seen.append(name)),
    ):
        model = lib.nn.Sequential(lib.nn.BatchNorm1d(3))
    return seen, model[0].weight


@as_in_pytorch
def test_loading(lib):
    source, target = model_of(lib), model_of(lib)
    saved = source.state_dict()
    perfect = repr(target.load_state_dict(saved))
    del saved["0.bias"]
    saved.update({"0.extra": 1, "9.weight": 2, "scratch": 3, "1.weight.deep": 4})
    report = target.load_state_dict(saved, strict=False)
    return perfect, repr(report), state(target), target[0].weight.data_ptr() == source[0].weight.data_ptr()


@as_in_pytorch
def test_loading_by_assignment(lib):
    saved = lib.nn.Linear(2, 3).double().state_dict()
    layer = lib.nn.Linear(2, 3, device="meta")
    layer.bias.requires_grad_(False)
    layer.load_state_dict(saved, assign=True)
    return [(p, p.requires_grad, p.data_ptr() == saved[name].data_ptr()) for name, p in layer.named_parameters()]


@as_in_pytorch
def test_loading_old_batch_norms_and_lazy_layers(lib):
    saved = dict(lib.nn.Sequential(lib.nn.Linear(2, 3), lib.nn.BatchNorm1d(3)).state_dict())
    del saved["1.num_batches_tracked"]
    lazy = copy.deepcopy(lib.nn.Sequential(lib.nn.LazyLinear(3), lib.nn.BatchNorm1d(3)))
    lazy.load_state_dict(saved)
    return lazy(lib.rand(4, 2)), repr(lazy), len(lazy[0]._forward_pre_hooks)


@as_in_pytorch
def test_state_hooks_and_extra_state(lib):
    seen = []

    class Noted(lib.nn.Linear):
        def get_extra_state(self):
            return "note"

        def set_extra_state(self, state):
            seen.append(state)

    layer = Noted(1, 1)
    layer.register_state_dict_pre_hook(lambda m, prefix, keep_vars: seen.append(prefix))
    layer.register_state_dict_post_hook(lambda m, entries, prefix, facts: entries.update(old=entries.pop("0.bias")))
    layer.register_load_state_dict_pre_hook(lambda m, entries, *rest: seen.append((m is layer, list(entries))))
    layer.register_load_state_dict_post_hook(lambda m, keys: keys.missing_keys.clear())
    model = lib.nn.Sequential(layer)
    return repr(model.load_state_dict(model.state_dict(), strict=False)), seen


def test_a_failed_load_names_every_problem():
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*'bias'.*Unexpected.*'other'.*size mismatch for weight"):
        nn.Linear(2, 2).load_state_dict({"weight": rushlight.ones(3), "other": 1})


@as_in_pytorch
def test_conversion(lib):
    model, seen = model_of(lib), []
    weight = model[0].weight
    model(lib.rand(4, 2)).square().sum().backward()
    for convert in (model.double, lambda: model.to(lib.ones(1)), lambda: model.to("cpu", lib.float64), model.float):
        convert()
        seen.append((weight is model[0].weight, str(weight.grad.dtype), [str(b.dtype) for b in model.buffers()]))
    model.zero_grad(set_to_none=False)
    seen += [weight.grad, model.to("meta")[0].weight.is_meta, weight.is_meta]
    model.to_empty(device="cpu").requires_grad_(False).zero_grad()
    image_layer = lib.nn.Conv2d(2, 3, 2).to(memory_format=lib.channels_last)
    return seen, [(p.is_meta, p.requires_grad, p.grad) for p in model.parameters()], image_layer.weight.stride()


@as_in_pytorch
def test_sequences(lib):
    nn, seen = lib.nn, []
    for items in (nn.Sequential(nn.ReLU(), nn.Tanh()), nn.ModuleList([nn.ReLU(), nn.Tanh()])):
        items.append(nn.Tanh()).extend([nn.GELU(), nn.ELU()]).insert(1, nn.SiLU())
        items[-1] = nn.Mish()
        seen += [repr(items), repr(items[1:4]), repr(items.pop(0)), repr(items + items)]
        del items[::2]
        seen += [repr(items), len(items), repr(getattr(items, "1")), hasattr(items, "2")]
    named = nn.Sequential(OrderedDict(a=nn.ReLU(), b=nn.Tanh()))
    named.set_submodule("a", nn.ELU())
    seen += [repr(named[1:]), repr(2 * named)]
    repeated = nn.Sequential(nn.ReLU(), nn.ELU())
    repeated *= 3
    return seen, repr(repeated)


def test_appending_to_a_slice_loses_no_module():
    tail = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.GELU())[1:].append(nn.ELU())
    assert [type(module) for module in tail] == [nn.Tanh, nn.GELU, nn.ELU]


@as_in_pytorch
def test_dicts_and_parameter_lists(lib):
    nn = lib.nn
    modules = nn.ModuleDict({"b": nn.ReLU(), "a": nn.Tanh()})
    modules.update([("c", nn.ELU())])
    table = nn.ParameterDict({"b": lib.ones(2, 3), "a": 3}) | nn.ParameterDict([("c", lib.ones(1))])
    table.setdefault("d", lib.ones(2))
    row = nn.ParameterList([lib.ones(2), "text"]).append(lib.zeros(1, 2))
    seen = [repr(modules.pop("a")), repr(modules), repr(table), repr(row), repr(row[1:]), state(table), state(row)]
    return seen, table.popitem(), table.pop("a"), table.get("z"), list(table.items()), list(reversed(table)), row[-1]


@as_in_pytorch
def test_parameters(lib):
    data = lib.ones(2)
    parameter, buffer = lib.nn.Parameter(data), lib.nn.Buffer(data)
    kinds = [isinstance(t, kind) for t in (data, parameter, buffer) for kind in (lib.nn.Parameter, lib.nn.Buffer)]
    sharing = parameter.data_ptr() == data.data_ptr()
    return kinds, sharing, vars(parameter) == {}, repr(parameter), repr(parameter * 2), repr(copy.deepcopy(parameter))


@pytest.mark.parametrize(
    "source", ["Sequential(Conv1d(3, 4, 1), BatchNorm1d(4), ReLU())", "LSTM(4, 2)", "TransformerEncoderLayer(4, 2, 6)"]
)
def test_whole_modules_travel_between_the_libraries(source):
    def result(lib, module):
        return module.eval()(lib.arange(24.0).view(2, 3, 4).sin())

    def send(module, sender, receiver):
        stream = io.BytesIO()
        sender.save(module, stream)
        return receiver.load(io.BytesIO(stream.getvalue()), weights_only=False)

    for sender, receiver in ((rushlight, pytorch()), (pytorch(), rushlight)):
        module = evaluate(sender, source)
        arrived = send(module, sender, receiver)
        assert isinstance(arrived, receiver.nn.Module)
        assert_same(result(receiver, arrived), result(sender, module))


def test_families_load_on_first_use():
    code = "import sys, rushlight.nn as nn; nn.Linear; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "rushlight.nn.modules.linear" in loaded
    assert not {"rushlight.nn.modules.conv", "rushlight.nn.utils", "numpy"} & set(loaded)


@pytest.mark.parametrize(
    "source",
    [
        "Module(1)",
        "Module()()",
        "Module().missing",
        "Module().train('yes')",
        "Module().to(lib.int64)",
        "setattr(Module.__new__(Module), 'a', Parameter())",
        "setattr(Linear(1, 1), 'weight', x(1, 1))",
        "setattr(Linear(1, 1), 'weight', ReLU())",
        "setattr(BatchNorm1d(1), 'running_mean', 0)",
        "setattr(Sequential(ReLU()), '0', 0)",
        "Module().register_buffer('a.b', None)",
        "Module().register_parameter('', None)",
        "Module().register_parameter('forward', None)",
        "Module().add_module(1, None)",
        "Module().add_module('a', 1)",
        "Linear(1, 1).get_submodule('weight')",
        "Linear(1, 1).get_buffer('weight')",
        "Linear(1, 1).set_submodule('new', ReLU(), strict=True)",
        "Linear(1, 1).load_state_dict([])",
        "Linear(1, 1).load_state_dict({'weight': 1, 'bias': x(1)})",
        "Sequential(ReLU())[1]",
        "Sequential(ReLU()) * 0",
        "Sequential([ReLU()])",
        "ModuleList([ReLU()])[-2]",
        "ModuleList(ReLU())",
        "ModuleDict({'keys': ReLU()})",
        "ParameterList(x(2))",
    ],
)
def test_refusals(source):
    both_refuse(source)
