"""The suite runs on the best instruction set; this runs the kernels' tests again on each of the others."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rushlight.declare import kernel_table

OTHERS = [name for name in kernel_table.available_instruction_sets() if name != kernel_table.instruction_set]
# In runs short enough to be shared among the workers.
KERNEL_TOPICS = [
    "operator_laws",
    "product_kernels layer_kernels recurrent_kernels optimizer_steps",
    "pointwise maths reductions iterator indexing random thread_pool",
]


def python(*arguments, instruction_set):
    environment = os.environ | {"RUSHLIGHT_ISA": instruction_set}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, cwd=Path(__file__).parent.parent, capture_output=True, text=True)


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("topics", KERNEL_TOPICS, ids=lambda topics: topics.split()[0])
def test_kernels_on(name, topics):
    selection = ["-m", "core", *(f"tests/test_{topic}.py" for topic in topics.split())]
    run = python("-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *selection, instruction_set=name)
    assert run.returncode == 0, run.stdout[-4000:]


def test_an_unknown_instruction_set_is_refused():
    assert "'mmx' (see RUSHLIGHT_ISA)" in python("-c", "import rushlight", instruction_set="mmx").stderr


def test_importing_loads_neither_numpy_nor_pytorch():
    code = "import sys, rushlight; rushlight.nn.Linear(2, 2)(rushlight.ones(2)).sum().backward(); print(*sys.modules)"
    loaded = python("-c", code, instruction_set=kernel_table.instruction_set).stdout.split()
    assert "rushlight.nn" in loaded
    assert not {"numpy", "torch", "inspect"} & set(loaded)
