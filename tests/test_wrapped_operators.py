"""Every operator gives a wrapper tensor the results and gradients that it gives a plain one."""

import pytest

import rushlight
from rushlight.utils._pytree import tree_map_only
from tests.harness import about, assert_outcomes, for_records, invoke, outcome
from tests.support import gradients, is_tensor, make_arguments, replace_leaves

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Wrapped(rushlight.Tensor):
    def __new__(cls, inner):
        self = rushlight.Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=inner.device
        )
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, lambda wrapped: wrapped.inner, (args, kwargs))
        return tree_map_only(rushlight.Tensor, cls, func(*args, **kwargs))


def wrap(leaf):
    return Wrapped(leaf.detach()).requires_grad_(leaf.requires_grad) if is_tensor(leaf) else leaf


# A wrapper has no storage round its elements to copy, and cannot say that they are lazily conjugated.
@for_records(lambda record: record.name not in ("as_strided_scatter", "conj", "resolve_neg"))
def test_wrapped(record):
    for call in record.calls:
        dtype, backward = record.usual_dtype(call), record.derivatives > 0
        with about(call):
            arguments = replace_leaves(make_arguments(rushlight, call, dtype, requires_grad=backward), wrap)
            results = invoke(rushlight, record, arguments)
            actual = results, gradients(rushlight, results, arguments) if backward else []
            expected = outcome(rushlight, record, call, dtype, backward=backward)
            assert_outcomes(record, dtype, tree_map_only(Wrapped, lambda wrapped: wrapped.inner, actual), expected)
