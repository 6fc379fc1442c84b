"""The `rushlight` command, in throw-away environments."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import numpy
import pytest

import rushlight


class Environment:
    """An empty virtual environment that can see rushlight and NumPy."""

    def __init__(self, root):
        venv.create(root / "env", symlinks=True)
        self.root, self.python = root, root / "env" / "bin" / "python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": root / "env"}))
        for package in (rushlight, numpy):
            home = Path(package.__file__).parent
            for folder in home.parent.glob(f"{home.name}*"):
                (self.site / folder.name).symlink_to(folder)
        project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
        module, function = project["scripts"]["rushlight"].split(":")
        (root / "script").write_text(f"import sys\nfrom {module} import {function}\nsys.exit({function}())")

    def run(self, *arguments):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.python, *arguments]
        return subprocess.run(command, cwd=self.root, env=variables, capture_output=True, text=True, timeout=60)

    def rushlight(self, *arguments):
        return self.run("script", *arguments)

    def contents(self):
        return sorted(os.path.join(top, name) for top, folders, files in os.walk(self.site) for name in folders + files)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


USE = """
import importlib.metadata, torch.nn.functional as F, torch, rushlight
print(torch is rushlight, F.relu(torch.ones(1)).dtype, importlib.metadata.version("torch"))
"""
USED = "True torch.float32 2.13.0+rushlight\n"


def test_link_and_unlink(environment):
    before = environment.contents()
    assert environment.rushlight("info").stdout.endswith("not linked\n")
    for _ in range(2):
        assert environment.rushlight("link").returncode == 0
        assert environment.run("-I", "-c", USE).stdout == USED
    assert f"linked, in {environment.site}" in environment.run("-m", "rushlight", "info").stdout
    assert "from rushlight.nn.functional import *" in (environment.site / "torch/nn/functional.pyi").read_text()
    assert environment.rushlight("unlink").stdout == "Unlinked.\n"
    assert environment.contents() == before
    again = environment.rushlight("unlink")
    assert again.returncode == 0 and again.stdout.startswith("Nothing to do")


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("torch-2.5.1.dist-info/METADATA", "PyTorch 2.5.1 is installed"),
        ("torch/__init__.py", "is in the way"),
        ("torch/optim", "File exists"),
    ],
)
def test_another_torch_is_left_alone(environment, path, complaint):
    (environment.site / path).parent.mkdir()
    (environment.site / path).write_text("Name: torch\nVersion: 2.5.1\n")
    before = environment.contents()
    result = environment.rushlight("link")
    assert result.returncode == 1 and complaint in result.stderr and "Traceback" not in result.stderr
    environment.rushlight("unlink")
    assert environment.contents() == before


def test_unlink_spares_a_pytorch_that_was_installed_over_the_link(environment):
    environment.rushlight("link")
    metadata = environment.site / "torch-2.5.1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: torch\nVersion: 2.5.1\n")
    (metadata / "RECORD").write_text("torch/__init__.py,,\ntorch/py.typed,,\n")
    (environment.site / "torch/__init__.py").write_text("print('theirs')")
    assert environment.rushlight("unlink").returncode == 0
    assert sorted(os.listdir(environment.site / "torch")) == ["__init__.py", "py.typed"]
    assert environment.run("-c", "import torch").stdout == "theirs\n"
    assert list(environment.site.glob("torch-*")) == [metadata]


def test_a_link_without_rushlight_says_what_to_do(environment):
    environment.rushlight("link")
    (environment.site / "rushlight").unlink()
    assert "pip uninstall torch" in environment.run("-c", "import torch").stderr


def test_the_wheel_is_reproducible_and_installs(environment):
    pytest.importorskip("pip")
    before = environment.contents()
    first, second = (Path(environment.root, environment.rushlight("link", "--wheel", to).stdout.strip()) for to in "ab")
    assert first.read_bytes() == second.read_bytes() and environment.contents() == before
    options = ["--quiet", "--no-index", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", environment.python, "install", *options, first], check=True
    )
    assert environment.run("-c", USE).stdout == USED
    (installed,) = importlib.metadata.distributions(name="torch", path=[str(environment.site)])
    assert all(file.locate().exists() for file in installed.files)
    environment.rushlight("unlink")
    assert environment.contents() == before


def test_run_and_usage(environment):
    result = environment.rushlight("run", "-c", f"{USE}import sys; print(sys.argv); sys.exit(7)", "--help")
    assert (result.returncode, result.stdout) == (7, f"{USED}['-c', '--help']\n")
    assert all(command in environment.rushlight("--help").stdout for command in ("run", "link", "unlink", "info"))
    assert [environment.rushlight(*wrong).returncode for wrong in ([], ["program.py"], ["link", "--wheel"])] == [2] * 3
