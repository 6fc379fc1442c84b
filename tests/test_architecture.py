"""The tables of folders in docs/architecture.md are the ones that the code keeps to."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
PLAIN_HEADERS = {"core/backend.h", "core/error.h", "core/scalar_type.h", "core/small_vector.h"}


def documented_rows(heading):
    table = (ROOT / "docs/architecture.md").read_text().partition(f"| {heading} |")[2].partition("\n\n")[0]
    return [re.findall(r"`(\w+)`", row.split("|")[1]) for row in table.splitlines()[2:]]


def includes(path):
    return set(re.findall(r'#include "(\w+/[\w.]+)"', path.read_text()))


def test_the_import_contract_is_the_documented_one():
    (contract,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    assert [layer.split(" | ") for layer in contract["layers"]] == documented_rows("Folders and modules")


def test_includes_point_down():
    order = [name for (name,) in documented_rows("Folder")]
    assert {*order, "cpu"} == {path.name for path in (ROOT / "csrc").iterdir() if path.is_dir()}
    for height, folder in enumerate(order):
        for path in (ROOT / "csrc" / folder).iterdir():
            assert {header.partition("/")[0] for header in includes(path)} <= set(order[height:]), path


def test_kernels_see_only_the_plain_headers():
    for path in (ROOT / "csrc/cpu").iterdir():
        assert {header for header in includes(path) if not header.startswith("cpu/")} <= PLAIN_HEADERS, path
    for header in PLAIN_HEADERS:
        assert includes(ROOT / "csrc" / header) <= PLAIN_HEADERS, header
