"""Settings shared by every test."""

import os
import signal

import pytest
from hypothesis import HealthCheck, settings

import rushlight
from tests.cuda_support import gpu, no_gpu, stand_in  # noqa: F401

pytest.register_assert_rewrite("tests.support")

# A run that is meant for another build, such as the sanitizers', must not get the checkout's instead.
assert rushlight.__file__.startswith(os.environ.get("EXPECTED_PACKAGE", "")), rushlight.__file__

# A shell ignores Ctrl-C for its background jobs, and the tests of interruption would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The same few examples on every run, and nothing timed.
settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    """A test draws the same numbers on every run, whichever tests came before it."""
    rushlight.default_generator.manual_seed(0)
