"""Special functions."""

from rushlight.declare.published.special import *
