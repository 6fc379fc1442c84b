"""Declarations, the layers and the kernel table."""

import inspect
import pickle
import pydoc
import sys

import pytest

import rushlight
from rushlight.declare import kernel_table
from rushlight.declare.derivatives import DerivativePlan
from rushlight.declare.parameters import Signature
from rushlight.declare.registry import DECLARATIONS

pytestmark = pytest.mark.core


@pytest.mark.parametrize("declaration", list(DECLARATIONS), ids=lambda declaration: declaration.name)
def test_every_declaration_is_well_formed_and_documented(declaration):
    assert declaration.plan().parameters is not None
    assert declaration.function.__doc__


def test_introspection():
    assert list(inspect.signature(rushlight.add).parameters) == ["input", "other", "alpha", "out"]
    assert list(inspect.signature(rushlight.ones(1).add_).parameters) == ["other", "alpha"]
    assert "def sigmoid(" in inspect.getsource(rushlight.Tensor.sigmoid)
    page = pydoc.render_doc(rushlight.cumsum, renderer=pydoc.plaintext)
    assert "cumsum(input" in "".join(page.split())
    assert rushlight.cumsum.__doc__.splitlines()[0] in page
    for function in (rushlight.relu, rushlight.nn.functional.gelu, rushlight.Tensor.exp):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_function_does_not_bind_but_a_method_does():
    class Holder:
        activation = rushlight.relu

    assert Holder().activation(rushlight.tensor([-1.0, 2.0])).tolist() == [0, 2]


def test_a_debugger_sees_rules_and_derivatives():
    x, frames = rushlight.ones(3, requires_grad=True), []
    x.cumsum(0)
    before = sys.gettrace()
    sys.settrace(lambda frame, event, argument: frames.append((frame.f_code.co_name, frame.f_code.co_filename)))
    try:
        x.cumsum(0)[0].backward()
    finally:
        sys.settrace(before)
    assert ("cumsum", inspect.getsourcefile(inspect.unwrap(rushlight.cumsum))) in frames
    assert "_select_grad" in dict(frames)


def test_a_missing_kernel_names_its_cell_and_the_filled_ones():
    with pytest.raises(
        NotImplementedError, match=r"silu\(\): .*\(cpu, strided, int64\).*cpu, strided: float16, bfloat16"
    ):
        rushlight.nn.functional.silu(rushlight.ones(2, dtype=rushlight.int64))


def test_python_can_fill_a_cell(monkeypatch):
    monkeypatch.setattr(kernel_table, "python_cells", {})
    kernel_table.register_cell("silu", lambda out, x: out.copy_(x.clamp(min=0)), dtype=rushlight.int64)
    assert rushlight.nn.functional.silu(rushlight.tensor([-9, 9])).tolist() == [0, 9]
    with pytest.raises(NotImplementedError, match=r"float64.*, int64$"):
        rushlight.nn.functional.silu(rushlight.tensor([1], dtype=rushlight.int8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.transpose(0), r"transpose\(\): the required argument 'dim1' is missing"),
        (lambda x: x.transpose(0, 1.5), "'dim1' must be int, not float"),
        (lambda x: x.transpose(0, 1, dim0=1), "several values for the argument 'dim0'"),
        (lambda x: rushlight.cat([x, 1]), "list or tuple of tensors, not list of Tensor, int"),
        (lambda x: x.view(None), r"\(Tensor, NoneType\) fit none of its signatures"),
        (lambda x: rushlight.exp(x, out=3), "'out' must be a tensor"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises(TypeError, match=message):
        call(rushlight.ones(2, 2))


def test_an_error_names_the_operator_that_the_user_called():
    with pytest.raises(IndexError, match=r"^chunk\(\): dimension out of range"):
        rushlight.ones(2).chunk(2, 3)


def test_a_derivative_cannot_ask_for_an_unknown_name():
    def scale(input: "Tensor", factor: "float"): ...  # noqa: F821

    plan = DerivativePlan({"input": lambda grad, factor, input_shape: grad}, Signature(scale), ())
    assert [capture.name for capture in plan.captures] == ["factor", "input_shape"]
    with pytest.raises(TypeError, match="`fractor`"):
        DerivativePlan({"input": lambda grad, fractor: grad}, Signature(scale), ())


def test_only_what_a_needed_derivative_names_is_saved():
    x, constant = rushlight.ones(2, requires_grad=True), rushlight.full((2,), 3.0)
    node = (x * constant).grad_fn
    assert node._saved_other is constant
    assert node._saved_self is None
