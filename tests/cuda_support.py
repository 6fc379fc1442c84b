"""Fixtures that give a test the CUDA device: a real GPU if there is one, and otherwise the stand-in."""

import functools

import pytest

from rushlight.cuda import availability
from rushlight.tensors.devices import backends


@functools.cache
def has_real_driver():
    """Asked first before the stand-in is loaded, which then passes for one."""
    return availability.has_driver()


@pytest.fixture(scope="module")
def gpu():
    """While this lasts "cuda" can be used. Its value is the stand-in, or None for a real GPU."""
    if has_real_driver():
        if obstacle := availability.survey().obstacle:
            pytest.skip(obstacle)
        yield None
        return
    from tests.stand_in import stand_in

    with stand_in() as entered:
        yield entered


@pytest.fixture
def stand_in(gpu):
    """For a test that looks inside the driver."""
    return gpu or pytest.skip("it needs the stand-in, and there is a real GPU")


@pytest.fixture
def no_gpu(monkeypatch):
    """While this lasts the machine seems to have no driver, whatever it has."""
    monkeypatch.setattr(availability, "survey", lambda: availability.Survey(0, "no NVIDIA driver was found"))
    monkeypatch.delitem(backends, "cuda", raising=False)
