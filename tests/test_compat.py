"""The names that exist for libraries' sake are real, harmless or refuse to be used."""

import subprocess
import sys

import pytest
import torch

import rushlight
from rushlight.compat import private

LISTED_NAMES = """
import importlib, importlib.util, inspect, sys
import rushlight, torch
from rushlight.compat.names import ABSENT, ALIASES

def module_named(name):
    module = importlib.import_module(f"torch.{name}".rstrip("."))
    assert module is sys.modules[f"rushlight.{name}".rstrip(".")] and not hasattr(module, "no_such_thing")
    return module

assert inspect.isclass(torch._dynamo.eval_frame.OptimizedModule)  # by attributes alone
for feature, modules in ABSENT.items():
    for module, names in modules.items():
        for name in names.split():
            kind = getattr(module_named(module), name)
            assert isinstance(None, kind | None) and not isinstance(torch.ones(1), kind), name
            try:
                type("Derived", (kind,), {})(1, option=2)
                raise SystemExit(f"{module}.{name} is listed as absent, but works")
            except NotImplementedError as error:
                assert name in str(error) and feature in str(error) and "docs/compatibility.md" in str(error)
for module, names in ALIASES.items():
    assert all(hasattr(module_named(module), name) for name in names), module
assert not importlib.util.find_spec("torch._dynamo.no_such_thing") and not hasattr(torch, "npu")
assert torch.fx.Proxy is torch.fx.proxy.Proxy is not torch.fx.Node
"""


def test_listed_names_import_and_absent_ones_raise_on_use():
    finished = subprocess.run([sys.executable, "-m", "rushlight", "-c", LISTED_NAMES], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize(
    "question",
    [
        "cuda.is_available(), torch.cuda.device_count(), torch.cuda.memory_allocated(), torch.cuda.manual_seed_all(0)",
        "mps.is_available(), torch.xpu.is_available(), torch.backends.mps.is_available()",
        "backends.cudnn.is_available(), torch.backends.cudnn.version(), torch.backends.cuda.matmul.allow_tf32",
        "accelerator.current_accelerator(), torch.get_device_module() is torch.cpu, torch.version.cuda",
        "jit.is_scripting(), torch.jit.is_tracing(), torch.compiler.is_compiling(), torch.jit.annotate(int, 3)",
        "distributed.is_initialized(), torch.get_float32_matmul_precision(), torch.get_deterministic_debug_mode()",
    ],
)
def test_answers_are_those_of_pytorch_without_a_gpu(question, no_gpu):
    if torch.version.cuda and "cuda" in question:
        pytest.skip("this PyTorch is built for CUDA")
    assert eval(f"torch.{question}", {"torch": rushlight}) == eval(f"torch.{question}", {"torch": torch})


def test_markers_leave_code_as_it_is():
    jit = rushlight.jit
    bare = [jit.script, jit.export, jit.unused, jit.ignore, rushlight.compiler.allow_in_graph]
    called = [jit.ignore(drop=True), rushlight.compile(disable=True)]
    assert all(marker(abs) is abs for marker in bare + called)


def test_settings_are_remembered():
    with rushlight.backends.cudnn.flags(benchmark=True):
        assert rushlight.backends.cudnn.benchmark
    rushlight.use_deterministic_algorithms(True, warn_only=True)
    mode = rushlight.get_deterministic_debug_mode()
    rushlight.use_deterministic_algorithms(False)
    assert mode == 1 and not rushlight.backends.cudnn.benchmark


def test_asking_for_a_gpu_raises(no_gpu):
    with pytest.raises(AssertionError, match="CUDA"):
        rushlight.cuda.synchronize()
    with pytest.raises((AssertionError, RuntimeError), match=r"(?i)cuda"):
        rushlight.ones(1).cuda()


def test_private_functions_match_pytorch():
    def observe(library, parse_to, softmax_backward):
        x = library.arange(6.0).view(2, 3)
        parsed = [parse_to("meta", library.half, True), parse_to(x), parse_to(dtype=library.int8)]
        gradient = softmax_backward(x, x.softmax(1), 1, x.dtype)
        return repr(parsed).replace("rushlight", "torch"), gradient.flatten().tolist()

    ours = observe(rushlight, private.parse_to, private.softmax_backward)
    theirs = observe(torch, torch._C._nn._parse_to, torch._softmax_backward_data)
    assert ours[0] == theirs[0] and ours[1] == pytest.approx(theirs[1], abs=1e-6)
    private.check(rushlight.ones(2) > 0)
    with pytest.raises(KeyError, match="why"):
        private.check_with(KeyError, rushlight.arange(2) > 0, lambda: "why")
