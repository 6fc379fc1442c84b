"""Linear algebra."""

from rushlight.declare.published.linalg import *
