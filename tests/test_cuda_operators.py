"""Operators on the CUDA device, against the CPU."""

import pytest

import rushlight
from rushlight import extending
from rushlight.tensors.dtypes import BUILT_IN
from tests.cuda_support import gpu  # noqa: F401
from tests.harness import about, assert_outcomes, for_records, outcome, significant_strides
from tests.sampling import INEXACT
from tests.support import assert_same, tensors_in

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
