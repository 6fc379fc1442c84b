"""Process groups: joining the job, and naming sets of its ranks."""

from __future__ import annotations

import atexit
import functools
import importlib.util
import os
import shlex
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rushlight.distributed import mpi
from rushlight.distributed.errors import DistError
from rushlight.distributed.work import Engine, Queue, Step, Steps, Work
from rushlight.rank_variables import rank_variables

__all__ = [
    "Backend",
    "GroupMember",
    "ProcessGroup",
    "default_pg_timeout",
    "destroy_process_group",
    "get_backend",
    "get_default_backend_for_device",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_backend_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "is_ucc_available",
    "is_xccl_available",
    "new_group",
    "new_subgroups",
    "new_subgroups_by_enumeration",
]

default_pg_timeout = timedelta(minutes=30)
_MEETING_TAG, _CREATION_TAG = 1, 2


class Backend(str):
    """The name of a transport. MPI stands behind those that are available."""

    UNDEFINED, GLOO, MPI, NCCL, UCC, XCCL = "undefined", "gloo", "mpi", "nccl", "ucc", "xccl"

    def __new__(cls, name: str) -> Any:
        if not isinstance(name, str):
            raise ValueError(f"a backend's name must be a string, got {name!r}")
        return name.lower()


@functools.cache
def is_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_backend_available(backend: str) -> bool:
    """Whether `init_process_group` accepts that name."""
    return _backend_for_cpu(backend) in (Backend.GLOO, Backend.MPI) and is_available()


is_gloo_available, is_mpi_available, is_nccl_available, is_ucc_available, is_xccl_available = (
    functools.partial(is_backend_available, name) for name in ("gloo", "mpi", "nccl", "ucc", "xccl")
)


def get_default_backend_for_device(device: Any) -> str:
    """The backend to ask for. Tensors of every device travel through the host."""
    return Backend.GLOO


def is_torchelastic_launched() -> bool:
    """Whether `rushlight launch` started this process."""
    return "RUSHLIGHT_LAUNCHED" in os.environ


def _backend_for_cpu(backend: str | None) -> str:
    """A plain name, or the CPU's entry in a list such as `cpu:gloo,cuda:nccl`."""
    entries = Backend(backend or Backend.GLOO).split(",")
    return next((entry[4:] for entry in entries if entry.startswith("cpu:")), entries[0].rpartition(":")[2])


class ProcessGroup:
    """Some ranks of the job, in an order of their own."""

    bound_device_id: Any = None
    _is_polled = False  # by its owner, so that its transfers need no thread

    def __init__(self, engine: Engine, ranks: Sequence[int], backend: str, timeout: float, description: str) -> None:
        self._engine, self._ranks, self._backend, self._timeout = engine, list(ranks), backend, timeout
        self.group_desc, self._rank = description, self._ranks.index(engine.job.rank)
        self._others = [rank for rank in ranks if rank != engine.job.rank]
        self._collectives, self._sent, self._destroyed = Queue(), 0, False
        engine.start(Work("new_group", self._meet(), timeout), Queue(), False).wait()
        with engine.lock:
            world = engine.job.world
            self._data = world.Create_group(world.group.Incl(self._ranks), _CREATION_TAG)
            self._headers = self._data.Dup()
        _groups.append(self)

    def _meet(self) -> Steps:
        """Waits for every member, since making a communicator cannot time out."""
        world, leader = self._engine.job.world, min(self._ranks)
        if leader == self._engine.job.rank:
            yield Step([world.Irecv(bytearray(), rank, _MEETING_TAG) for rank in self._others], self._others)
            yield Step([world.Isend(b"", rank, _MEETING_TAG) for rank in self._others])
        else:
            both = [world.Isend(b"", leader, _MEETING_TAG), world.Irecv(bytearray(), leader, _MEETING_TAG)]
            yield Step(both, [leader])

    def rank(self) -> int:
        """This process's place in the group."""
        return self._rank

    def size(self) -> int:
        """How many ranks it has."""
        return len(self._ranks)

    def name(self) -> str:
        """The backend that it was asked for."""
        return self._backend

    def _twin(self) -> ProcessGroup:
        """The same ranks, with an order of collectives that is independent of this group's."""
        return ProcessGroup(self._engine, self._ranks, self._backend, self._timeout, self.group_desc)

    def _free(self) -> None:
        if not self._destroyed:
            self._destroyed = True
            _groups.remove(self)
            with self._engine.lock:
                if not self._engine.is_busy():  # otherwise a transfer may need them yet
                    self._data.Free()
                    self._headers.Free()

    def __repr__(self) -> str:
        return f"<ProcessGroup of ranks {self._ranks}>"


