"""The image classifier and the recurrent model, run briefly."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(program, *arguments):
    command = [sys.executable, "-m", "rushlight", str(EXAMPLES / program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_the_classifier_tells_rows_from_columns(tmp_path):
    random = np.random.default_rng(0)
    images = random.integers(0, 100, (300, 8, 8, 3), dtype=np.uint8)
    labels = random.choice(["row", "column"], len(images))
    for image, label in zip(images, labels, strict=True):
        (image if label == "row" else image.swapaxes(0, 1))[random.integers(8)] = 255
    np.savez_compressed(tmp_path / "lines.npz", images=images, labels=labels)
    done = run("classify_images.py", tmp_path / "lines.npz", "--epochs", 5)
    assert done.returncode == 0, done.stderr
    assert float(re.findall(r"accuracy ([\d.]+)%", done.stdout)[-1]) > 95


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        (lambda path: None, "cannot read"),
        (lambda path: path.write_text("<html>"), "not a sound .npz"),
        (lambda path: np.savez(path, pictures=np.zeros(3)), "it has ['pictures']"),
        (lambda path: np.savez(path, images=np.zeros((20, 64)), labels=np.zeros(20)), "got (20, 64)"),
    ],
)
def test_the_classifier_says_what_is_wrong_with_a_file(tmp_path, write, complaint):
    write(tmp_path / "data.npz")
    done = run("classify_images.py", tmp_path / "data.npz")
    assert done.returncode == 1
    assert complaint in done.stderr and done.stderr.count("\n") == 1


def test_the_speller_learns_and_invents():
    done = run("invent_words.py", "--epochs", 2, "--width", 32)
    assert done.returncode == 0, done.stderr
    first, second = map(float, re.findall(r"loss ([\d.]+)", done.stdout))
    assert second < first < 3
    assert re.search(r"invented:( \w+){5}", done.stdout)


def test_the_speller_keeps_vowel_marks_on_a_plain_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    words = tmp_path / "words.txt"
    words.write_text(", ".join(first + "\u093f\u0924\u093e\u092c" for first in map(chr, range(0x915, 0x91F))), "utf-8")
    done = run("invent_words.py", words, "--epochs", 1, "--width", 4)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("9 words to train on and 1 held out, in 14 letters")
