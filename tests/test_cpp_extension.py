"""Kernels compiled at run time: what they may assume, the cache, and the errors."""

import os
import subprocess
import sys

import pytest

import rushlight
from rushlight.toolchain.cpp_compiler import library
from rushlight.utils.cpp_extension import load, load_inline
from tests.support import forced_threads

SOURCE = """
template <class T>
void axpy(RawOutput out, RawInput x, RawInput y, double a) {
  elementwise<T>(out, [a = T(a)](T x, T y) { return a * x + y; }, x, y);
}
RL_KERNEL(axpy, Floats);

template <class T>
void transpose(Accessor<T, 2> out, Accessor<const T, 2> input) {
  parallel_for(out.size(0), 1, [&](int64_t begin, int64_t end) {
    require<ErrorKind::Value>(out.size(0) == input.size(1) && out.size(1) == input.size(0), "bad ", input.shape());
    for (int64_t i = begin; i < end; ++i)
      for (int64_t j = 0; j < out.size(1); ++j) out(i, j) = input(j, i);
  });
}
RL_KERNEL(transpose, Reals);

void describe(Dense<int64_t> out, RawInput input) {
  out[0] = thread_count();
  out[1] = visit_type(input.type, []<class T>() { return sizeof(T); });
}
RL_UNTYPED_KERNEL(describe);
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture(scope="module")
def kernels(cache):
    """Two processes race to compile the source, and this one finds their work."""
    program = (
        "import sys, rushlight.utils.cpp_extension as e; e.load_inline('sample', sys.argv[1], extra_cflags=['-O0'])"
    )
    environment = os.environ | {"RUSHLIGHT_EXTENSIONS_DIR": str(cache)}
    racers = [subprocess.Popen([sys.executable, "-c", program, SOURCE], env=environment) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    (library,) = cache.glob("*/*")
    stamp = library.stat().st_mtime_ns
    options = {"functions": ["axpy"], "is_python_module": True, "extra_cflags": ["-O0"]}
    loaded = load_inline("sample", SOURCE, build_directory=cache, **options)
    assert (loaded.__file__, library.stat().st_mtime_ns) == (str(library), stamp)
    assert library.parent.stat().st_mode & 0o077 == 0
    return loaded


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64, rushlight.bfloat16])
def test_elementwise_broadcasts_and_converts(kernels, dtype):
    x, y = (rushlight.arange(90_000) % 50).view(300, 300).t(), (rushlight.arange(300) % 7).to(dtype)
    out = rushlight.empty(300, 300, dtype=dtype)
    kernels.axpy(out, x, y, 2)
    assert rushlight.equal(out, (2 * x + y).to(dtype))
    with pytest.raises(RuntimeError, match="broadcast"):
        kernels.axpy(out, x, y[:5], 2)
    with pytest.raises(TypeError, match="tensors"):
        kernels.axpy(out, x, None, 2)


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float16, rushlight.int16])
def test_accessors_follow_strides_on_the_shared_pool(kernels, dtype):
    x, out = rushlight.arange(60).view(6, 10).to(dtype)[1:, ::3], rushlight.zeros(4, 10, dtype=dtype)[:, ::2]
    with forced_threads(3):
        kernels.transpose(out, x)
        facts = rushlight.empty(2, dtype=rushlight.int64)
        kernels.describe(facts, x)
        with pytest.raises(ValueError, match=r"bad \[4, 5\]"):
            kernels.transpose(out, x.t())
    assert rushlight.equal(out, x.t())
    assert facts.tolist() == [3, dtype.itemsize]


def test_calls_that_do_not_fit_are_refused(kernels):
    square = rushlight.zeros(2, 2)
    for operand in (square[0], None):
        with pytest.raises(RuntimeError, match="2 dimensions"):
            kernels.transpose(square, operand)
    with pytest.raises(NotImplementedError, match=r"sample\.transpose"):
        kernels.transpose(square.cfloat(), square)
    kernels.transpose(square.to("meta"), square.to("meta"))
    assert rushlight._core.kernel_table["sample.transpose"] is kernels.transpose


def test_a_changed_header_is_compiled_again(tmp_path):
    (tmp_path / "fill.cpp").write_text(
        '#include "value.h"\nvoid fill(Dense<float> out) { out[0] = kValue; }\nRL_UNTYPED_KERNEL(fill);'
    )
    versions, out = [], rushlight.empty(2)
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"constexpr int kValue = {value};")
        versions.append(load("filling", [tmp_path / "fill.cpp"], build_directory=tmp_path, extra_cflags=["-O0"]))
    for position, version in enumerate(versions):
        version.fill(out[position:])
    assert out.tolist() == [1, 2]


def test_files_that_only_the_flags_name_are_in_the_key(tmp_path, monkeypatch):
    """The compiler here writes a blank library, so that only the cache's choice of a name is paid for."""
    header, archive, script = tmp_path / "value.h", tmp_path / "libvalue.a", tmp_path / "compiler"
    script.write_text(f'for word; do [ "$last" = -o ] && : >"$word"; last=$word; done; cat "{header}"')
    monkeypatch.setenv("CXX", f"sh {script}")
    for ldflags in ([str(archive)], [f"-L{tmp_path}", "-lvalue"]):
        names = []
        for contents in ("aa", "ba", "bb", "aa"):
            header.write_text(contents[0])
            archive.write_text(contents[1])
            names.append(library("keyed", "", "", ["-include", str(header)], ldflags, tmp_path))
        assert len(set(names)) == 3 and names[0] == names[-1]


def test_compiler_errors_point_into_the_source(tmp_path):
    with pytest.raises(RuntimeError, match=r"(?s)did not compile:\s+broken\.cpp.*:2:\d+: error: .*misspelt"):
        load_inline("broken", "\nint f() { return misspelt; }", build_directory=tmp_path)
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize(
    ("source", "options", "error", "words"),
    [
        ("#include <torch/extension.h>", {}, RuntimeError, "libtorch"),
        ("at::Tensor f(at::Tensor x) { return x; }", {"functions": "f", "with_cuda": True}, RuntimeError, "libtorch"),
        (SOURCE, {"cuda_sources": "__global__ void f() {}"}, NotImplementedError, "cuda_sources"),
        (SOURCE, {"is_python_module": False}, NotImplementedError, "is_python_module"),
        (SOURCE, {"functions": ["axpy", "absent"]}, RuntimeError, "register absent"),
    ],
)
def test_what_cannot_work_is_refused(kernels, cache, source, options, error, words):
    with pytest.raises(error, match=words):
        load_inline("sample", source, build_directory=cache, extra_cflags=["-O0"], **options)


def test_a_cache_that_others_can_write_to_is_refused(tmp_path):
    folder = tmp_path / f"user{os.geteuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    with pytest.raises(PermissionError, match="nobody else"):
        load_inline("sample", SOURCE, build_directory=tmp_path)


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(RuntimeError, match="no-such-compiler"):
        load_inline("sample", SOURCE, build_directory=tmp_path)
