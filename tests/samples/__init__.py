"""Samples of every operator, a file for each file of `rushlight/operators`; see `tests/sampling.py`."""
