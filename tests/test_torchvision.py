"""The upstream torchvision and timm give PyTorch's answers, without torchvision's binary."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).parent / "clients" / "vision.py"
IS_INSTALLED = all(map(importlib.util.find_spec, ("torchvision", "timm")))
pytestmark = pytest.mark.skipif(not IS_INSTALLED, reason="needs torchvision and timm, from the extra `clients`")


def run(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)


def test_a_tutorials_results(tmp_path):
    both = run("-m", "rushlight", PROGRAM, tmp_path), run(PROGRAM, tmp_path)
    assert [finished.returncode for finished in both] == [0, 0], both[0].stderr + both[1].stderr
    ours, theirs = (json.loads(finished.stdout) for finished in both)
    assert ours == {name: pytest.approx(values, abs=1e-3) for name, values in theirs.items()}


def test_a_binary_operator_says_that_it_is_missing():
    program = "import torch, torchvision; torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)"
    assert "RuntimeError: Couldn't load custom C++ ops" in run("-m", "rushlight", "-c", program).stderr
