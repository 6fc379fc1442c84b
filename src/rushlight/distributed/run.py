"""`rushlight launch`, which stands in for `torchrun`: it hands the process over to `mpiexec`."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight.distributed.groups import is_available
from rushlight.distributed.mpi import INSTALL_HINT


def _process_count(text: str) -> int:
    gpus = rushlight.cuda.device_count() if text in ("auto", "gpu") else 0
    cores = rushlight.get_num_threads()
    count = {"cpu": cores, "gpu": gpus, "auto": gpus or cores}.get(text, int(text) if text.isdecimal() else 0)
    if count < 1:
        raise argparse.ArgumentTypeError(f"expected a number above zero, or auto, cpu or gpu with such devices: {text}")
    return count


def _parser() -> argparse.ArgumentParser:
    description = "Start a program as several ranks on this host, each with `import torch` giving rushlight."
    parser = argparse.ArgumentParser(prog="rushlight launch", description=description, allow_abbrev=False)

    def add(name: str, **options: Any) -> None:
        parser.add_argument(*dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}"]), **options)

    add(
        "nproc-per-node", type=_process_count, default=1, metavar="N", help="how many ranks: a number, auto, cpu or gpu"
    )
    add("nnodes", default="1", metavar="1", help="for several hosts, use mpiexec or srun: see docs/distributed.md")
    add("node-rank", default="0", choices=["0"], help="this host's number")
    add("standalone", action="store_true", help="the job is on this host alone, as it always is")
    add("master-addr", default="localhost", metavar="HOST", help="what the ranks find in MASTER_ADDR")
    add("master-port", default="29500", metavar="PORT", help="what they find in MASTER_PORT")
    parser.add_argument("-m", "--module", action="store_true", help="the program is the name of a module")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Replaces this process with `mpiexec`, so that its signals and exit status are the job's."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.nnodes not in ("1", "1:1"):
        parser.error("for several hosts, start the ranks with mpiexec or srun; docs/distributed.md shows how")
    # The mpich wheel puts its launcher beside Python, and that folder need not be on the path.
    mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if mpiexec is None or not is_available():
        sys.exit(f"rushlight launch: {INSTALL_HINT}")
    if not options.module and not os.path.exists(options.program):
        parser.error(f"there is no program at {options.program}")
    count, program = options.nproc_per_node, [*["-m"] * options.module, options.program, *options.arguments]
    environment = {name: value for name, value in os.environ.items() if name != "RANK"} | {
        "MASTER_ADDR": options.master_addr,
        "MASTER_PORT": options.master_port,
        "GROUP_RANK": "0",
        "PYTHONUNBUFFERED": "1",  # or a rank that is stopped for another's fault would lose what it printed
        # The program travels here, since mpiexec would take a `:` among its arguments for the start of another.
        "RUSHLIGHT_LAUNCHED": repr(program),
        # Open MPI, unlike torchrun, would refuse more ranks than cores.
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    rank = [sys.executable, "-m", "rushlight", "-m", "rushlight.distributed.rank"]
    os.execve(mpiexec, [mpiexec, "--bind-to", "none", "-n", str(count), *rank], environment)


if __name__ == "__main__":
    main()
