"""Linear algebra."""

from rushlight.declare.errors import LinAlgError
from rushlight.declare.published.linalg import *
