"""The names in `ops.aten` are PyTorch's, and a dispatch mode sees calls that PyTorch's operators would take."""

import pytest
import torch

import rushlight
from rushlight.declare.registry import DECLARATIONS
from rushlight.interception.namespaces import overloads_of
from rushlight.utils._python_dispatch import TorchDispatchMode
from tests.harness import about, for_records, invoke
from tests.support import dtype_name, is_tensor, make_arguments, replace_leaves, tensors_in, to_torch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def counterpart(overload):
    return getattr(getattr(torch.ops.aten, overload.overloadpacket.__name__, None), overload._overloadname, None)


def test_every_name_is_pytorchs():
    offered = {overload for each in DECLARATIONS for form in overloads_of(each).values() for overload in form}
    in_aten = [overload for overload in offered if overload.namespace == "aten"]
    assert len(in_aten) > 500
    assert sorted(str(overload) for overload in in_aten if counterpart(overload) is None) == []


def test_what_pytorch_lacks_is_in_our_own_namespace():
    for name in ("class_loss", "interpolate"):
        assert hasattr(rushlight.ops.rushlight, name) and not hasattr(rushlight.ops.aten, name)


def in_pytorch(leaf):
    if is_tensor(leaf) and leaf.is_meta:
        return torch.empty(leaf.shape, dtype=in_pytorch(leaf.dtype), device="meta")
    if is_tensor(leaf):
        return to_torch(leaf.detach())
    if isinstance(leaf, rushlight.dtype | rushlight.layout | rushlight.memory_format):
        return getattr(torch, str(leaf).rpartition(".")[2])
    if isinstance(leaf, rushlight.device):
        return torch.device(str(leaf))
    return torch.Generator() if isinstance(leaf, rushlight.Generator) else leaf


class Log(TorchDispatchMode):
    def __init__(self):
        self.calls = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs)
        if func.namespace == "aten" and "as_strided" not in func.__name__:  # a copy lacks the storage around it
            self.calls[func, len(args), *kwargs] = args, kwargs, described(result)
        return result


def described(result):
    return [(tuple(tensor.shape), dtype_name(tensor)) for tensor in tensors_in(result)]


REPLAYED = set()


@for_records()
def test_reported_calls_fit_pytorchs_schemas(record):
    log = Log()
    for call in record.calls:
        arguments = make_arguments(rushlight, call, record.usual_dtype(call))
        with about(call), log:
            invoke(rushlight, record, arguments)
    for key in log.calls.keys() - REPLAYED:
        REPLAYED.add(key)
        args, kwargs, expected = log.calls[key]
        with about(*key):
            args, kwargs = replace_leaves((args, kwargs), in_pytorch)
            assert described(counterpart(key[0])(*args, **kwargs)) == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x + 1, x.eq(1), x.eq(x), x.pow(2), 2**x, x**x, x.lerp(x, 0.5), x.clone().pow_(2), x.clone().div_(2)),
        lambda x: (x.sum(), x.sum(0), x.mean(), x.mean(1), x.max(), x.max(0), x.clamp(0, 1), x.nonzero()),
        lambda x: (x[0], x[:, 1:], x.t(), x.transpose(0, 1), x.swapaxes(0, 1), x.unbind(), x.squeeze(), x.view(4)),
    ],
)
def test_a_mode_sees_pytorchs_names(function):
    def names(library):
        seen, input = [], library.ones(2, 2)

        class Names(library.utils._python_dispatch.TorchDispatchMode):
            def __torch_dispatch__(self, func, types, args=(), kwargs=None):
                seen.append(str(func))
                return func(*args, **(kwargs or {}))

        with Names():
            function(input)
        return seen

    assert names(rushlight) == names(torch)
