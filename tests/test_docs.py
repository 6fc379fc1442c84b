"""Every snippet of Python in the manual runs, and the site builds with no broken link."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.limits import needs_reuse

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SNIPPETS = {
    page.name: found
    for page in PAGES
    if (found := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", [pytest.param(page, marks=[needs_reuse] * (page == "tour.md")) for page in SNIPPETS])
def test_a_pages_snippets_run_in_order(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(SNIPPETS[page]))
    command = [sys.executable, "-m", "rushlight", "page.py"]
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    run = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_excerpts_are_what_the_source_says():
    """They are fenced as `py`, since they work only where they come from."""
    source = "".join(path.read_text() for path in ROOT.glob("src/rushlight/**/*.py"))
    manual = "".join(page.read_text() for page in PAGES)
    excerpts = "\n\n".join(re.findall(r"^```py\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)).split("\n\n\n")
    assert excerpts and [excerpt for excerpt in excerpts if excerpt not in source] == []


def test_the_site_builds_with_a_reference_from_the_declarations(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "cumsum(input: Tensor, dim: int" in (tmp_path / "reference/rushlight/index.html").read_text()
