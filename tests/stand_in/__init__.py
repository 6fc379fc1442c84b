"""A stand-in for a GPU, on which the back end's own CUDA source runs, compiled for the host.

NVIDIA's real bindings load it as their libcuda.so.1, so every call passes their checks and arrives with the real C
prototype. Only two things in the package are replaced: the step from source to machine code, and the loading of cuBLAS.

    python -m tests.stand_in PROGRAM [ARGUMENTS]     # as `python -m rushlight`, on the stand-in
"""

import ctypes
import functools
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from rushlight.cuda import availability, programs, sources
from rushlight.declare import journal
from rushlight.tensors.devices import backends
from rushlight.toolchain import code_cache
from tests.stand_in.cublas import Cublas
from tests.stand_in.driver import Driver

HERE = Path(__file__).parent
_FLAGS = [
    "-std=c++20",
    "-shared",
    "-fPIC",
    "-nostdinc++",
    "-fno-exceptions",
    "-U_FORTIFY_SOURCE",
    "-fcf-protection=none",
]
_KERNEL_FLAGS = ["-O0", "-fwrapv", "-ffp-contract=off", "-fno-gnu-unique", "-Wl,-Bsymbolic", "-w", "-include", "shim.h"]
_work = tempfile.TemporaryDirectory(prefix="stand_in_")


def _compiled(source, flags):
    """The path of a library. Test processes share them, and wait rather than compile one twice."""
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *_FLAGS, *flags, f"-I{HERE}", f"-I{programs.FOLDER}"]

    def build():
        built = Path(_work.name, "built.so")
        ran = subprocess.run([*command, "-xc++", "-", "-o", built], input=source, text=True, capture_output=True)
        if ran.returncode:
            raise RuntimeError(f"the host compiler refused a kernel:\n{ran.stderr[:4000]}")
        return built.read_bytes()

    headers = [path.read_text() for path in (HERE / "shim.h", *sorted(programs.FOLDER.glob("*.cuh")))]
    with FileLock(Path(tempfile.gettempdir(), f"rushlight_stand_in_{os.geteuid()}.lock")):
        return code_cache.cached("stand_in.so", (source, flags, headers), build)[0]


@functools.cache
def formula_batch(compute):
    """The sources of a compute type's kernels. Compiled together, they share the code that converts elements."""
    return [unit.source for unit in sources.every_unit(compute)]


def _image(source, architecture):
    """What stands for machine code: the path of a library."""
    compute = next((name for name in sources.COMPUTE if f"_{name} {{\nusing Compute" in source), None)
    if compute and source in formula_batch(compute):
        source = "".join(formula_batch(compute))
    return _image_of(source)


@functools.cache
def _image_of(source):
    return os.fsencode(_compiled(source, _KERNEL_FLAGS))


@functools.cache
def _load_image(image, gpu):
    """Each GPU gets a copy, for the sake of its own globals."""
    path = Path(os.fsdecode(image))
    return ctypes.CDLL(shutil.copy(path, Path(_work.name, f"{gpu}_{path.name}")))


class StandIn:
    """Inside its block there are GPUs. A library cannot be unloaded, so afterwards the driver says it has none."""

    def __init__(self):
        path = _compiled((HERE / "runtime.cpp").read_text(), ["-O1", "-Wl,-soname,libcuda.so.1"])
        self.driver = Driver(ctypes.PyDLL(str(path), ctypes.RTLD_GLOBAL), _load_image)
        self.cublas = Cublas(self.driver)
        self._backend = None

    def __enter__(self):
        library = availability.library
        self._originals = programs.machine_code, library
        programs.machine_code = _image
        availability.library = lambda name: self.cublas if name == "cublas" else library(name)
        self.driver.is_present = True
        availability.survey.cache_clear()
        if self._backend:
            backends["cuda"] = journal.clocks["cuda"] = self._backend
        return self

    def __exit__(self, *exception):
        programs.machine_code, availability.library = self._originals
        self._backend = backends.pop("cuda", None)
        journal.clocks.pop("cuda", None)
        self.driver.is_present = False
        availability.survey.cache_clear()
        assert not self.driver.crashes, self.driver.crashes[0]


stand_in = functools.cache(StandIn)
