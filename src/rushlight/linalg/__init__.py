"""Linear algebra."""

from rushlight.declare.published.linalg import *
from rushlight.declare.errors import LinAlgError
