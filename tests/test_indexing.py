"""Views, broadcasting and indexing against NumPy, and the promises that a table of samples cannot state."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import rushlight
from tests.support import assert_same, forced_threads

pytestmark = pytest.mark.core

seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
FILLED_SHAPES = arrays.array_shapes(min_dims=1, max_dims=4, max_side=4)
DTYPES = st.sampled_from(["int16", "int64", "float32", "complex128"])


@st.composite
def twins(draw, shapes=SHAPES, dtypes=DTYPES):
    """A tensor and an array with equal values and strides, in memory of their own that may have gaps."""
    shape = draw(shapes)
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.integers(1, 2)) for _ in shape]
    room = [shape[dim] * step + step - 1 for dim, step in zip(order, steps, strict=True)]
    array = np.arange(math.prod(room)).astype(draw(dtypes)).reshape(room)
    window = (*(slice(step - 1, None, step) for step in steps), ...)
    back = np.argsort(order).tolist()
    return rushlight.tensor(array)[window].permute(back), array[window].transpose(back)


@st.composite
def advanced_keys(draw, shape):
    """A subscript with index arrays that broadcast together, at most one mask, slices and new dimensions."""
    key, dim = [], 0
    common = draw(arrays.array_shapes(max_dims=2, min_side=0, max_side=3))
    has_mask = False
    while dim < len(shape):
        kind = draw(st.sampled_from(["positions", "positions", "mask", "slice", "none"]))
        span = 1
        if kind == "mask" and not has_mask:
            has_mask, span = True, draw(st.integers(1, len(shape) - dim))
            key.append(draw(arrays.arrays(bool, shape[dim : dim + span])))
        elif kind == "positions":
            own = tuple(draw(st.sampled_from([1, size])) for size in common)
            key.append(draw(arrays.arrays(np.int64, own, elements=st.integers(-shape[dim], shape[dim] - 1))))
        elif kind == "none":
            key.append(None)
            span = 0
        else:
            key.append(slice(draw(st.integers(0, 2)), None, draw(st.integers(1, 2))))
        dim += span
    if has_mask:
        key = [np.resize(entry, (2, 1)) if getattr(entry, "dtype", None) == np.int64 else entry for entry in key]
    return tuple(key)


def as_tensors(key):
    return tuple(rushlight.tensor(entry) if isinstance(entry, np.ndarray) else entry for entry in key)


def forwards(key):
    """A basic subscript without its negative steps, which tensors refuse."""
    entries = key if isinstance(key, tuple) else (key,)
    return tuple(slice(e.start, e.stop, abs(e.step or 1)) if isinstance(e, slice) else e for e in entries)


def check(tensor, array):
    assert_same(tensor, np.asarray(array), tolerance=0)


def draw_view(data, tensor, array):
    """One more view of each."""
    shape = array.shape
    dims = st.integers(-len(shape), len(shape) - 1)
    kinds = ["subscript", "unsqueeze", "squeeze", "permute"] + ["movedim", "unfold"] * bool(shape)
    match data.draw(st.sampled_from(kinds + ["diagonal"] * (len(shape) > 1))):
        case "subscript":
            key = forwards(data.draw(arrays.basic_indices(shape, allow_newaxis=True, allow_ellipsis=False)))
            return tensor[key], array[(*key, ...)]
        case "unsqueeze":
            dim = data.draw(st.integers(-len(shape) - 1, len(shape)))
            return tensor.unsqueeze(dim), np.expand_dims(array, dim)
        case "squeeze":
            return tensor.squeeze(), array.squeeze()
        case "permute":
            order = data.draw(st.permutations(range(len(shape))))
            return tensor.permute(order), array.transpose(order)
        case "movedim":
            source, destination = data.draw(dims), data.draw(dims)
            return tensor.movedim(source, destination), np.moveaxis(array, source, destination)
        case "unfold":
            dim = data.draw(dims) % len(shape)
            size = data.draw(st.integers(0, shape[dim]))
            windows = np.lib.stride_tricks.sliding_window_view(array, size, dim, writeable=True)
            step = max(size, 1)
            return tensor.unfold(dim, size, step), windows[(slice(None),) * dim + (slice(None, None, step),)]
    first, second = data.draw(st.permutations(range(len(shape))))[:2]
    offset = data.draw(st.integers(-3, 3))
    diagonal = array.diagonal(offset, first, second)
    diagonal.flags.writeable = True
    return tensor.diagonal(offset, first, second), diagonal


@seeded
@given(twins(), st.data())
def test_chains_of_views_show_and_change_the_same_elements(pair, data):
    tensor, array = pair
    for _ in range(data.draw(st.integers(1, 3))):
        tensor, array = draw_view(data, tensor, array)
        check(tensor, array)
    tensor.fill_(-1)
    array[...] = -1
    check(*pair)


@seeded
@given(twins(FILLED_SHAPES), st.data())
def test_view_succeeds_exactly_where_numpy_needs_no_copy(pair, data):
    tensor, array = pair
    shape, rest = [], array.size
    while rest > 1 and len(shape) < 4:
        shape.append(data.draw(st.sampled_from([size for size in range(1, rest + 1) if rest % size == 0])))
        rest //= shape[-1]
    expected = array.reshape(*shape, rest)
    check(tensor.reshape(*shape, -1), expected)
    if np.shares_memory(expected, array):
        check(tensor.view(*shape, -1), expected)
    else:
        with pytest.raises(RuntimeError):
            tensor.view(*shape, -1)


@seeded
@given(arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=4), st.data())
def test_broadcasting(shapes, data):
    (left, a), (right, b) = (data.draw(twins(st.just(shape), st.just("int64"))) for shape in shapes.input_shapes)
    assert rushlight.broadcast_shapes(*shapes.input_shapes) == shapes.result_shape
    assert_same(rushlight.broadcast_tensors(left, right), np.broadcast_arrays(a, b))
    with forced_threads():
        check(left * 100 + right, a * 100 + b)


@seeded
@given(twins(FILLED_SHAPES), st.data())
def test_advanced_subscripts_read_and_write(pair, data):
    tensor, array = pair
    key = data.draw(advanced_keys(array.shape))
    ours = data.draw(st.sampled_from([key, as_tensors(key)]))
    with forced_threads():
        check(tensor[ours], array[key])
        values = -array[key] - 1
        tensor[ours] = rushlight.tensor(values)
        array[key] = values
        check(tensor, array)
        tensor[ours] = 7
        array[key] = 7
        check(tensor, array)


@seeded
@given(twins(FILLED_SHAPES, st.just("float32")), st.data())
def test_gradient_of_a_subscript_adds_up_repeats(pair, data):
    tensor, array = pair
    key = data.draw(advanced_keys(array.shape))
    leaf = tensor.detach().requires_grad_()
    with forced_threads():
        leaf[as_tensors(key)].backward(rushlight.tensor(array[key] + 1))
    expected = np.zeros_like(array)
    np.add.at(expected, key, array[key] + 1)
    check(leaf.grad, expected)


@pytest.mark.parametrize("shape", [(100_003,), (331, 307), (7, 5000, 3), (70_000, 1)])
@pytest.mark.parametrize("density", [0, 0.001, 0.5, 1])
def test_nonzero_across_blocks(shape, density):
    flags = np.random.default_rng(0).random(shape) < density
    with forced_threads():
        check(rushlight.tensor(flags).nonzero(), np.argwhere(flags))


def test_any_byte_but_zero_is_true():
    flags = rushlight.tensor([0, 2, 255, 0, 1] * 20, dtype=rushlight.uint8).view(rushlight.bool)
    check(rushlight.arange(100)[flags], np.flatnonzero([0, 1, 1, 0, 1] * 20))


@pytest.mark.parametrize("width", [1, 3, 200])
def test_threads_lose_no_updates_and_the_last_write_wins(width):
    buckets = np.random.default_rng(0).integers(0, 3, 2000)
    rows = np.arange(2000 * width).reshape(2000, width)
    sums, last = np.zeros((2, 3, width), np.int64)
    np.add.at(sums, buckets, rows)
    last[buckets] = rows
    index, source, zeros = rushlight.tensor(buckets), rushlight.tensor(rows), rushlight.tensor(0 * sums)
    with forced_threads():
        check(zeros.index_add(0, index, source), sums)
        check(zeros.scatter_add(0, index[:, None].expand(-1, width), source), sums)
        check(zeros.index_put((index,), source, accumulate=True), sums)
        check(zeros.index_put((index,), source), last)


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.bfloat16])
def test_sums_of_halves_do_not_stall(dtype):
    index, ones = rushlight.zeros(6144, dtype=rushlight.int64), rushlight.ones(6144, dtype=dtype)
    for pick in (lambda x: x[index, index], lambda x: x[0].gather(0, index), lambda x: x[0].index_select(0, index)):
        leaf = rushlight.zeros(2, 2, dtype=dtype, requires_grad=True)
        pick(leaf).backward(ones)
        assert leaf.grad.tolist() == [[6144, 0], [0, 0]]


@pytest.mark.parametrize("bad", [4, -5, 2**32, 2**63 - 1, -(2**63)])
def test_a_bad_index_changes_nothing(bad):
    frame = rushlight.zeros(3, 4)
    row, index, ones = frame[1], rushlight.tensor([0, 1, bad]), rushlight.ones(3)
    for write in (
        lambda: row.index_put_((index,), ones),
        lambda: frame.index_put_((rushlight.tensor([1]), index), ones, accumulate=True),
        lambda: row.scatter_(0, index, 1),
        lambda: row.scatter_reduce_(0, index, ones, "prod", include_self=False),
        lambda: row.index_add_(0, index, ones),
        lambda: row.index_fill_(0, index, 1),
        lambda: row.put_(index, ones),
    ):
        with pytest.raises(IndexError, match=f"index {bad} is out of range"):
            write()
        check(frame, np.zeros((3, 4), np.float32))


def test_a_tensor_may_be_its_own_index_and_source():
    order = rushlight.tensor([1, 2, 3, 0])
    order[order] = order
    assert order.tolist() == [0, 1, 2, 3]
    order = rushlight.tensor([1, 2, 3, 0])
    assert order.scatter_add_(0, order, order).tolist() == [1, 3, 5, 3]


def test_gradient_of_a_source_that_is_larger_than_the_index():
    for scatter in (rushlight.scatter, rushlight.scatter_add, lambda *args: rushlight.scatter_reduce(*args, "amax")):
        source = rushlight.ones(2, 3, requires_grad=True)
        out = scatter(rushlight.zeros(1, 3), 1, rushlight.tensor([[2, 0]]), source)
        out.backward(rushlight.tensor([[1.0, 2.0, 3.0]]))
        assert source.grad.tolist() == [[3, 1, 0], [0, 0, 0]]


def test_an_excluded_slot_takes_no_share_of_a_maximum():
    source = rushlight.ones(1, requires_grad=True)
    rushlight.ones(1).scatter_reduce(0, rushlight.tensor([0]), source, "amax", include_self=False).sum().backward()
    assert source.grad.tolist() == [1]


def test_scattered_mean_survives_a_total_that_overflows_its_dtype():
    index = rushlight.tensor([0, 0])
    for values in (rushlight.tensor([200, 200], dtype=rushlight.uint8), rushlight.tensor([6e4, 6e4]).half()):
        assert values[:1].scatter_reduce(0, index, values, "mean").tolist() == values[:1].tolist()


def test_numpy_scalars_and_arrays_as_subscripts():
    tensor = rushlight.arange(6).view(3, 2)
    assert tensor[np.int8(1), np.array(1)].item() == 3
    assert tensor[np.array([2, 0], dtype=np.int16), np.int64(1)].tolist() == [5, 1]
    assert tensor[np.array([2], dtype=np.uint16), np.array([1], dtype=np.uint64)].tolist() == [5]
    assert tensor[list(np.array([2, 0]))].tolist() == [[4, 5], [0, 1]]


def test_linspace_meets_both_bounds_however_far_apart():
    assert rushlight.linspace(0.1, 0.7, 7, dtype=rushlight.float64)[::6].tolist() == [0.1, 0.7]
    assert rushlight.linspace(-(2.0**127), 2.0**127, 3).tolist() == [-(2.0**127), 0, 2.0**127]


def test_out_is_refused_only_where_it_certainly_overlaps_an_input():
    frame = rushlight.arange(8).view(2, 4)
    rushlight.cat([frame[:, :1], frame[:, :1]], 1, out=frame[:, 2:])
    assert frame.tolist() == [[0, 1, 0, 0], [4, 5, 4, 4]]
    with pytest.raises(RuntimeError, match="shares memory"):
        rushlight.cat([frame[1:], frame[:1]], out=frame)
    with pytest.raises(RuntimeError, match="shares memory"):
        rushlight.gather(frame[1], 0, frame[0, 1:], out=frame[0, :1])
    assert frame.tolist() == [[0, 1, 0, 0], [4, 5, 4, 4]]


def test_gather_refuses_an_out_of_another_dtype():
    with pytest.raises(RuntimeError, match="destination of dtype"):
        rushlight.gather(rushlight.ones(2), 0, rushlight.tensor([0]), out=rushlight.ones(1).double())


def test_a_factory_takes_the_dtype_of_its_out():
    out = rushlight.empty(0, dtype=rushlight.float64)
    assert rushlight.arange(0.1, 0.25, 0.1, out=out).tolist() == [0.1, 0.2]
    with pytest.raises(RuntimeError, match="out= has dtype"):
        rushlight.arange(2, dtype=rushlight.int32, out=out)


def test_as_strided_scatter_passes_no_gradient_to_what_it_replaces():
    leaf = rushlight.ones(4, requires_grad=True)
    leaf.as_strided_scatter(rushlight.ones(2), (2,), (2,), 1).sum().backward()
    assert leaf.grad.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("reduce", ["amax", "amin"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int16", "int64", "bool"])
def test_scattered_extremes_of_every_width(reduce, dtype):
    draw = np.random.default_rng(0).integers
    table, items, index = draw(-3, 4, 40).astype(dtype), draw(-3, 4, 60).astype(dtype), draw(40, size=60)
    if table.dtype.kind == "f":
        table[::7] = items[::9] = np.nan
    result = rushlight.tensor(table).scatter_reduce(0, rushlight.tensor(index), rushlight.tensor(items), reduce)
    with np.errstate(invalid="ignore"):
        (np.maximum if reduce == "amax" else np.minimum).at(table, index, items)
    np.testing.assert_array_equal(result.numpy(), table)
