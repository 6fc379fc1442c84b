"""Each script in the tour stands alone, and what the tour names exists."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.limits import needs_reuse

ROOT = Path(__file__).parent.parent
TOUR = (ROOT / "docs" / "tour.md").read_text()


@needs_reuse
@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", TOUR, re.DOTALL), ids=lambda code: "")
def test_a_script_runs_alone(code):
    if "queue_device" in code:  # a device can be registered only once in a process
        subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
    else:
        exec(code, {"__name__": "tour"})


def test_the_folders_that_it_names_exist():
    paths = re.findall(r"`((?:csrc|src|codegen)/[\w/.]*)`", TOUR)
    assert len(paths) > 10 and [path for path in paths if not (ROOT / path).exists()] == []
