"""The variables that PyTorch programs expect of their launcher, from those that MPI's launchers and Slurm set."""

from __future__ import annotations

import os
from collections.abc import Mapping

_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_SOURCES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),  # MPICH and its kin
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
)


def _tasks_on_node(counts: str, node: int) -> str:
    """One node's entry in Slurm's list, in which `4(x2),3` stands for 4, 4, 3."""
    for entry in counts.split(","):
        count, _, repeats = entry.removesuffix(")").partition("(x")
        node -= int(repeats or 1)
        if node < 0:
            break
    return count


def rank_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """`RANK` and its kin for a process that `mpiexec` or `srun` started, and nothing for any other."""
    for source in _SOURCES:
        if all(name in environment for name in source):
            found = {name: environment[original] for name, original in zip(_NAMES, source, strict=True)}
            found["LOCAL_WORLD_SIZE"] = _tasks_on_node(
                found["LOCAL_WORLD_SIZE"], int(environment.get("SLURM_NODEID", 0))
            )
            return found
    return {}


def launch_variables(environment: Mapping[str, str], usable_cores: int) -> dict[str, str]:
    """What to add to the environment of one of several ranks: who it is, and its share of the cores."""
    found = rank_variables(environment)
    if not found or "RANK" in environment or (found["WORLD_SIZE"] == "1" and "RUSHLIGHT_LAUNCHED" not in environment):
        return {}
    # A rank that its launcher has bound to some cores already has its share.
    cores = usable_cores if "RUSHLIGHT_LAUNCHED" in environment else os.cpu_count() or 1
    share = max(1, min(usable_cores, cores // int(found["LOCAL_WORLD_SIZE"])))
    return found | {"OMP_NUM_THREADS": environment.get("OMP_NUM_THREADS", str(share))}
