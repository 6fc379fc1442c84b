"""A tensor's text is PyTorch's, apart from the package's name."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight
from tests.sampling import ALL
from tests.support import from_numpy, pytorch

NAN, INF = math.nan, math.inf


@pytest.fixture(autouse=True)
def default_options():
    yield
    for library in (rushlight, pytorch()):
        library.set_printoptions(profile="default")
        library.set_default_dtype(library.float32)


def assert_same_text(make):
    assert repr(make(rushlight)).replace("rushlight", "torch") == repr(make(pytorch()))


CASES = {
    "specials": lambda lib: lib.tensor([[NAN, -INF, 1.5], [INF, -0.0, 0.0]]),
    "only specials": lambda lib: lib.tensor([NAN, 0.0, -INF]),
    "whole": lambda lib: lib.tensor([-1.0, 200.0, NAN]),
    "large": lambda lib: lib.tensor([1e9, 2e9]),
    "small": lambda lib: lib.tensor([1e-5, 2e-5]),
    "extremes": lambda lib: lib.tensor([1e-308, 1e308], dtype=lib.float64),
    "complex": lambda lib: lib.tensor([1 + 0.5j, -20 - 3j, complex(NAN, INF), complex(0, -0.0)]),
    "conjugate": lambda lib: lib.tensor([1 + 2j]).conj(),
    "scalar": lambda lib: lib.tensor(3.25, requires_grad=True),
    "grad_fn": lambda lib: lib.ones(2, 20, dtype=lib.float64, requires_grad=True) * 2,
    "empty": lambda lib: [lib.empty(0), lib.empty(2, 0), lib.empty(0, dtype=lib.int64), lib.empty(0, dtype=lib.cfloat)],
    "meta": lambda lib: [lib.empty(size, device="meta", dtype=lib.int64) for size in ((), (0,), (2, 3))],
    "parameter": lambda lib: lib.nn.Parameter(lib.ones(2, 2)),
    "subclass": lambda lib: lib.Tensor._make_subclass(type("Pixels", (lib.Tensor,), {}), lib.ones(2, 2)),
    "default dtype": lambda lib: (
        lib.set_default_dtype(lib.float64) or [lib.ones(1), lib.ones(1).float(), lib.tensor(1j)]
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_text_matches(name):
    assert_same_text(CASES[name])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    shape=st.lists(st.sampled_from([1, 2, 3, 7, 23]), max_size=3),
    dtype=st.sampled_from(ALL),
    scale=st.sampled_from([1e-6, 1, 30, 1e4]),
    whole=st.booleans(),
    options=st.fixed_dictionaries(
        {},
        optional={
            "precision": st.integers(0, 8),
            "threshold": st.sampled_from([0, 5, 100]),
            "edgeitems": st.integers(1, 4),
            "linewidth": st.integers(1, 120),
            "sci_mode": st.booleans(),
        },
    ),
)
def test_any_tensor_under_any_options(shape, dtype, scale, whole, options):
    real, imaginary = np.random.default_rng(len(shape)).normal(0, scale, (2, *shape))
    values = np.asarray(real + 1j * imaginary if "complex" in dtype else real)
    values = values if "float" in dtype or "complex" in dtype else values.astype("int64")
    for library in (rushlight, pytorch()):
        library.set_printoptions(profile="default", **options)
    assert_same_text(lambda lib: from_numpy(lib, np.asarray(values.round() if whole else values), dtype))


def test_hidden_elements_are_not_read():
    row = "[7, 7, 7,  ..., 7, 7, 7]"
    expected = "tensor([" + ",\n        ".join([row] * 3 + ["..."] + [row] * 3) + "])"
    assert repr(rushlight.tensor(7).expand(2**30, 2**30)) == expected


def test_no_edge_items():
    rushlight.set_printoptions(edgeitems=0, threshold=1)
    assert repr(rushlight.ones(5)) == repr(rushlight.ones(5, 5)) == "tensor([...])"


def test_bad_options_change_nothing():
    for options in ({"profile": "long"}, {"precision": -1}):
        with pytest.raises(ValueError):
            rushlight.set_printoptions(**options)
    assert repr(rushlight.tensor(0.5)) == "tensor(0.5000)"
