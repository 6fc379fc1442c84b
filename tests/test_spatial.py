"""Pooling and resizing against PyTorch, over random geometries."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import rushlight

quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)


def for_each(rank, low, high):
    return st.tuples(*[st.integers(low, high)] * rank)


@st.composite
def images(draw, rank):
    """Few distinct values, so that there are ties; and whether the channels are last in memory."""
    shape = (draw(st.integers(1, 2)), draw(st.sampled_from([1, 3, 18])), *draw(for_each(rank - 1, 1, 7)))
    values = np.random.default_rng(0).integers(0, 9, (*shape, draw(st.integers(1, 40))))
    return values.astype(draw(st.sampled_from(["float32", "float64"]))), rank > 1 and draw(st.booleans())


def results(library, name, image, *args, **kwargs):
    values, channels_last = image
    x = library.from_numpy(values)
    if channels_last:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    result = getattr(library.nn.functional, name)(x.requires_grad_(), *args, **kwargs)
    first, *rest = result if isinstance(result, tuple) else [result]
    (first * library.arange(first.numel()).view(first.shape).remainder(5)).sum().backward()
    return [tensor.detach().numpy() for tensor in (first, *rest, x.grad)]


def assert_agrees(*args, **kwargs):
    try:
        expected = results(torch, *args, **kwargs)
    except RuntimeError:
        with pytest.raises(RuntimeError):
            results(rushlight, *args, **kwargs)
        return
    for ours, theirs in zip(results(rushlight, *args, **kwargs), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4 * max(1, abs(theirs).max()), strict=True)


@quick
@given(st.data(), st.integers(1, 3), st.booleans())
def test_max_pooling(data, rank, ceil_mode):
    image = data.draw(images(rank))
    kernel, stride, padding = (data.draw(for_each(rank, *bounds)) for bounds in [(1, 4), (1, 3), (0, 1)])
    dilation = tuple(data.draw(st.integers(1, min(2, size))) for size in image[0].shape[2:])
    assert_agrees(f"max_pool{rank}d", image, kernel, stride, padding, dilation, ceil_mode, True)


@quick
@given(st.data(), st.integers(1, 3), st.booleans(), st.booleans())
def test_average_pooling(data, rank, ceil_mode, count_include_pad):
    image = data.draw(images(rank))
    kernel = tuple(data.draw(st.integers(1, min(4, size))) for size in image[0].shape[2:])
    stride, padding = data.draw(for_each(rank, 1, 3)), data.draw(for_each(rank, 0, 1))
    assert_agrees(f"avg_pool{rank}d", image, kernel, stride, padding, ceil_mode, count_include_pad)


@quick
@given(st.data(), st.integers(1, 3), st.sampled_from(["avg", "max"]))
def test_adaptive_pooling(data, rank, kind):
    assert_agrees(f"adaptive_{kind}_pool{rank}d", data.draw(images(rank)), data.draw(for_each(rank, 1, 9)))


MODES = [(1, "linear"), (2, "bilinear"), (2, "bicubic"), (3, "trilinear")]
MODES += [(rank, mode) for rank in (1, 2, 3) for mode in ("nearest", "nearest-exact")]


@quick
@given(st.data(), st.sampled_from(MODES))
def test_interpolation(data, rank_and_mode):
    rank, mode = rank_and_mode
    options = {"mode": mode}
    if data.draw(st.booleans()):
        options["size"] = data.draw(for_each(rank, 1, 23))
    else:
        options["scale_factor"] = data.draw(st.sampled_from([0.5, 0.7, 1, 1.5, 1.7, 2, 3]))
    if "nearest" not in mode:
        options |= {"align_corners": data.draw(st.booleans()), "antialias": rank == 2 and data.draw(st.booleans())}
    assert_agrees("interpolate", data.draw(images(rank)), **options)


@quick
@given(st.data(), st.integers(1, 3), st.sampled_from(["reflect", "replicate", "circular"]))
def test_padding(data, rank, mode):
    image = data.draw(images(rank))
    widths = [data.draw(st.integers(0, size - 1)) for size in reversed(image[0].shape[2:]) for _ in range(2)]
    assert_agrees("pad", image, widths, mode)


@pytest.mark.parametrize("size", [3, 700, 40000])
@pytest.mark.parametrize("channels_last", [False, True])
def test_long_windows_and_many_channels(size, channels_last):
    image = np.random.default_rng(0).normal(size=(1, 101, 2, 333)).astype("float32"), channels_last
    assert_agrees("adaptive_avg_pool2d", (image[0][:, : 70000 // size + 1], channels_last), (1, size))
    assert_agrees("interpolate", image, (3, min(size, 700)), mode="bilinear", antialias=True)


def test_remembered_windows_outlive_the_mode_that_they_were_made_in():
    with rushlight.inference_mode(), rushlight.device("meta"):
        rushlight.nn.functional.interpolate(rushlight.ones(1, 1, 3, device="cpu"), 11, mode="linear")
    assert_agrees("interpolate", (np.arange(3, dtype="float32").reshape(1, 1, 3), False), 11, mode="linear")


def test_a_window_that_misses_the_input_is_refused():
    with pytest.raises(RuntimeError, match="holds nothing"):
        rushlight.nn.functional.max_pool1d(rushlight.ones(1, 1), 2, 1, 1, 2)
    with pytest.raises(RuntimeError, match="holds nothing"):
        rushlight.nn.functional.max_pool1d(rushlight.ones(1, 1), 3, 5, 1, 2, ceil_mode=True)
