"""The tables of PyTorch's other names are right, and the documentation shows them as they are."""

import subprocess
import sys

import pytest
import torch

import rushlight
from docs import update_names
from rushlight.compat import foreach
from rushlight.compat.names import ALIASES
from tests.sampling import Call, T
from tests.support import assert_same, make_arguments


def test_the_documented_table_is_current():
    assert update_names.PAGE.read_text() == update_names.updated_page(), "run `python docs/update_names.py`"


def test_every_listed_name_can_be_imported():
    program = """
import importlib, torch
from rushlight.compat.names import ABSENT, ALIASES
absent = [(module, names.split()) for modules in ABSENT.values() for module, names in modules.items()]
for module, names in [*ALIASES.items(), *absent]:
    for name in names:
        getattr(importlib.import_module(f"torch.{module}".rstrip(".")), name)
torch.ao.quantization.QuantStub()
"""
    result = subprocess.run([sys.executable, "-m", "rushlight", "-c", program], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].startswith("NotImplementedError: QuantStub belongs to"), result.stderr


PAIR = [T(3, low=0.5), T(2, 2, low=0.5)]
OTHER_ARGUMENTS = {
    "add clamp_max clamp_min div maximum minimum mul pow sub": [(PAIR,), (1.5,), ([1.5, 2.0],)],
    "addcdiv addcmul": [(PAIR, PAIR), (PAIR, PAIR, 0.5), (PAIR, PAIR, [0.5, 2.0])],
    "lerp": [(PAIR, 0.25), (PAIR, PAIR)],
    "copy": [(PAIR,)],
    "norm": [(), (1,)],
}


@pytest.mark.parametrize("name", [name for name in ALIASES[""] if name.startswith("_foreach_")])
def test_for_each(name):
    short = name.removeprefix("_foreach_")
    for others in next((rest for key, rest in OTHER_ARGUMENTS.items() if short.rstrip("_") in key.split()), [()]):
        outcomes = []
        for library, function in ((rushlight, getattr(foreach, short)), (torch, getattr(torch, name))):
            args, _ = make_arguments(library, Call(PAIR, *others), "float32")
            outcomes.append((function(*args), args[0]))
        assert_same(*outcomes)


def test_for_each_needs_lists_of_one_length():
    with pytest.raises(RuntimeError, match="one positive length"):
        foreach.add([rushlight.ones(1)], [1, 2])