class GroupMember:
    """The default group, and what `new_group` returns to a rank that is not in it."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER: Any = -100


group = GroupMember
_groups: list[ProcessGroup] = []
_engines: list[Engine] = []  # one at most: MPI starts only once in a process


def is_initialized() -> bool:
    """Whether this process has joined the job."""
    return GroupMember.WORLD is not None


def find_group(group: ProcessGroup | None) -> ProcessGroup:
    """`group`, or the default one for None."""
    if group is None:
        if GroupMember.WORLD is None:
            raise ValueError("Default process group has not been initialized; call init_process_group() first")
        return GroupMember.WORLD
    if not isinstance(group, ProcessGroup) or group._destroyed:
        raise ValueError(f"expected a process group that has this rank and is not destroyed, got {group!r}")
    return group


def default_group() -> ProcessGroup:
    """The group of every rank."""
    return find_group(None)


def is_outsider(group: Any) -> bool:
    """Whether `group` is what `new_group` gave to a rank that it left out."""
    return isinstance(group, int) and group == GroupMember.NON_GROUP_MEMBER


def _seconds(timeout: timedelta | None, default: float) -> float:
    if timeout is not None and not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, got {timeout!r}")
    return timeout.total_seconds() if timeout and timeout > timedelta() else default


def _checked_backend(backend: str | None, options: Any) -> str:
    if _backend_for_cpu(backend) not in (Backend.GLOO, Backend.MPI):
        raise RuntimeError(f"the backend {backend!r} is not available; ask for 'gloo', 'mpi' or none")
    if options is not None:
        raise ValueError("pg_options belong to PyTorch's transports, and MPI has no use for them")
    return Backend(backend or Backend.GLOO)


def _refuse_other_launchers(expected: int) -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    is_child = multiprocessing is not None and multiprocessing.parent_process() is not None
    if is_child and (expected > 1 or rank_variables(os.environ)):
        raise DistError(
            "init_process_group(): MPI must start the ranks, and this process came from multiprocessing. Run\n\n"
            f"    rushlight launch --nproc-per-node {expected} {shlex.join(sys.argv)}\n\n"
            "There, multiprocessing.spawn() runs its function as the rank that calls it. A program that makes "
            "Process objects itself should call its function instead, with int(os.environ['RANK'])"
        )


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Joins the ranks that MPI started. A collective that has waited for `timeout` raises.

    MPI has introduced the ranks already, so the address in `init_method` is not needed. `world_size` and `rank`, or
    the variables of those names, must agree with MPI's.
    """
    if is_initialized():
        raise ValueError("init_process_group(): trying to initialize the default process group twice")
    backend, seconds = _checked_backend(backend, pg_options), _seconds(timeout, default_pg_timeout.total_seconds())
    if store is not None or (init_method or "env:").partition(":")[0] not in ("env", "tcp", "file"):
        raise ValueError(f"init_process_group(): expected env://, tcp:// or file:// and no store, got {init_method!r}")
    told = {**rank_variables(os.environ), **os.environ}
    size = world_size if world_size != -1 else int(told.get("WORLD_SIZE", -1))
    _refuse_other_launchers(max(size, 1))
    if not _engines:
        _engines.append(Engine(mpi.Job(seconds)))
        atexit.register(_engines[0].leave)
    job = _engines[0].job
    if size not in (-1, job.size):
        raise DistError(
            f"init_process_group(): the world size is said to be {size}, but MPI has {job.size}. Start the ranks with"
            f"\n\n    rushlight launch --nproc-per-node {size} {shlex.join(sys.argv)}\n\n"
            "or with the mpiexec of the MPI that mpi4py loads (for srun, see docs/distributed.md)"
        )
    if (said := rank if rank != -1 else int(told.get("RANK", job.rank))) != job.rank:
        raise ValueError(f"init_process_group(): the rank is said to be {said}, but this is MPI's rank {job.rank}")
    GroupMember.WORLD = ProcessGroup(_engines[0], range(job.size), backend, seconds, group_name or "default_pg")
    GroupMember.WORLD.bound_device_id = device_id


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Gives up one group, or all of them for the default one. It does not wait for other ranks."""
    if not is_outsider(group):
        if (group := find_group(group)) is not GroupMember.WORLD:
            return group._free()
        GroupMember.WORLD = None
        for each in list(_groups):
            each._free()


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
    sort_ranks: bool = True,
) -> Any:
    """A group of those ranks. Only they wait for each other; the rest get `GroupMember.NON_GROUP_MEMBER`."""
    world = default_group()
    ranks = world._ranks if ranks is None else sorted(ranks) if sort_ranks else list(ranks)
    if len(set(ranks)) != len(ranks) or not set(ranks) <= set(world._ranks):
        raise ValueError(f"new_group(): the ranks must be distinct and below {world.size()}, got {ranks}")
    backend, seconds = _checked_backend(backend or world._backend, pg_options), _seconds(timeout, world._timeout)
    if world.rank() not in ranks:
        return None if use_local_synchronization else GroupMember.NON_GROUP_MEMBER
    made = ProcessGroup(world._engine, ranks, backend, seconds, group_desc or "undefined")
    made.bound_device_id = device_id
    return made


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]],
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[Any, list[Any]]:
    """A group for each list of ranks. Returns this rank's, and all of them."""
    named = [rank for ranks in ranks_per_subgroup_list for rank in ranks]
    if not named or len(set(named)) != len(named):
        raise ValueError(f"expected subgroups with no rank in two of them, got {ranks_per_subgroup_list}")
    made = [new_group(ranks, timeout, backend, pg_options, False, group_desc) for ranks in ranks_per_subgroup_list]
    return next((each for each in made if not is_outsider(each)), None), made


