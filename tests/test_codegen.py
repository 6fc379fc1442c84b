"""The build's generator: formulas to C++, and declarations to stubs."""

import ast
import textwrap
from pathlib import Path

import pytest

import rushlight
from codegen.loops import loop_file
from codegen.stubs import stub_files
from rushlight.formulas.source import FormulaError, Package

SOURCE = Path(__file__).parent.parent / "src" / "rushlight"


def generate(folder, body, options='dtypes="float"'):
    for part in ("operators", "declare"):
        (folder / "rushlight" / part).mkdir(parents=True)
    (folder / "rushlight/declare/maths.py").write_text((SOURCE / "declare/maths.py").read_text())
    (folder / "rushlight/operators/sample.py").write_text(
        "from rushlight.declare import pointwise\nfrom rushlight.declare.maths import exp, is_integer\n"
        f"@pointwise({options})\ndef sample(input: Tensor, gain: float):\n{textwrap.indent(body, '    ')}\n"
    )
    package = Package(folder / "rushlight")
    return loop_file(package, package.operator_modules[0])


def test_a_formula_becomes_readable_cpp(tmp_path):
    text = generate(tmp_path, "return gain / (1 + exp(-input))")
    assert "Generated from src/rushlight/operators/sample.py" in text
    assert "return gain / (T(1) + maths::exp(-input));" in text


def test_uniform_tests_leave_the_loop_and_static_ones_vanish(tmp_path):
    body = "if is_integer(input):\n    return input & 1\nif gain == 1:\n    return input\nreturn input * gain"
    integers, floats = generate(tmp_path, body, 'dtypes="integer float"').split("namespace for_float {")
    assert (integers.count("for (int64_t i"), floats.count("for (int64_t i")) == (1, 2)
    assert "input & T(1)" in integers
    assert "input & T(1)" not in floats


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return input ** 2", "cannot contain"),
        ("for _ in range(3):\n    pass", "cannot contain"),
        ("return print(input)", "neither in `declare.maths`"),
        ("if input > 0:\n    return input", "returns nothing"),
        ("return input * missing", "not a constant"),
    ],
)
def test_unknown_syntax_fails_the_build_at_its_line(tmp_path, body, message):
    with pytest.raises(FormulaError, match=rf"sample\.py:\d+: error: .*{message}"):
        generate(tmp_path, body)


def test_the_stubs_have_every_name():
    stubs = {name: ast.parse(text) for name, text in stub_files(Package(SOURCE)).items()}

    def names(scope):
        return {node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", "") for node in scope.body}

    def public(namespace):
        return {name for name in vars(namespace) if not name.startswith("_")}

    core = stubs["_core.pyi"]
    assert public(rushlight._core) <= names(core)
    assert public(rushlight.Tensor) <= names(next(node for node in core.body if getattr(node, "name", "") == "Tensor"))
    assert public(rushlight.declare.published.top) <= names(stubs["declare/published/top.pyi"])
