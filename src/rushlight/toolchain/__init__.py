"""Making kernels while a program runs: what extensions, `compile` and the CUDA device share."""
