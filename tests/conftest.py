"""Settings shared by every test."""

import signal

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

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
