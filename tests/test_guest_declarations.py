"""Declarations made outside the package: where they appear, how they are replaced, and what is refused."""

import typing
from typing import Literal

import pytest

import rushlight
from rushlight import declare, ops
from rushlight.declare import Operand, Scalar, Shape, Tensor, composite, pointwise, primitive, view
from rushlight.declare.registry import DECLARATIONS
from rushlight.utils._python_dispatch import TorchDispatchMode


def test_a_guest_stays_in_its_namespace_even_under_a_name_of_ours():
    count = len(DECLARATIONS)

    @primitive(grads={"input": lambda grad: 3 * grad})
    def clone(input: Tensor) -> Tensor:
        return input * 3

    x = rushlight.ones(1, requires_grad=True)
    assert [f(x).item() for f in (clone, ops.user.clone, ops.user.clone.default)] == [3, 3, 3]
    assert [f(x).item() for f in (rushlight.clone, Tensor.clone, ops.aten.clone, declare.ops.clone)] == [1] * 4
    assert rushlight.autograd.grad(clone(x), x)[0].item() == 3
    assert len(DECLARATIONS) == count


def test_a_new_declaration_replaces_the_old_with_its_forms():
    def declare_step(size, forms):
        @primitive(namespace="notebook", forms=forms)
        def step_up(input: Tensor) -> Tensor:
            return input + size

    declare_step(1, "method inplace out")
    x, held = rushlight.zeros(1), ops.notebook.step_up.default
    assert x.step_up_() is x
    assert (x.item(), ops.notebook.step_up(x, out=rushlight.empty(1)).item()) == (1, 2)
    declare_step(10, "method")
    assert [f(x).item() for f in (held, ops.notebook.step_up, Tensor.step_up)] == [11] * 3
    assert ops.notebook.step_up.overloads() == ["default"]
    assert not hasattr(ops.notebook, "step_up_")
    assert not hasattr(Tensor, "step_up_")
    declare_step(10, "")
    assert not hasattr(Tensor, "step_up")


def test_annotations_may_be_objects_or_spelt_in_other_ways():
    @composite
    def echo(
        a: rushlight.Tensor,
        b: "typing.Optional[rushlight.Tensor]",  # noqa: UP045
        c: list[int],
        d: Operand,
        e: Scalar | None,
        f: Literal["x", "y"],
        g: tuple[Tensor, ...],
        h: rushlight.dtype,
        i: Shape,
    ):
        return b, c, d, e, f, len(g), h, i

    x = rushlight.tensor(2)
    assert echo(x, None, 3, 4, x, "y", [x], float, 5, 6) == (None, (3,), 4, 2, "y", 1, rushlight.float64, (5, 6))
    with pytest.raises(TypeError, match="'b' must be a tensor"):
        echo(x, 1, 3, 4, x, "y", [x], float, 5)


def test_overloads_views_meta_and_modes():
    @view(namespace="windows", name="head.count", grads={"input": lambda grad, input_shape: _padded(grad, input_shape)})
    def head(input: Tensor, count: int) -> Tensor:
        return input[:count]

    @composite(namespace="windows", name="head.like")
    def head_like(input: Tensor, other: Tensor) -> Tensor:
        return head(input, len(other))

    def _padded(grad, shape):
        return rushlight.nn.functional.pad(grad, (0, shape[0] - len(grad)))

    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **kwargs)

    seen, x, other = [], rushlight.ones(3, requires_grad=True), rushlight.ones(2)
    with Log():
        front = ops.windows.head(x, other)
    assert seen == [ops.windows.head.count]
    assert front._base is x
    assert rushlight.autograd.grad(front.sum(), x)[0].tolist() == [1, 1, 0]
    assert ops.windows.head(x.to("meta"), 1).shape == (1,)


def fine(input: Tensor): ...
def unannotated(input): ...
def unreadable(input: "Missing"): ...  # noqa: F821
def of_a_dict(input: dict): ...
def of_a_number(input: int): ...
def odd_default(inputs: list[Tensor] = (1, 2)): ...
def of_any_keywords(input: Tensor, **keywords): ...


@pytest.mark.parametrize(
    ("family", "function", "options", "error", "words"),
    [
        (pointwise, fine, {}, NotImplementedError, "load_inline"),
        (primitive, fine, {"native": True, "name": "cat"}, TypeError, "native"),
        (primitive, fine, {"forms": "function"}, TypeError, "forms"),
        (primitive, fine, {"namespace": "aten"}, ValueError, "aten"),
        (primitive, fine, {"name": "sum", "forms": "method"}, TypeError, "already"),
        (primitive, fine, {"grads": {"input": lambda grad, typo: grad}}, TypeError, "typo"),
        (primitive, unannotated, {}, TypeError, "annotation"),
        (primitive, unreadable, {}, TypeError, "Missing"),
        (primitive, of_a_dict, {}, TypeError, "dict"),
        (primitive, odd_default, {}, TypeError, "default"),
        (primitive, of_any_keywords, {}, TypeError, "Options"),
        (primitive, print, {}, TypeError, "Python function"),
        (view, of_a_number, {}, TypeError, "Tensor"),
    ],
)
def test_mistakes_are_refused_at_once(family, function, options, error, words):
    with pytest.raises(error, match=words):
        family(**options)(function)
    assert not hasattr(ops.user, function.__name__)
