"""The commands `rushlight explain` and `rushlight ops`, and the HTML report as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import rushlight
from rushlight import explain, nn
from rushlight.declare import journal
from rushlight.profiler import record_function

TRAIN_GPT = Path(__file__).parent.parent / "examples" / "train_gpt.py"
MARKUP = '"></pre></svg><script>alert(1)</script><img src=x onerror=alert(2)>&lt;\\N\\'


def command(*arguments, cwd):
    return subprocess.run(
        [sys.executable, "-m", "rushlight", *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=120
    )


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return {value for key, value in self.attributes if key == name}


@pytest.fixture(scope="module")
def gpt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt")
    options = ["--steps", 2, "--layers", 1, "--context", 32, "--sample-length", 2]
    done = command("explain", "--json", "gpt.json", TRAIN_GPT, *options, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done, folder / "train_gpt.explained.html", json.loads((folder / "gpt.json").read_text())


def test_the_command_reports_on_the_gpt(gpt):
    done, report, data = gpt
    assert "step 2/2" in done.stdout and "Operator" not in done.stdout
    assert "The largest saved tensor: input float32[16, 32, 512]" in done.stderr and str(report) in done.stderr
    assert data["saved"][0]["bytes"] == 16 * 32 * 512 * 4 and data["saved"][0]["module"].startswith("GPT.blocks.0.")
    assert sum(data["shares"].values()) == pytest.approx(data["duration"], rel=0.02)
    page = Page(report.read_text())
    assert {link[1:] for link in page.values("href")} <= page.values("id") and not page.values("src")
    assert {"operators", "memory", "saved", "graph", "storages", "calls", "source"} <= page.values("id")


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(3)", 3), ("torch.ones(2) @ torch.ones(3)", 1), ("os.chdir('..')", 0)]
)
def test_a_program_is_reported_on_however_it_ends(tmp_path, ending, status):
    (tmp_path / "program.py").write_text(
        f"import os, sys, torch\nprint(torch.ones(1), sys.argv[1:], __name__)\n{ending}"
    )
    done = command("explain", "--tree", "-o", "out.html", "program.py", "--tree", "x", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "tensor([1.]) ['--tree', 'x'] __main__\n")
    assert "kernel: fill" in done.stderr and "runpy" not in done.stderr and (tmp_path / "out.html").is_file()


def test_the_commands_refuse_mistakes_before_running_anything(tmp_path):
    (tmp_path / "program.py").write_text("print('ran')")
    for *arguments, message in (
        ("explain", "absent.py", "no program at absent.py"),
        ("explain", "-o", "program.py", "program.py", "cannot write a report"),
        ("ops", "sigmod", "did you mean sigmoid"),
    ):
        done = command(*arguments, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (1, "") and message in done.stderr
    assert re.search(r"^max\.dim +primitive +yes", command("ops", cwd=tmp_path).stdout, re.MULTILINE)


@pytest.fixture
def named_with_markup():
    model = type(MARKUP[:30], (nn.Sequential,), {})(nn.Linear(2, 2))
    step = compile("model(x[1:]).tanh().sum().backward()", MARKUP, "exec")
    with explain(title=MARKUP) as explanation, record_function(MARKUP, MARKUP):
        exec(step, {"model": model, "x": rushlight.ones(3, 2)})
        with journal.span(MARKUP, "kernel", operators=[MARKUP], source=MARKUP):
            journal.note(MARKUP, **{MARKUP: MARKUP})
    return explanation


def test_names_stay_text(named_with_markup):
    page = Page(named_with_markup.html())
    assert not page.tags & {"script", "img"} and not page.values("onerror") and page.text.count(MARKUP) >= 8
    (framed,) = Page(named_with_markup._repr_html_()).values("srcdoc")
    assert Page(framed).text == page.text
    for picture in (named_with_markup.memory(), named_with_markup.storages()):
        assert ElementTree.fromstring(picture.svg).tag.endswith("svg")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_the_graph_has_names_shapes_and_saved_bytes(named_with_markup):
    labels = set(ElementTree.fromstring(named_with_markup.graph().svg).itertext())
    assert {f"{MARKUP[:30]}.0.weight", "saves result float32[2, 2] (16 B)"} <= labels


def test_without_graphviz_the_graph_is_a_table(named_with_markup, monkeypatch):
    monkeypatch.setenv("PATH", "")
    text = Page(named_with_markup.html()).text
    assert "install the package `graphviz`" in text and "Leads to" in text
    with pytest.raises(RuntimeError, match="graphviz"):
        named_with_markup.graph()


# The report runs no script, so a page around it follows its link and reads what is then on the screen.
VISITOR = """<iframe src="{}" style="width: 1200px; height: 800px"></iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document, card = page.querySelector(".card"), link = card.querySelector("dd a");
  const target = page.querySelector(link.getAttribute("href"));
  const boxes = [page.documentElement, ...page.querySelectorAll("section > .table")];
  const facts = {{
    cards: page.querySelector(".cards").innerText,
    before: target.checkVisibility(),
    overflow: boxes.some(box => box.scrollWidth > box.clientWidth),
    figures: [...page.querySelectorAll("section > .figure svg")].map(e => e.getBoundingClientRect().height),
    fetched: frames[0].performance.getEntriesByType("resource").length,
  }};
  link.click();
  Object.assign(facts, {{after: target.checkVisibility(), source: target.innerText}});
  document.querySelector("pre").textContent = JSON.stringify(facts);
}}</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_one_click_leads_from_the_slowest_operator_to_its_source(gpt, tmp_path, monkeypatch):
    _, report, data = gpt
    monkeypatch.delenv("LD_PRELOAD", raising=False)  # a sanitizer would hang the browser
    (visitor := tmp_path / "visitor.html").write_text(VISITOR.format(report.as_uri()))
    quiet = "gpu quic background-networking component-update sync"
    flags = [
        "--headless",
        "--no-first-run",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    flags += [f"--disable-{feature}" for feature in quiet.split()] + ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run(
        ["chromium", *flags, "--dump-dom", visitor.as_uri()], capture_output=True, text=True, timeout=120
    )
    seen, slowest = json.loads(html.unescape(re.search("<pre>(.*)</pre>", done.stdout)[1])), data["operators"][0]
    assert f"SLOWEST OPERATOR\n{slowest['name']} " in seen["cards"] and "1.05 MB float32[16, 32, 512]" in seen["cards"]
    site = slowest["kernels"][0]["site"] if slowest["kernels"] else slowest["declared"]
    assert Path(site["file"]).read_text().splitlines()[site["line"] - 1] in seen["source"]
    assert (seen["before"], seen["after"], seen["overflow"], seen["fetched"]) == (False, True, False, 0)
    assert len(seen["figures"]) >= 2 and min(seen["figures"]) > 100
