"""The operators that are functions of `fft`."""
