"""`python -m rushlight` runs a program as Python does, with rushlight as its `torch`."""

import subprocess
import sys

import pytest

from rushlight.torch_version import TorchVersion


def run(*arguments, cwd=None, options=()):
    command = [sys.executable, *options, "-m", "rushlight", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)


def test_torch_is_rushlight(tmp_path):
    (tmp_path / "program.py").write_text("""
import importlib.metadata, importlib.util, inspect, multiprocessing, pickle, subprocess, sys

def double(x):
    return x * 2

if __name__ == "__main__":
    assert importlib.util.find_spec("torch") and importlib.metadata.version("torch") == "2.13.0+rushlight"
    import torch.nn.functional as F
    import rushlight, torch
    from torch.optim import lr_scheduler
    assert torch is rushlight and F is rushlight.nn.functional and lr_scheduler is rushlight.optim.lr_scheduler
    assert torch.nn.init is sys.modules["torch.nn.init"] and torch.nn.__spec__.name == "rushlight.nn"
    assert importlib.util.find_spec("torch.utils.data") and not importlib.util.find_spec("torch.no_such_thing")
    assert torch.__version__ >= "2.8" and "class Linear" in inspect.getsource(torch.nn.Linear)
    x = pickle.loads(pickle.dumps(torch.nn.Linear(2, 1))).weight
    print(x.dtype, x.shape, type(x), type(x.data), torch.ones(1).double(), flush=True)
    subprocess.run([sys.executable, "-c", "import torch; print(torch.__version__)"], check=True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(double, [torch.ones(2)]))
""")
    result = run("program.py", cwd=tmp_path)
    assert result.stdout.splitlines() == [
        "torch.float32 torch.Size([1, 2]) <class 'torch.nn.parameter.Parameter'> <class 'torch.Tensor'> "
        "tensor([1.], dtype=torch.float64)",
        "2.13.0+rushlight",
        "tensor([2., 2.])",
    ], result.stderr


REPORT = "import sys; print(__name__, sys.argv, sys.path[0], sys.flags.optimize); 1 / 0"


@pytest.mark.parametrize(
    "arguments",
    [["tools/report.py", "--help"], ["-m", "tools.report", "-c"], ["-c", REPORT, "a"], ["-cexit(7)"], ["missing.py"]],
)
def test_arguments_tracebacks_and_statuses_are_pythons(arguments, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "report.py").write_text(REPORT)
    ours = run(*arguments, cwd=tmp_path, options=["-W", "default", "-B"])
    plain = subprocess.run([sys.executable, "-B", *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)


def test_profiler_labels_and_opting_out_of_torch_function():
    program = """
import torch
class Plain(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
@torch.autograd.profiler.record_function("outer")
def double(x):
    with torch.profiler.record_function("inner"):
        return x * 2
print(double(torch.ones(1).as_subclass(Plain)), double(3))
"""
    assert run("-c", program).stdout == "tensor([2.]) 6\n"


def test_pythons_own_options_are_passed_on():
    command = [sys.executable, "-X", "utf8", "-Bmrushlight", "-c", "import sys; print(sys.orig_argv[1:4])"]
    assert subprocess.check_output(command, text=True) == "['-X', 'utf8', '-B']\n"


def test_help_and_unknown_options():
    asked, mistaken = run("--help"), run("--fast")
    assert asked.returncode == 0 and asked.stdout.startswith("usage: python -m rushlight")
    assert mistaken.returncode == 2 and mistaken.stderr.startswith("Unknown option: --fast")


def test_the_version_compares_as_a_version():
    version = TorchVersion("2.13.0+rushlight")
    assert all(version > older for older in ("2.8", "2.13", "2.13.0rc1", "1.100", (2, 9, 1)))
    assert all(version < newer for newer in ("2.13.1", "2.14.0.dev20260101", "2.100", "10", (3,)))
    assert version == "2.13.0+rushlight" and version != "nonsense" and version != None  # noqa: E711
    assert {version: 1}["2.13.0+rushlight"] == 1
