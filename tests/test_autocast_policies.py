"""Under autocast, every operator gives the dtypes that PyTorch's gives."""

import itertools

import pytest
import torch

import rushlight
from tests.harness import about, for_records, invoke
from tests.support import dtype_name, is_tensor, make_arguments, replace_leaves, tensors_in

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The block's dtype, then those of the first floating argument and of the others.
MIXTURES = [
    ("bfloat16", "float32", "float32"),
    ("bfloat16", "bfloat16", "bfloat16"),
    ("bfloat16", "bfloat16", "float32"),
    ("float16", "float16", "float16"),
    ("float16", "float32", "float32"),
]


def result_dtypes(library, record, call, lower, first, others):
    dtypes = itertools.chain([first], itertools.repeat(others))

    def convert(leaf):
        return leaf.to(getattr(library, next(dtypes))) if is_tensor(leaf) and leaf.dtype is library.float32 else leaf

    arguments = replace_leaves(make_arguments(library, call, "float32"), convert)
    with library.autocast("cpu", getattr(library, lower)):
        return [dtype_name(result) for result in tensors_in(invoke(library, record, arguments))]


def depends_on_the_processor(record, call):
    """PyTorch lowers a whole LSTM only where oneDNN can run it in bfloat16. rushlight does so everywhere."""
    is_whole_lstm = record.name == "recurrent_layer" and call.args[0] == "LSTM" and not call.kwargs["batch_sizes"]
    return is_whole_lstm and not torch.ops.mkldnn._is_mkldnn_bf16_supported()


@for_records(lambda record: any(record.cases(["float32"])))
def test_result_dtypes(record):
    for (call, _), mixture in itertools.product(record.cases(["float32"]), MIXTURES):
        try:
            expected = result_dtypes(torch, record, call, *mixture)
        except (RuntimeError, TypeError, ValueError):
            continue  # PyTorch has no kernel for halves, or does not mix these dtypes
        if "complex32" in expected:
            continue
        if depends_on_the_processor(record, call):
            expected = [mixture[0]] * len(expected)
        with about(call, mixture):
            assert result_dtypes(rushlight, record, call, *mixture) == expected
