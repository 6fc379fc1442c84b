"""Operators on the CUDA device, against the CPU."""

import contextlib

import pytest

import rushlight
from rushlight import extending
from rushlight.declare.registry import DECLARATIONS
from rushlight.tensors.dtypes import BUILT_IN
from tests.harness import about, assert_outcomes, for_records, invoke, outcome, significant_strides
from tests.sampling import INEXACT
from tests.support import assert_same, dtype_name, is_tensor, make_arguments, pytorch, replace_leaves, tensors_in

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.mark.parametrize("dtype", BUILT_IN, ids=lambda dtype: dtype.name)
def test_the_checks_of_a_back_end(dtype):
    extending.check_device("cuda", [dtype])


@for_records()
def test_every_operator_matches_the_cpu(record):
    for call in record.calls:
        dtype = record.usual_dtype(call)
        backward = bool(record.derivatives) and dtype in INEXACT
        with about(call, dtype):
            expected = outcome(rushlight, record, call, dtype, backward=backward)
            actual = outcome(rushlight, record, call, dtype, "cuda", backward=backward)
            if record.random:  # the GPU has a stream of its own
                assert_same(actual, expected, values=False)
            else:
                assert_outcomes(record, dtype, actual, expected)
            for ours, real in zip(tensors_in(actual[0]), tensors_in(expected[0]), strict=True):
                assert significant_strides(ours) == significant_strides(real)


OWN_POLICIES = {declaration.base_name for declaration in DECLARATIONS if declaration.autocast_cuda}


def dtypes_under_autocast(library, record, call, dtype):
    """PyTorch needs no GPU to say what it would do on one: its fake tensors go through its autocast."""

    def move(leaf):
        if not is_tensor(leaf):
            return leaf
        wanted = getattr(library, dtype) if leaf.dtype is library.float32 else leaf.dtype
        return (
            leaf.to("cuda", wanted) if library is rushlight else library.empty(leaf.shape, dtype=wanted, device="cuda")
        )

    arguments = make_arguments(library, call, "float32")
    with contextlib.nullcontext() if library is rushlight else library._subclasses.FakeTensorMode():
        arguments = replace_leaves(arguments, move)
        library.set_autocast_enabled("cuda", True)
        try:
            return [dtype_name(result) for result in tensors_in(invoke(library, record, arguments))]
        finally:
            library.set_autocast_enabled("cuda", False)


def has_own_policy(record):
    """The second record of `convolution` calls its backward pass."""
    name = record.name.replace("linalg.", "linalg_").rpartition(".")[2]
    return name in OWN_POLICIES and not (name == "convolution" and record.run)


@for_records(has_own_policy)
def test_autocast_gives_the_dtypes_that_pytorch_gives_on_a_gpu(record):
    for call, _ in list(record.cases(["float32"]))[:1]:
        for dtype in ("float16", "float32"):
            with about(call, dtype):
                expected = dtypes_under_autocast(pytorch(), record, call, dtype)
                assert dtypes_under_autocast(rushlight, record, call, dtype) == expected