def new_subgroups(
    group_size: int | None = None,
    group: ProcessGroup | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[Any, list[Any]]:
    """Divides `group` into runs of `group_size` ranks, by default as many as a host has."""
    whole = find_group(group)
    size = whole._engine.job.local_size if group_size is None else group_size
    if size < 1 or whole.size() % size:
        raise ValueError(f"new_subgroups(): group_size must divide the group's size, {whole.size()}, got {size}")
    runs = [whole._ranks[start : start + size] for start in range(0, whole.size(), size)]
    return new_subgroups_by_enumeration(runs, timeout, backend, pg_options, group_desc)


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's place in the group, or -1 if it has none."""
    return -1 if is_outsider(group) else find_group(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """How many ranks the group has, or -1 if this is not one of them."""
    return -1 if is_outsider(group) else find_group(group).size()


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's place among those on its host."""
    if "LOCAL_RANK" in os.environ:
        return int(os.environ["LOCAL_RANK"])
    if not _engines and fallback_rank is None:
        raise RuntimeError("get_node_local_rank(): LOCAL_RANK is not set, and there is no fallback_rank")
    return _engines[0].job.local_rank if _engines else int(fallback_rank or 0)


def get_backend(group: ProcessGroup | None = None) -> str:
    """The backend that the group was asked for."""
    return find_group(group).name()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """The group's members, as ranks of the job."""
    return list(find_group(group)._ranks)


def get_global_rank(group: ProcessGroup | None, group_rank: int) -> int:
    """The rank in the job of the group's member number `group_rank`."""
    ranks = find_group(group)._ranks
    if group_rank not in range(len(ranks)):
        raise ValueError(f"a group of {len(ranks)} has no rank {group_rank}")
    return ranks[group_rank]


def get_group_rank(group: ProcessGroup | None, global_rank: int) -> int:
    """The place in the group of a rank of the job."""
    ranks = find_group(group)._ranks
    if global_rank not in ranks:
        raise ValueError(f"rank {global_rank} is not in the group, which has the ranks {ranks}")
    return ranks.index(global_rank)


def member(group: ProcessGroup, global_rank: int | None, group_rank: int | None, default: int | None = None) -> int:
    """The place in the group of a rank that a caller may name in either of two ways."""
    if global_rank is not None and group_rank is None:
        return get_group_rank(group, global_rank)
    if global_rank is None and group_rank is not None:
        return get_group_rank(group, get_global_rank(group, group_rank))
    if global_rank is None and default is not None:
        return get_group_rank(group, default)
    raise ValueError("name the other rank once: as a rank of the job, or as one of the group")
