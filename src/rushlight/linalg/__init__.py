"""Linear algebra."""

from rushlight.declare.published.linalg import *  # noqa: F403
