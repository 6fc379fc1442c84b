"""What each rank of `rushlight launch` runs: the user's program, and the end of the job if that fails."""

from __future__ import annotations

import ast
import os
import sys

from rushlight.distributed.groups import abandon_job


def main() -> None:
    from mpi4py.run import run_command_line

    # As for `python program.py`: no hook is told the status of an exit, so it has to be caught here.
    sys.argv[1:] = ast.literal_eval(os.environ["RUSHLIGHT_LAUNCHED"])
    try:
        run_command_line(sys.argv[1:])
    except SystemExit as exit:
        if exit.code not in (None, 0):
            abandon_job(exit.code if isinstance(exit.code, int) else 1)
        raise


if __name__ == "__main__":
    main()
