"""What a wheel holds."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_a_wheel_has_every_source_file_and_the_launchers_metadata(tmp_path):
    pytest.importorskip("scikit_build_core")
    options = ["--quiet", "--no-deps", "--no-build-isolation", "-C", "wheel.cmake=false", "--wheel-dir", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *options, ROOT], check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    source = ROOT / "src"
    wanted = {
        *source.rglob("*.py"),
        *source.glob("rushlight/cuda/kernels/*"),
        *source.glob("rushlight/compat/site/*-info/*"),
    }
    wanted.discard(source / "rushlight/operators/_index.py")  # the build adds it
    assert any(path.name == "top_level.txt" for path in wanted)
    assert {path.relative_to(source).as_posix() for path in wanted} <= set(zipfile.ZipFile(wheel).namelist())
