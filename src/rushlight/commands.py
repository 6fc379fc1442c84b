"""The commands `rushlight explain`, `ops`, `link`, `unlink` and `info`."""

from __future__ import annotations

import argparse
import os
import platform
import signal
import sys
from pathlib import Path

import rushlight
from rushlight.compat import PYTORCH_VERSION, SITE_FOLDER, install, linking, python_path, shim
from rushlight.declare import kernel_table


def _explain(options: argparse.Namespace) -> str:
    from rushlight.explaining.program import explain_program

    os.environ["PYTHONPATH"] = python_path()
    sys.path.insert(1, SITE_FOLDER)
    install()
    command = [options.program, *options.arguments]
    sys.exit(explain_program(command, options.module, options.output, options.json, options.tree, options.limit))


def _ops(options: argparse.Namespace) -> str:
    from rushlight.explaining import operator_table

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # the table is long, and often cut short by `head`
    try:
        return operator_table.describe(options.name) if options.name else operator_table.listing()
    except LookupError as error:
        sys.exit(f"rushlight ops: {error}")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")
    return int(text)


def _link(options: argparse.Namespace) -> str:
    if options.wheel is not None:
        return str(shim.write_wheel(options.wheel))
    return f"Linked: `import torch` now gives rushlight in {linking.link()}. `rushlight unlink` undoes this."


def _unlink(options: argparse.Namespace) -> str:
    return "Unlinked." if linking.unlink() else "Nothing to do: this environment has no link."


def _info(options: argparse.Namespace) -> str:
    available = ", ".join(kernel_table.available_instruction_sets())
    facts = {
        "rushlight": f"{rushlight.__version__}, as torch {PYTORCH_VERSION}",
        "Python": f"{platform.python_version()}, at {sys.executable}",
        "instruction set": f"{kernel_table.instruction_set} (available: {available})",
        "threads": rushlight.get_num_threads(),
        "devices": ", ".join(["cpu", "meta", *(f"cuda:{index}" for index in range(rushlight.cuda.device_count()))]),
        "torch": linking.describe(),
    }
    return "\n".join(f"{name:17}{value}" for name, value in facts.items())


def _parser(version: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rushlight", description="Run PyTorch programs on rushlight.")
    parser.add_argument("-V", "--version", action="version", version=version)
    commands = parser.add_subparsers(required=True, metavar="COMMAND", title="commands")

    def add(name: str, summary: str, **defaults: object) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.set_defaults(**defaults)
        return command

    add("run", "run a program, `-m module` or `-c code`, whose `import torch` gives rushlight")  # see __main__.py
    add("launch", "start a program as several ranks over MPI, as torchrun does")
    explain = add("explain", "run a program, and report what its calls did on every floor", action=_explain)
    option = explain.add_argument
    option("-o", "--output", type=Path, metavar="FILE", help="the HTML report (default: PROGRAM.explained.html)")
    option("--json", type=Path, metavar="FILE", help="write everything as data too")
    option("--tree", action="store_true", help="print the tree of calls too")
    option("--limit", type=_count, metavar="N", help="the most entries that the tree keeps (default: 10000)")
    option("-m", "--module", action="store_true", help="the program is the name of a module")
    option("program")
    option("arguments", nargs=argparse.REMAINDER, help="for the program")
    ops = add("ops", "list the operators, or show one's signatures, derivative and kernels", action=_ops)
    ops.add_argument("name", nargs="?", help="such as add, max.dim or nn.functional.relu")
    link = add("link", "make `import torch` give rushlight everywhere in this environment", action=_link)
    link.add_argument("--wheel", type=Path, metavar="DIR", help="write the link as a wheel in DIR, and install nothing")
    add("unlink", "undo `link`", action=_unlink)
    add("info", "show the version, instruction set, threads, devices and link", action=_info)
    return parser


def run_command(arguments: list[str], version: str) -> None:
    """Carries out a command. A refusal exits with status 1, and a mistake in the arguments with 2."""
    options = _parser(version).parse_args(arguments)
    try:
        print(options.action(options))
    except (linking.LinkError, OSError) as error:
        sys.exit(f"rushlight {arguments[0]}: {error}")
