"""`rushlight.testing` against `torch.testing`."""

from math import inf, nan

import numpy as np
import pytest
import torch

import rushlight
import rushlight.testing
from tests.sampling import ALL, Call, Named, T
from tests.support import assert_same, builtin_type, make_arguments


def of(values, dtype="float32", **options):
    return T(values=values, dtype=dtype, **options)


COMPARISONS = [
    Call(1, 1),
    Call(1, 1.0),
    Call(1, 1.0, check_dtype=False),
    Call(1.0, 1.0 + 1e-8),
    Call(1.0, 1.0 + 1e-6),
    Call(True, False),
    Call(np.float32(1), 1.0),
    Call(None, None),
    Call(None, of(1)),
    Call("a", "a"),
    Call(of(1), 1.0),
    Call(of([1, 2]), of([1, 2.00001])),
    Call(of([1, 2]), of([1, 2.0001])),
    Call(of([1, 2]), of([1, 2.1]), rtol=0.05, atol=0),
    Call(of([1]), of([1]), rtol=1),
    Call(of([1]), of([[1]])),
    Call(of([]), of([])),
    Call(of([nan, inf]), of([nan, inf])),
    Call(of([nan, inf]), of([nan, inf]), equal_nan=True),
    Call(of(inf), of(-inf)),
    Call(of(1j, "complex64"), of(1.001j, "complex64")),
    Call(of(1, "float16"), of(1.0005)),
    Call(of(1, "float16"), of(1.0005), check_dtype=False),
    Call(of(1, "uint8"), of(2, "uint8")),
    Call(of(1, "uint8"), of(2, "uint8"), rtol=0, atol=1),
    Call(of(2**60, "int64"), of(2**60 + 1, "int64")),
    Call(of(-(2**63), "int64"), of(2**63 - 1, "int64")),
    Call(of([[1, 2], [3, 4]]), of([[1, 2], [3, 4]], order=(1, 0))),
    Call(of([[1, 2], [3, 4]]), of([[1, 2], [3, 4]], order=(1, 0)), check_stride=True),
    Call([of(1), {"a": 2}], (of(1), {"a": 2})),
    Call([of(1), {"a": 2}], (of(1), {"a": 3})),
    Call([1], [1, 2]),
    Call({"a": 1}, {"b": 1}),
    Call({"a": 1}, [1]),
]


def verdict(function, args, kwargs):
    try:
        function(*args, **kwargs)
    except Exception as error:
        return builtin_type(error)
    return None


@pytest.mark.parametrize("call", COMPARISONS, ids=repr)
def test_assert_close(call):
    ours, theirs = (verdict(lib.testing.assert_close, *make_arguments(lib, call, None)) for lib in (rushlight, torch))
    assert ours is theirs


def test_assert_close_says_where_and_what():
    with pytest.raises(AssertionError, match=r"\['w'\], 2 of 4 .* at \[1, 0\], is 9.0 where 1.0"):
        rushlight.testing.assert_close({"w": np.array([[1.0, 2.0], [9.0, 1.0]])}, {"w": np.ones((2, 2))})
    with pytest.raises(AssertionError, match=r"^step 3: 1 of 1"):
        rushlight.testing.assert_close(1, 2, msg=lambda text: f"step 3: {text}")


@pytest.mark.parametrize("dtype", ALL)
@pytest.mark.parametrize("options", [{}, {"low": 0, "high": 2, "exclude_zero": True}, {"noncontiguous": True}], ids=str)
def test_make_tensor(dtype, options):
    made = []
    for library in (rushlight, torch):
        library.manual_seed(0)
        made.append(library.testing.make_tensor((3, 4), dtype=getattr(library, dtype), device="cpu", **options))
    assert_same(*made)
    assert made[0].stride() == made[1].stride()


@pytest.mark.parametrize(
    "call",
    [
        Call(dtype=Named("float32"), low=1, high=0),
        Call(dtype=Named("float32"), low=nan),
        Call(dtype=Named("int32"), low=1, high=1),
        Call(dtype=Named("uint8"), low=300, high=400),
        Call(dtype=Named("int32"), requires_grad=True),
        Call(dtype=Named("float32"), noncontiguous=True, memory_format=Named("contiguous_format")),
    ],
    ids=repr,
)
def test_make_tensor_refuses(call):
    with pytest.raises(ValueError):
        rushlight.testing.make_tensor(2, device="cpu", **make_arguments(rushlight, call, None)[1])
