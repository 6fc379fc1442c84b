"""Helpers shared by the tests. PyTorch is imported only by those that need it.

matches_pytorch(lambda lib, x: lib.softmax(x, 1), T(3, 4))   # values, dtypes, shapes and gradients
raises_like_pytorch(lambda lib, x: x.view(5), T(3, 4))
assert_same(ours, expected)                                  # tensors of either library, arrays, or nests of them
"""

import contextlib
import functools
import importlib
import math

import numpy as np
import pytest

import rushlight
from tests.sampling import COMPLEX, DEVICE, DTYPE, INEXACT, Call, Named, T

# Both the relative and the absolute tolerance: a few units in the last place, for values of about one.
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-10,
    "complex128": 1e-10,
}


def pytorch():
    """The reference library."""
    return importlib.import_module("torch")


def is_tensor(value):
    """Whether `value` is a tensor of either library."""
    return hasattr(value, "requires_grad") and hasattr(value, "stride")


def dtype_name(value):
    """The dtype of a tensor or array, as in "float32"."""
    return str(value.dtype).rpartition(".")[2]


def to_numpy(value):
    """The values of a tensor of either library; bfloat16 becomes float32."""
    if not is_tensor(value):
        return np.asarray(value)
    if dtype_name(value) == "bfloat16":
        value = value.detach().float()
    return value.numpy(force=True)


def from_numpy(library, array, dtype=None):
    """A contiguous copy of `array` in `library`, with the dtype of that name."""
    out = library.empty(array.shape, dtype=getattr(library, dtype or array.dtype.name))
    return out.copy_(library.from_numpy(np.array(array, order="C")))


def to_torch(tensor):
    """A PyTorch leaf with the values, dtype and `requires_grad` of one of ours."""
    return from_numpy(pytorch(), to_numpy(tensor), dtype_name(tensor)).requires_grad_(tensor.requires_grad)


def from_torch(tensor):
    """One of our leaves with the values, dtype and `requires_grad` of one of PyTorch's."""
    return from_numpy(rushlight, to_numpy(tensor), dtype_name(tensor)).requires_grad_(tensor.requires_grad)


def flatten(value):
    """The leaves of nested lists, tuples and dicts."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flatten(item)]
    return [value]


def tensors_in(value):
    """The tensors among the leaves of `value`."""
    return [leaf for leaf in flatten(value) if is_tensor(leaf)]


def replace_leaves(value, replace):
    """Nested lists, tuples and dicts like `value`, with `replace` applied to each leaf in order."""
    if type(value) is dict:
        return {key: replace_leaves(item, replace) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(replace_leaves(item, replace) for item in value)
    return replace(value)


def assert_same(actual, expected, *, tolerance=None, factor=1, values=True):
    """Assert equal structure, shapes and dtypes, and close values. NaN equals NaN; `tolerance=0` asks for equality."""
    actual_leaves, expected_leaves = flatten(actual), flatten(expected)
    assert len(actual_leaves) == len(expected_leaves), "the number of results differs"
    for ours, theirs in zip(actual_leaves, expected_leaves, strict=True):
        if is_tensor(theirs) or isinstance(theirs, np.ndarray | np.generic):
            assert tuple(ours.shape) == tuple(theirs.shape)
            assert dtype_name(ours) == dtype_name(theirs)
            if values:
                bound = TOLERANCES.get(dtype_name(theirs), 0) if tolerance is None else tolerance
                _assert_close(to_numpy(ours), to_numpy(theirs), bound * factor)
        elif isinstance(theirs, float | complex):
            assert type(ours) is type(theirs)
            _assert_close(np.asarray(ours), np.asarray(theirs), (1e-10 if tolerance is None else tolerance) * factor)
        else:
            assert repr(ours).replace("rushlight", "torch") == repr(theirs).replace("rushlight", "torch")


def _assert_close(actual, expected, tolerance):
    if (actual == expected).all():
        return
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected)
    with np.errstate(all="ignore"):
        if not (abs(actual - expected) / (1 + abs(expected)) <= tolerance).all():
            np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@functools.lru_cache(maxsize=1024)
def draw(spec, dtype, seed):
    """The values of a `T` as an array; float32 stands for bfloat16."""
    stored = np.dtype("float32" if dtype == "bfloat16" else dtype)
    if spec.values is not None:
        with np.errstate(all="ignore"):
            return np.asarray(spec.values).astype(stored)
    random = np.random.default_rng(seed)
    count = math.prod(spec.shape)
    if dtype in INEXACT:
        fractions = (random.permutation(count) + 0.37) / count if spec.distinct else random.random(count)
        array = spec.low + fractions * (spec.high - spec.low)
        if dtype in COMPLEX:
            array = array + 1j * random.uniform(spec.low, spec.high, count)
    else:
        least, most = (0, 1) if dtype == "bool" else (np.iinfo(stored).min, np.iinfo(stored).max)
        low = min(max(math.ceil(spec.low), least), most)
        high = max(min(math.ceil(spec.high), most + 1), low + 1)
        array = low + random.permutation(count) if spec.distinct else random.integers(low, high, count)
    array = array.reshape(spec.shape).astype(stored)
    return np.asarray(spec.prepare(array)).astype(stored) if spec.prepare else array


def _strides(shape, order, innermost):
    strides = [0] * len(shape)
    for dim in reversed(order):
        strides[dim] = innermost
        innermost *= max(shape[dim], 1)
    return strides, innermost


def device_for(layout):
    """The device of the tensors that `make_tensor` gives for `layout`."""
    return "cpu" if layout in ("plain", "strided", "unaligned") else layout


def make_tensor(library, spec, dtype, seed, layout="plain"):
    """The tensor that a `T` describes. `layout` is "plain", "strided", "unaligned", or a device's name."""
    name = spec.dtype or dtype
    array = draw(spec, name, seed)
    dtype = getattr(library, name)
    order = spec.order or range(array.ndim)
    strides, count = _strides(array.shape, order, 1)
    if layout == "meta":
        return library.empty_strided(array.shape, strides, dtype=dtype, device="meta")
    if layout == "strided":
        # Back to front and with gaps, which hold a value that spoils any result that reads it.
        strides, count = _strides(array.shape, order[::-1], 2)
        room = library.full((count + 1,), math.nan if name in INEXACT else 113, dtype=dtype)
        out = room.as_strided(array.shape, strides, 1).detach()
    elif layout == "unaligned":
        room = library.frombuffer(bytearray(1 + count * dtype.itemsize), dtype=dtype, offset=1)
        out = room.as_strided(array.shape, strides).detach()
    else:
        out = library.empty_strided(array.shape, strides, dtype=dtype, device=device_for(layout))
    return out.copy_(library.from_numpy(np.array(array, order="C")))


