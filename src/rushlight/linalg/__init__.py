"""Linear algebra."""

from rushlight.declare.published.linalg import *
from rushlight.operators.linear_systems import LinAlgError
