"""The examples of an operator, a C++ kernel and a wrapper tensor run, and give the right answers."""

import runpy
from pathlib import Path

import pytest

import rushlight

EXAMPLES = Path(__file__).parent.parent / "examples" / "extending"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_operator_with_derivative(capsys):
    lambert_w = run("operator_with_derivative")["lambert_w"]
    assert capsys.readouterr().out.count("True") == 2
    x = rushlight.logspace(-5, 5, 11, dtype=rushlight.float64)
    w = lambert_w(x)
    assert (w * w.exp()).tolist() == pytest.approx(x.tolist(), rel=1e-12)


def test_cpp_kernel(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("RUSHLIGHT_EXTENSIONS_DIR", str(tmp_path))
    discounted = run("cpp_kernel")["discounted"]
    assert "True" in capsys.readouterr().out
    assert discounted(rushlight.ones(1, 3, dtype=rushlight.float16), 0.5).tolist() == [[1.75, 1.5, 1]]


def test_units_tensor(capsys):
    quantity = run("units_tensor")["Quantity"]
    printed = capsys.readouterr().out
    assert "11.0 kg m^2 s^-2" in printed
    assert "[6.0, -4.0] kg m s^-1" in printed
    assert printed.count("refused") == 2
    sides = quantity(rushlight.tensor([3.0, 4.0]), m=1)
    assert repr((sides @ sides).sqrt() - sides[0]) == "2.0 m"