def make_arguments(library, call, dtype, layout="plain", requires_grad=False, seed=0):
    """The `(args, kwargs)` of a `Call` in `library`. A NumPy array in it stands for a tensor."""
    seeds = iter(range(seed, 1 << 30))

    def make(leaf):
        if isinstance(leaf, np.ndarray):
            leaf = T(values=leaf, dtype=leaf.dtype.name)
        if isinstance(leaf, T):
            tensor = make_tensor(library, leaf, dtype, next(seeds), layout)
            return (
                tensor.requires_grad_() if requires_grad and leaf.grad and (leaf.dtype or dtype) in INEXACT else tensor
            )
        if leaf is DEVICE:
            return device_for(layout)
        if isinstance(leaf, Named):
            return getattr(library, dtype if leaf is DTYPE else leaf.name)
        return leaf

    return replace_leaves((call.args, call.kwargs), make)


def gradients(library, results, arguments):
    """The gradients of the arguments that require one, along fixed directions; zeros where none arrives."""
    outputs = [tensor for tensor in tensors_in(results) if tensor.requires_grad]
    inputs = [tensor for tensor in tensors_in(arguments) if tensor.requires_grad]
    if not outputs or not inputs:
        return []
    directions = [
        make_tensor(library, _direction(tuple(out.shape)), dtype_name(out), 100 + seed, out.device.type)
        for seed, out in enumerate(outputs)
    ]
    found = library.autograd.grad(outputs, inputs, directions, allow_unused=True)
    return [library.zeros_like(input) if grad is None else grad for grad, input in zip(found, inputs, strict=True)]


@functools.cache
def _direction(shape):
    return T(*shape, low=-1, high=1)


def matches_pytorch(function, *args, dtype="float32", grad=True, factor=1, **kwargs):
    """Assert that `function(library, ...)` gives the same results and gradients in both libraries.

    Arguments that are a `T` or a NumPy array arrive as tensors.
    """
    outcomes = []
    for library in (rushlight, pytorch()):
        arguments = make_arguments(library, Call(*args, **kwargs), dtype, requires_grad=grad)
        results = function(library, *arguments[0], **arguments[1])
        outcomes.append((results, gradients(library, results, arguments)))
    assert_same(*outcomes, factor=factor)


def raises_like_pytorch(function, *args, dtype="float32", **kwargs):
    """Assert that `function(library, ...)` raises in PyTorch, and that our error is caught as the same type."""

    def attempt(library):
        positional, keywords = make_arguments(library, Call(*args, **kwargs), dtype)
        function(library, *positional, **keywords)

    try:
        attempt(pytorch())
    except Exception as error:
        expected = builtin_type(error)
    else:
        raise AssertionError("PyTorch accepts this call")
    with pytest.raises(expected):
        attempt(rushlight)


def builtin_type(error):
    """The built-in exception type that a caller would catch. A missing kernel counts as a `RuntimeError`."""
    kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
    return RuntimeError if kind is NotImplementedError else kind


@contextlib.contextmanager
def forced_threads(count=3):
    """Split even the smallest loops among `count` threads."""
    before = rushlight.get_num_threads()
    rushlight.set_num_threads(count)
    rushlight._core.set_tiny_chunks(True)
    try:
        yield
    finally:
        rushlight._core.set_tiny_chunks(False)
        rushlight.set_num_threads(before)
