"""What goes wrong between processes."""


class DistError(RuntimeError):
    """A fault of a distributed job."""


class DistBackendError(DistError):
    """A transfer timed out, or the ranks disagreed about it."""


class DistNetworkError(DistError):
    """A rank that a transfer needs has ended."""


class DistStoreError(DistError):
    """Programs catch this beside the others. MPI needs no store, so nothing raises it."""
