"""Rewrites the last section of `compatibility.md` from the tables in `rushlight.compat.names`."""

from __future__ import annotations

import importlib
from pathlib import Path

from rushlight.compat.names import ABSENT, ALIASES

PAGE = Path(__file__).with_name("compatibility.md")
HEADING = "## Table of names\n"
INTRODUCTION = """
These exist under `torch` only, because libraries mention them. Any other name that rushlight lacks is an
`AttributeError`. `python docs/update_names.py` writes this section.
"""


def is_real(module: str, name: str) -> bool:
    """Whether rushlight has the name itself, in which case the tables' entry is never used."""
    try:
        return hasattr(importlib.import_module(f"rushlight.{module}".rstrip(".")), name)
    except ModuleNotFoundError:
        return False


def row(module: str, names: list[str], *before: str) -> list[str]:
    """A line of a table, unless it would have no names."""
    listed = ", ".join(f"`{name}`" for name in sorted(names) if not is_real(module, name))
    cells = [*before, f"`{f'torch.{module}'.rstrip('.')}`", listed]
    return [f"| {' | '.join(cells)} |"] if listed else []


def updated_page() -> str:
    """The page, with its last section as the tables now give it."""
    lines = [INTRODUCTION, "Private and legacy names that work, or that have no effect on eager code:\n"]
    lines += ["| Module | Names |", "|---|---|"]
    for module in sorted(ALIASES):
        lines += row(module, list(ALIASES[module]))
    lines += ["\nNames that can be imported, and raise `NotImplementedError` when they are called:\n"]
    lines += ["| Feature | Module | Names |", "|---|---|---|"]
    for feature, modules in ABSENT.items():
        for module, names in modules.items():
            lines += row(module, names.split(), feature)
    return PAGE.read_text().partition(HEADING)[0].rstrip() + f"\n\n{HEADING}" + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(updated_page())
