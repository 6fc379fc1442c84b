"""The commands `rushlight link`, `unlink` and `info`."""

from __future__ import annotations

import argparse
import platform
import sys
from pathlib import Path

import rushlight
from rushlight.compat import PYTORCH_VERSION, linking, shim
from rushlight.declare import kernel_table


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
