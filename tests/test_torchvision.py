"""The upstream torchvision and timm give PyTorch's answers, without torchvision's binary."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parent / "clients" / "vision.py"
LIBRARIES = Path(sys.prefix) / "vision"
pytestmark = pytest.mark.skipif(not LIBRARIES.is_dir(), reason="needs torchvision and timm, which `make test` installs")


def run(*arguments):
    search_path = os.pathsep.join(filter(None, [str(LIBRARIES), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300)


def test_a_tutorials_results(tmp_path):
    both = run("-m", "rushlight", PROGRAM, tmp_path), run(PROGRAM, tmp_path)
    assert [finished.returncode for finished in both] == [0, 0], both[0].stderr + both[1].stderr
    ours, theirs = (json.loads(finished.stdout) for finished in both)
    assert ours == {name: pytest.approx(values, abs=1e-3) for name, values in theirs.items()}


def test_a_binary_operator_says_that_it_is_missing():
    program = "import torch, torchvision; torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)"
    assert "RuntimeError: Couldn't load custom C++ ops" in run("-m", "rushlight", "-c", program).stderr
