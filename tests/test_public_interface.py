"""What programs are written against: the released names and signatures, and the types that checkers see."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rushlight
from tests import public_names

RELEASED = public_names.SNAPSHOT.read_text().splitlines()
PROGRAM = """
import rushlight as torch
from rushlight import nn
from rushlight.nn import functional as F

x = torch.randn(2, 3, requires_grad=True)
total: torch.Tensor = (x @ x.T).sum(0, keepdim=True) + F.gelu(x).mean() + torch.linalg.det(x)
rows: int = x.max(1).indices.shape[0]
layer: nn.Module = nn.Linear(3, 4, bias=False)
torch.optim.Adam(layer.parameters(), lr=0.1).step()
torch.manual_seed(0)
torch.save(layer.state_dict(), "layer.pt")
with torch.no_grad(), torch.autocast("cpu"):
    x.view(3, 2).to(torch.float64).add_(1, alpha=2)

x.softmax(dim="last")  # wrong
torch.cat([x, x], dims=0)  # wrong
count: int = x.exp()  # wrong
F.layer_norm(x)  # wrong
torch.linalg.inv(x, x, x)  # wrong
nn.Linear(3)  # wrong
torch.manual_seed()  # wrong
x.transposed(0, 1)  # wrong
"""


def test_no_released_name_or_signature_is_broken():
    assert list(filter(public_names.broken, RELEASED)) == []


def test_the_snapshot_has_every_public_name():
    missing = {line.split()[0] for line in public_names.lines()} - {line.split()[0] for line in RELEASED}
    assert not missing, "make these private, or run `python -m tests.public_names`"


@pytest.mark.parametrize(
    "now, is_compatible",
    [
        ("a b=1 c=2 :k=0 :m=None", True),
        ("a=5 b=1 k=0", True),
        ("a b=2 :k=0", False),
        ("x b=1 :k=0", False),
        ("a :b=1 :k=0", False),
        ("a b=1", False),
        ("a b=1 :k=0 :m", False),
        ("a c=0 b=1 :k=0", False),
    ],
)
def test_what_counts_as_a_break(now, is_compatible):
    assert public_names.accepts(now.split(), ["a", "b=1", ":k=0"]) == is_compatible


@pytest.mark.parametrize("checker", [["mypy"], ["pyright", "--level=error", "--pythonpath", sys.executable]])
def test_type_checkers_find_exactly_the_mistakes_in_a_program(checker, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    variables = os.environ | {
        "PYTHONPATH": str(Path(rushlight.__file__).parent.parent),
        "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1",
    }
    command = [sys.executable, "-m", *checker, "program.py"]
    report = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    blamed = {int(line) for line in re.findall(r"program\.py:(\d+)(?::\d+ -|:) error", report.stdout)}
    assert blamed == {number for number, line in enumerate(PROGRAM.split("\n"), 1) if "# wrong" in line}, report
