"""The parts of the loader: collation, fetching, and the worker processes."""
