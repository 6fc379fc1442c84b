"""Subclasses, `__torch_function__`, wrapper tensors, the two kinds of mode, and the default device."""

import copy
import io
import pickle
import threading

import pytest
import torch.utils._python_dispatch  # noqa: F401

import rushlight
from rushlight.utils._python_dispatch import TorchDispatchMode
from tests.scenarios import Scenarios, each, same_error, same_outcome

works = Scenarios()


class Tagged(rushlight.Tensor):
    pass


def wrapper_class(lib, log):
    class Boxed(lib.Tensor):
        @staticmethod
        def __new__(cls, inner, requires_grad=False):
            geometry = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
            made = lib.Tensor._make_wrapper_subclass(
                cls, inner.shape, **geometry, dtype=inner.dtype, requires_grad=requires_grad
            )
            made.inner = inner
            return made

        def __repr__(self):
            return f"Boxed({self.inner})"

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            def unbox(value):
                return (
                    value.inner
                    if isinstance(value, cls)
                    else [unbox(x) for x in value]
                    if isinstance(value, list)
                    else value
                )

            log.append(func)
            result = func(*map(unbox, args), **(kwargs or {}))
            if isinstance(result, list | tuple):
                return [cls(item) for item in result]
            return cls(result) if isinstance(result, lib.Tensor) else result

    return Boxed


Boxed = wrapper_class(rushlight, [])
Boxed.__qualname__ = "Boxed"


@works
def subclasses_survive(lib):
    class Parent(lib.Tensor):
        pass

    class Child(Parent):
        pass

    x, leaf = Parent([1.0, 2.0]), lib.ones(2, requires_grad=True)
    y = leaf.as_subclass(Child)
    results = [x + 1, 2 - x, x[0], x.double(), x.data, x.detach(), lib.cat([leaf, x]), x * y, *x.max(0), *x.unbind()]
    results += [lib.stack([x, x]), lib.einsum("i,i", x, leaf), lib.nn.Parameter(x), lib.nn.Parameter(leaf) * 2]
    (x * y).sum().backward()
    return [type(result).__name__ for result in results], leaf.grad.tolist(), x.add_(1) is x, repr(x)


@works
def any_class_can_override(lib):
    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__, [kind.__name__ for kind in types], len(args), sorted(kwargs or {})

    x, duck = lib.ones(1), Duck()
    return (
        lib.mean(duck, dim=0),
        lib.add(x, other=duck),
        lib.cat([x, duck]),
        x * duck,
        lib.overrides.has_torch_function([duck]),
    )


@works
def function_modes_nest_and_see_a_composite_once(lib):
    log = []

    class Note(lib.overrides.TorchFunctionMode):
        def __init__(self, name):
            self.name = name

        def __torch_function__(self, func, types, args=(), kwargs=None):
            log.append(f"{self.name} {lib.overrides.resolve_name(func)}")
            return func(*args, **(kwargs or {}))

    with Note("outer"), Note("inner"):
        x = lib.ones(4)
        x[0] = lib.outer(x, x + 1).narrow(0, 1, 1)[0, 0]
    return log


@works
def wrappers_take_part_in_autograd(lib):
    log = []
    boxed = wrapper_class(lib, log)
    x = boxed(lib.linspace(0, 1, 6, dtype=lib.float64).view(2, 3), requires_grad=True)
    y = (x.exp() * x).t()
    y.mul_(2)
    loss = lib.cat([y, y]).tanh().sum()
    loss.backward()
    seen = [func in log for func in (lib.ops.aten.exp.default, lib.ops.aten.mul.Tensor, lib.ops.aten.mul_.Tensor)]
    return type(y).__name__, y._version, loss.item(), x.grad.inner if isinstance(x.grad, boxed) else x.grad, seen


@works
def default_device(lib):
    with lib.device("meta"):
        made = [
            lib.ones(1),
            lib.tensor([]),
            lib.arange(2),
            lib.randn(2),
            lib.ones(1, device="cpu"),
            lib.nn.Linear(1, 1).bias,
        ]
        made += [lib.ones_like(made[4]), made[4].new_ones(1), lib.as_tensor([1]), lib.eye(2)]
        made += [lib.Tensor(2), lib.Tensor([1.0]), lib.FloatTensor([1.0]), lib.LongTensor(2, 3)]
        inside = lib.get_default_device()
    return [tensor.device for tensor in made], inside, lib.ones(1).device


@works
def operators_by_schema_name(lib):
    aten, x = lib.ops.aten, lib.ones(2)
    overload = aten.add.Tensor
    return (
        aten.add(x, x),
        overload(x, x, alpha=2),
        aten.relu_.default(-x),
        repr(overload),
        overload.name(),
        overload.overloadpacket,
    )


@each(works)
def test_works_as_in_pytorch(scenario):
    same_outcome(scenario)


def test_a_call_that_everything_declines_is_a_type_error():
    def unrelated(lib):
        first, second = (type(name, (lib.Tensor,), {})([1.0]) for name in "AB")
        lib.add(first, second)

    same_error(unrelated)
    same_error(lambda lib: lib.ops.aten.no_such_operator)


def test_a_dispatch_mode_sees_primitives_and_the_backward_pass_but_not_inside_rules():
    class Note(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            log.append((func.overloadpacket.__name__, args[1:], kwargs))
            return func(*args, **kwargs)

    x, log = rushlight.ones(4, requires_grad=True), []
    with Note():
        rushlight.zeros_like(x, dtype=rushlight.int8)
        window = (x * x).narrow(0, 1, 2)
        window.mul_(2)
        assert [entry[0] for entry in log] == ["zeros_like", "mul", "slice", "mul_"]
        assert (log[0][2], log[2][1]) == ({"dtype": rushlight.int8}, (0, 1, 3))
        window.sum().backward()
    assert [entry[0] for entry in log].count("mul") == 4
    assert x.grad.tolist() == [0, 4, 4, 0]


def test_modes_belong_to_their_thread():
    class Refuse(rushlight.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            raise AssertionError("seen")

    made = []
    with rushlight.device("meta"), Refuse():
        thread = threading.Thread(target=lambda: made.append(rushlight.ones(1).device.type))
        thread.start()
        thread.join()
    assert made == ["cpu"]


def through_checkpoint(value):
    stream = io.BytesIO()
    rushlight.save(value, stream)
    stream.seek(0)
    with rushlight.serialization.safe_globals([Tagged, Boxed]):
        return rushlight.load(stream)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_checkpoint])
def test_subclasses_survive_copies(duplicate):
    tagged, boxed = Tagged([1.0, 2.0]), Boxed(rushlight.ones(2, 3).t())
    tagged.note = "kept"
    tagged_twin, boxed_twin = duplicate(tagged), duplicate(boxed)
    tagged.zero_(), boxed.zero_()
    assert (type(tagged_twin + 1), tagged_twin.note, tagged_twin.tolist()) == (Tagged, "kept", [1, 2])
    assert (type(boxed_twin), boxed_twin.stride(), boxed_twin.sum().item()) == (Boxed, (1, 3), 6)


def test_a_wrapper_has_no_elements_for_a_kernel_to_read():
    boxed = Boxed(rushlight.ones(1000))
    for read in (boxed.tolist, boxed.numpy, boxed.as_subclass(rushlight.Tensor).sum):
        with pytest.raises(RuntimeError):
            read()
