"""Formulas as typed expressions, and those as C++. The build, the CUDA device and `compile` all start from here."""
