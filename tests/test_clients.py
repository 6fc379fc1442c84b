"""transformers, accelerate, peft, safetensors and einops give PyTorch's answers where PyTorch is not installed."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import rushlight

CLIENTS = Path(__file__).parent / "clients"
EXPECTED = json.loads((CLIENTS / "expected.json").read_text())


def packages_without_pytorch(folder):
    """Fills the folder with links to rushlight and to everything installed here that is not part of PyTorch."""
    (folder / "rushlight").symlink_to(Path(rushlight.__file__).parent)
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(("torch", "functorch", "rushlight")):
            (folder / entry.name).symlink_to(entry)
    return folder


def roughly(value):
    if isinstance(value, list):
        return [roughly(item) for item in value]
    return pytest.approx(value, rel=1e-4) if isinstance(value, float) else value


# One test, so that the libraries are imported once however the tests are spread over processes.
def test_programs_match_pytorch(tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(packages_without_pytorch(tmp_path)), "HF_HUB_OFFLINE": "1"}
    environment["CUDA_VISIBLE_DEVICES"] = ""  # the expected results are the CPU's, and some libraries take any GPU
    options = {"env": environment, "capture_output": True, "text": True, "timeout": 600}
    assert "No module named 'torch'" in subprocess.run([sys.executable, "-S", "-c", "import torch"], **options).stderr

    finished = subprocess.run([sys.executable, "-S", "-m", "rushlight", CLIENTS / "compiled.py"], **options)
    assert finished.returncode == 0, finished.stderr
    results, compiled = json.loads(finished.stdout)
    assert results.keys() == EXPECTED.keys()
    for name in results.keys() - ([] if sys.platform == "linux" else ["mapped_weights"]):
        assert results[name] == roughly(EXPECTED[name]), f"{name}: {results[name]}"
    assert len(compiled) > 5
    for name, (result, deferred) in compiled.items():
        assert result == roughly(EXPECTED[name]) and deferred > 50, f"{name}, compiled: {result}"
