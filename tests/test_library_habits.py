"""What published libraries do to PyTorch: overriding its classes, swapping tensors, and using private names."""

import contextlib
import importlib
import io
import subprocess
import sys

import pytest

import rushlight
from tests.scenarios import Scenarios, each, same_error, same_outcome

OUTCOMES = Scenarios(
    old_resize=lambda lib: (lib.arange(6.0).resize(2, 3), lib.arange(6.0).resize_as(lib.ones(3, 2))),
    volatile=lambda lib: lib.autograd.Variable(lib.ones(2), volatile=True),
    constraints_are_exported=lambda lib: (
        {"real", "interval", "Constraint"} <= set(lib.distributions.constraints.__all__)
    ),
)


@OUTCOMES
def gradient_by_its_private_name(lib):
    x = lib.zeros(2, requires_grad=True)
    x._grad = lib.ones(2)
    return x.grad, x._grad


@OUTCOMES
def containers_do_not_call_overrides_when_made(lib):
    def refuse(self, *args):
        raise AssertionError

    kinds = {"ModuleList": "extend", "ModuleDict": "update", "ParameterList": "extend", "ParameterDict": "update"}
    sizes = [len(type("Own", (getattr(lib.nn, kind),), {method: refuse})()) for kind, method in kinds.items()]
    layers = type("Own", (lib.nn.ModuleList,), {"append": refuse})([lib.nn.ReLU()])
    layers.insert(0, lib.nn.Tanh())
    return sizes, [type(layer).__name__ for layer in layers]


@OUTCOMES
def squashed_samples_are_squashed_once(lib):
    class Squashed(lib.distributions.Normal):
        def sample(self, sample_shape=()):
            return super().sample(sample_shape).tanh()

        def rsample(self, sample_shape=()):
            return super().rsample(sample_shape).tanh()

    return Squashed(lib.ones(2, requires_grad=True), 1e-9).sample()


@OUTCOMES
def swapped_tensors(lib):
    weight, other = lib.nn.Parameter(lib.ones(2)), lib.arange(3)
    weight.grad, weight.label = lib.full((2,), 5.0), "weight"
    lib.utils.swap_tensors(weight, other)
    return weight, other, other.grad, other.label, hasattr(weight, "label"), type(other).__name__


@OUTCOMES
def old_backward_hooks_get_one_gradient(lib):
    counts = []
    for layer in (lib.nn.BatchNorm2d(3), lib.nn.MaxPool2d(2)):
        layer.register_backward_hook(lambda _, grad_input, grad_output: counts.append(len(grad_output)))
        layer(lib.ones(2, 3, 2, 2, requires_grad=True)).sum().backward()
    return counts


@OUTCOMES
def attention_switches(lib):
    cuda = lib.backends.cuda
    with cuda.sdp_kernel(enable_flash=False):
        inside = cuda.flash_sdp_enabled(), cuda.math_sdp_enabled()
    attention = importlib.import_module(f"{lib.__name__}.nn.attention")
    with attention.sdpa_kernel(attention.SDPBackend.MATH):
        inside += cuda.flash_sdp_enabled(), cuda.math_sdp_enabled(), cuda.mem_efficient_sdp_enabled()
    return inside, cuda.flash_sdp_enabled(), lib.backends.mha.get_fastpath_enabled()


@each(OUTCOMES)
def test_outcome(scenario):
    same_outcome(scenario)


def test_an_unknown_stance_or_precision_is_refused():
    same_error(lambda lib: setattr(lib.backends.cuda.matmul, "fp32_precision", "half"))
    with pytest.raises(RuntimeError, match="stance must be"):
        rushlight.compiler.set_stance("sideways")


def test_a_swap_cannot_misdirect_a_gradient():
    x, factor = rushlight.ones(2, requires_grad=True), rushlight.ones(2)
    loss = (x * factor).sum()
    for tensor, words in (loss, "leaves"), (factor[:1], "view"), (x, "graph"):
        with pytest.raises(RuntimeError, match=words):
            rushlight.utils.swap_tensors(tensor, rushlight.zeros(2))
    rushlight.utils.swap_tensors(factor, rushlight.ones(5))
    with pytest.raises(RuntimeError, match=r"in.?place"):
        loss.backward()


def test_a_marked_attribute_is_its_value():
    assert rushlight.jit.Attribute(2.0, float) == 2.0


PRIVATE_NAMES = """
import torch, torch._dynamo, torch._tensor_str, torch._utils, torch.utils._foreach_utils
from torch import _C
parts = [torch.arange(4.0).view(2, 2), torch.ones(1), torch.arange(2)]
flat = torch._utils._flatten_dense_tensors(parts[:2])
print(flat, torch._utils._unflatten_dense_tensors(flat * 2, parts[:2]), torch._shape_as_tensor(parts[0]))
groups = torch.utils._foreach_utils._group_tensors_by_device_and_dtype([parts], with_indices=True)
print(sorted(map(str, groups.items())))
starts = torch._convert_indices_from_coo_to_csr(torch.tensor([0, 0, 2]), 4)
print(starts, torch._convert_indices_from_csr_to_coo(starts, torch.tensor([1, 3, 0]), transpose=True))
print(torch._tensor_str._add_suffixes("own(" + torch._tensor_str._tensor_str(parts[0], 4), ["a=1"], 4, False))
torch._assert_async(torch.tensor(True))
is_wrapped = lambda x: print(_C._functorch.is_functorch_wrapped_tensor(x))
is_wrapped(flat), torch.vmap(lambda x: is_wrapped(x) or x)(flat)
print(torch._C._len_torch_dispatch_stack(), torch._C._get_default_device(), type(torch.__config__.show()))
with torch._dynamo.config.patch(suppress_errors=True):
    print(torch._dynamo.config.suppress_errors)
print(torch._dynamo.config.suppress_errors)
import unittest
class Case(unittest.TestCase): __module__ = "cases"
print(torch._dynamo.config.patch(suppress_errors=True)(Case).failureException)
"""


def test_private_names_give_what_pytorchs_do():
    with contextlib.redirect_stdout(io.StringIO()) as expected:
        exec(PRIVATE_NAMES, {})
    found = subprocess.run([sys.executable, "-m", "rushlight", "-c", PRIVATE_NAMES], capture_output=True, text=True)
    assert found.stdout == expected.getvalue(), found.stderr
