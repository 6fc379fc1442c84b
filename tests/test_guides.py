"""The scripts in the tour, in the guide to `explain` and in CONTRIBUTING.md run as they stand."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = ("docs/tour.md", "docs/explain.md", "CONTRIBUTING.md")
SCRIPTS = [
    pytest.param(code, id=f"{Path(page).stem}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", SCRIPTS)
def test_a_script_runs(code, monkeypatch, tmp_path):
    monkeypatch.setenv("RUSHLIGHT_EXTENSIONS_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    if "queue_device" in code:  # a device can be registered only once in a process
        subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, timeout=60)
    else:
        exec(code, {"__name__": "guide"})


@pytest.mark.parametrize("page", PAGES)
def test_the_files_that_a_page_names_exist(page):
    text = (ROOT / page).read_text()
    links = [(ROOT / page).parent / link for link in re.findall(r"\w`?\]\((?!http)([^)#]+)", text)]
    paths = [ROOT / path for path in re.findall(r"`((?:csrc|src|tests|codegen)/[\w/.]*)`", text)]
    assert links and [path for path in links + paths if not path.exists()] == []
