"""What each rank of a job runs: the user's program, and the end of the job if that fails."""

from __future__ import annotations

import ast
import atexit
import gc
import os
import sys

from rushlight.distributed import mpi


def _status_of(program: list[str]) -> int:
    """Runs it as Python would. No hook is told of every failure, so they have to be caught here."""
    from mpi4py.run import run_command_line

    try:
        run_command_line(program)
    except SystemExit as exit:
        if exit.code is None or isinstance(exit.code, int):
            return exit.code or 0
        print(exit.code, file=sys.stderr)
        return 1
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _end_unjoined_job() -> None:
    # Other launchers heed a status. MPICH's would leave the other ranks waiting for this one.
    if mpi.has_failed.is_set() and "mpi4py.MPI" not in sys.modules and "MPI_LOCALRANKID" in os.environ:
        gc.collect()  # closes the program's files
        mpi.terminate()


def main() -> None:
    process, rank, size = os.getpid(), os.environ.get("RANK"), os.environ.get("WORLD_SIZE", "1")
    atexit.register(_end_unjoined_job)  # first, so that it runs last
    status = _status_of(sys.argv[1:] or ast.literal_eval(os.environ["RUSHLIGHT_LAUNCHED"]))
    if status and size != "1" and os.getpid() == process:
        mpi.fail(f"rank {rank} of {size} exits with status {status}, which ends the job", status)
    sys.exit(status)


if __name__ == "__main__":
    main()
