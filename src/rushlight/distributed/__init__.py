"""Training on several processes and machines, over MPI. `docs/distributed.md` is the guide."""

from rushlight.distributed.collectives import *
from rushlight.distributed.errors import DistBackendError, DistError, DistNetworkError, DistStoreError
from rushlight.distributed.groups import *
from rushlight.distributed.objects import *
from rushlight.distributed.point_to_point import *
from rushlight.distributed.reductions import ReduceOp, reduce_op
from rushlight.distributed.work import Work
from rushlight.lazy import submodule_loader

__getattr__ = submodule_loader(__name__)
