"""NVRTC compiles every kernel, with no GPU. A kernel serves all the dtypes of its compute type."""

import re

import pytest

from rushlight import _core
from rushlight.cuda import programs, sources
from rushlight.cuda.geometry import COMPUTE_TYPES
from rushlight.declare.registry import DECLARATIONS

WRITTEN = sorted(path.name for path in programs.FOLDER.glob("*.cu"))
on_each_architecture = pytest.mark.parametrize("architecture", [80, 90])


def assert_compiles(source, architecture):
    image = programs.compile_source(source, architecture)
    names = re.findall(r"^RL_KERNEL\((\w+),", source, re.MULTILINE)
    assert names and image.startswith(b"\x7fELF") and f"sm_{architecture}".encode() in image
    assert [name for name in names if f".text.{name}\0".encode() not in image] == []
    assert b"\0fault\0" in image  # which the host sets in every module


@on_each_architecture
@pytest.mark.parametrize("file", WRITTEN)
def test_written_kernels(file, architecture):
    assert_compiles(programs.source_of(file), architecture)


@on_each_architecture
@pytest.mark.parametrize("compute", sources.COMPUTE)
def test_formulas(compute, architecture, monkeypatch):
    if architecture == 80:  # optimising them once is enough, and is half of the time
        monkeypatch.setattr(programs, "_OPTIONS", (*programs._OPTIONS, "--Ofast-compile=max"))
    assert_compiles("".join(unit.source for unit in sources.every_unit(compute)), architecture)


def test_a_kernel_that_reports_nothing_still_has_the_fault_record():
    assert_compiles(sources.reduction_unit("rushlight.operators.reductions", "any_true", "bool").source, 90)


def test_every_cell_that_the_cpu_has_is_among_those():
    compiled = {(name, each) for each in sources.COMPUTE for unit in sources.every_unit(each) for name in unit.formulas}
    formulas = [each.name for each in DECLARATIONS if each.family in ("pointwise", "reduction")]
    cells = {(name, COMPUTE_TYPES[dtype].name) for name in formulas for dtype in _core.find_kernel(name).cpu_dtypes}
    assert compiled == cells


def test_every_function_of_the_vocabulary_exists():
    """Even one that no formula uses yet."""
    vocabulary = programs.FOLDER.parent.parent / "declare" / "maths.py"
    names = set(re.findall(r"^def (\w+)", vocabulary.read_text(), re.MULTILINE))
    lowered = {
        "is_bool",
        "is_integer",
        "is_float",
        "is_complex",
        "element",
        "fold",
        "count",
        "lowest",
        "highest",
        "formula",
    }
    uses = "".join(f"using maths::{name};" for name in sorted(names - lowered))
    assert programs.compile_source(f'#include "maths.cuh"\nnamespace check {{ {uses} }}', 90)


def test_a_mistake_is_reported_with_the_compilers_words():
    with pytest.raises(RuntimeError, match=r'(?s)NVRTC_ERROR_COMPILATION.*"nonsense" is undefined'):
        programs.compile_source("void f() { nonsense(); }", 90)


def test_machine_code_is_kept_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_EXTENSIONS_DIR", str(tmp_path))
    source = 'extern "C" __global__ void nothing() {}'
    images = [programs.machine_code(source, architecture) for architecture in (80, 90)]
    monkeypatch.setattr(programs, "compile_source", None)
    assert [programs.machine_code(source, architecture) for architecture in (80, 90)] == images
    assert images[0] != images[1]
