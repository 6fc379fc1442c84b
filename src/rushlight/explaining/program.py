"""`rushlight explain`: runs a program in this process, as the launcher would in another, and reports on it."""

from __future__ import annotations

import json
import os
import runpy
import shlex
import sys
import traceback
from pathlib import Path
from typing import Any

from rushlight.explaining.explanation import DEFAULT_LIMIT, Explanation
from rushlight.observing.places import PACKAGE


def _run(program: str, is_module: bool) -> Any:
    """Returns the status to exit with."""
    try:
        if is_module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(program), run_name="__main__")
    except SystemExit as exit:
        return exit.code
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith((PACKAGE, "<frozen ")):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return None


def explain_program(
    command: list[str], is_module: bool, report: Path | None, data: Path | None, tree: bool, limit: int | None
) -> Any:
    """Reports however the program ends, and returns its exit status. The program has standard output to itself."""
    program = command[0]
    if not is_module and not os.path.exists(program):
        raise FileNotFoundError(f"there is no program at {program}")
    report = report or Path(f"{program if is_module else Path(program).stem}.explained.html")
    report, data = report.absolute(), data and data.absolute()  # the program may change directory
    for path in filter(None, (report, data)):
        if (
            path.is_dir()
            or not os.access(path.parent, os.W_OK)
            or (path.exists() and path.resolve() == Path(program).resolve())
        ):
            raise OSError(f"cannot write a report to {path}")
    explanation = Explanation(limit=DEFAULT_LIMIT if limit is None else limit, title=shlex.join(command))
    process, home = os.getpid(), os.getcwd()
    sys.argv = command
    sys.path[0] = home if is_module else os.path.dirname(os.path.realpath(program))
    with explanation:
        status = _run(program, is_module)
    if os.getpid() == process:
        os.chdir(home)
        sys.stdout.flush()
        print(file=sys.stderr)
        explanation.show(sys.stderr) if tree else print(explanation.summary(), file=sys.stderr)
        explanation.save(report)
        if data:
            data.write_text(json.dumps(explanation.to_dict()))
        print(f"The report is {report}", file=sys.stderr)
    return status
