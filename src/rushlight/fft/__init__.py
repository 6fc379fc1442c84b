"""Discrete Fourier transforms."""

from rushlight.declare.published.fft import *
