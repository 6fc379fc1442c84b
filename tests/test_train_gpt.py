"""The GPT example, at a tiny size."""

import codecs
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rushlight
from tests.support import pytorch

PROGRAM = Path(__file__).parent.parent / "examples" / "train_gpt.py"
TINY = ["--width", "16", "--layers", "1", "--context", "8", "--sample-length", "30", "--report-every", "2"]
TEXT = "A café by the sea.\nThe tide came in, and the tide went out.\n" * 5


def command(*arguments):
    return [sys.executable, "-m", "rushlight", str(PROGRAM), *TINY, *arguments]


def run(folder, *arguments):
    return subprocess.run(command(*arguments), cwd=folder, capture_output=True, text=True, timeout=120)


def losses(output):
    return [float(number) for number in re.findall(r"loss ([\d.]+)", output)]


@pytest.fixture(scope="module")
def example():
    """The program's names, under PyTorch."""
    pytorch()
    names = {"__name__": "train_gpt", "__doc__": ""}
    exec(compile(PROGRAM.read_text(), PROGRAM, "exec"), names)
    return names


def test_the_same_seed_gives_pytorchs_losses_and_sample(example, tmp_path, monkeypatch, capsys):
    ours = run(tmp_path, "--steps", "6").stdout
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["train_gpt.py", *TINY, "--steps", "6"])
    example["train"](example["parse_options"]())
    theirs = capsys.readouterr().out
    assert len(losses(ours)) == 8 and losses(ours) == pytest.approx(losses(theirs), abs=0.0011)
    assert ours.partition("a sample:")[2] == theirs.partition("a sample:")[2]


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    arguments = ["text.txt", "--steps", "100", "--report-every", "10"]
    whole = run(tmp_path, *arguments, "--checkpoint", "whole.pt")
    assert losses(whole.stdout)[-1] < losses(whole.stdout)[1] - 1, whole.stderr
    with subprocess.Popen(
        command(*arguments, "--sample-length", "1000000"),
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stdout if " 10/100" in line)
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.communicate()[1] and process.returncode == 130
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["gpt.pt"]
    assert "resuming after step" in run(tmp_path, *arguments, "--resume").stdout
    expected, found = (rushlight.load(tmp_path / name)["model"] for name in ("whole.pt", "checkpoints/gpt.pt"))
    assert all(found[name].tolist() == weights.tolist() for name, weights in expected.items())


def test_files_may_lie_in_a_folder_with_an_accented_name(tmp_path):
    (folder := tmp_path / "Mes données").mkdir()
    (folder / "café.txt").write_text(TEXT, encoding="utf-8")
    result = run(tmp_path, folder / "café.txt", "--steps", "2", "--checkpoint", folder / "modèle.pt")
    assert result.returncode == 0 and "model" in rushlight.load(folder / "modèle.pt"), result.stderr


@pytest.mark.parametrize(
    "data, encoding",
    [
        (codecs.BOM_UTF8 + TEXT.encode(), None),
        (TEXT.replace("\n", "\r\n").encode(), None),
        (TEXT.replace("é", "e\u0301").encode(), None),
        (TEXT.encode("utf-16"), None),
        (codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"), None),
        (TEXT.encode("utf-32"), None),
        (TEXT.encode("latin-1"), "latin-1"),
    ],
    ids=["BOM", "CRLF", "decomposed", "UTF-16", "UTF-16 BE", "UTF-32", "Latin-1"],
)
def test_text_is_read_however_it_was_saved(example, data, encoding, tmp_path):
    (tmp_path / "text.txt").write_bytes(data)
    assert example["read_text"](tmp_path / "text.txt", encoding) == TEXT


@pytest.mark.parametrize(
    "cause, data, arguments",
    [
        ("No such file", None, []),
        ("is empty", b"", []),
        ("too short", b"Too little.", []),
        ("--encoding", TEXT.encode("latin-1"), []),
        ("utf-16-le", "Plain text".encode("utf-16-le"), []),
        ("no checkpoint", TEXT.encode(), ["--resume"]),
        ("not a checkpoint", TEXT.encode(), ["--resume", "--checkpoint", "text.txt"]),
        ("cannot use the device", TEXT.encode(), ["--device", "abacus"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_problems_get_one_line(cause, data, arguments, tmp_path):
    if data is not None:
        (tmp_path / "text.txt").write_bytes(data)
    result = run(tmp_path, "text.txt", *arguments)
    assert result.returncode == 1 and cause in result.stderr and result.stderr.count("\n") == 1
