"""`python -m rushlight` and the `rushlight` command: run a PyTorch program on rushlight.

The launcher only sets PYTHONPATH and hands the process over to Python. So arguments, `sys.path[0]`, tracebacks, signals
and the exit status are exactly Python's, and child processes get rushlight too. One of several MPI ranks runs inside
`distributed.rank`, which ends the job if it fails.
"""

from __future__ import annotations

import os
import sys

import rushlight
from rushlight.compat import PYTORCH_VERSION, python_path
from rushlight.rank_variables import launch_variables

USAGE = """\
usage: python -m rushlight program.py [args]
       python -m rushlight -m module [args]
       python -m rushlight -c code [args]
       python -m rushlight launch --nproc-per-node N program.py [args]
       python -m rushlight explain | ops | link | unlink | info

Runs a program whose `import torch` gets rushlight, as do its child processes.
With no arguments, starts an interactive Python. Python's own options, such as -u and -i, go before -m rushlight.
`rushlight run` is the same; `rushlight --help` describes the other commands.

  -h, --help     show this text
  -V, --version  show the versions of rushlight and of the PyTorch that it stands in for"""


def interpreter_options() -> list[str]:
    """What came between `python` and `-m rushlight`, however that was spelled."""
    *options, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    flags = (options.pop() if last == "rushlight" else last.removesuffix("rushlight")).removesuffix("m")
    return options if flags == "-" else [*options, flags]


def _version() -> str:
    return f"rushlight {rushlight.__version__}, as torch {PYTORCH_VERSION}"


def launch(arguments: list[str], options: list[str]) -> None:
    """Replace this process with the user's program, giving Python those options."""
    if arguments[:1] in (["-h"], ["--help"]):
        return print(USAGE)
    if arguments[:1] in (["-V"], ["--version"]):
        return print(_version())
    if arguments and arguments[0].startswith("-") and arguments[0][:2] not in ("-", "-m", "-c"):
        print(f"Unknown option: {arguments[0]}\n{USAGE}", file=sys.stderr)
        sys.exit(2)
    if sys.flags.ignore_environment:
        sys.exit("rushlight: -E and -I hide PYTHONPATH, through which `import torch` finds rushlight; leave them out")
    of_rank = launch_variables(os.environ, rushlight.get_num_threads())
    if of_rank and arguments and "RUSHLIGHT_LAUNCHED" not in os.environ and rushlight.distributed.is_available():
        first, *rest = arguments
        program = [first[:2], first[2:], *rest] if first.startswith("-") and first[2:] else arguments
        arguments = ["-m", "rushlight.distributed.rank", *program]
    environment = {**os.environ, "PYTHONPATH": python_path(), **of_rank}
    os.execve(sys.executable, [sys.executable, *options, *arguments], environment)


def main() -> None:
    """The `rushlight` command."""
    if sys.argv[1:2] == ["run"]:
        return launch(sys.argv[2:], interpreter_options() if __name__ == "__main__" else [])
    if sys.argv[1:2] == ["launch"]:
        from rushlight.distributed import run

        return run.main(sys.argv[2:])
    from rushlight.commands import run_command  # argparse would slow every launch

    run_command(sys.argv[1:], _version())


if __name__ == "__main__":
    if sys.argv[1:2] in (["run"], ["launch"], ["link"], ["unlink"], ["info"], ["explain"], ["ops"]):
        main()
    else:
        launch(sys.argv[1:], interpreter_options())
