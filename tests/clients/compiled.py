"""Runs all the programs, and then those that train or sample from a model again, under `compile`.

Their tensors are tiny, so everything is deferred whatever its size. The plans run on the eager kernels, because
compiling their hundreds of kernels would take minutes.
"""

import json

import programs

import rushlight
from rushlight.compiler import pending, planning

COMPILED = ["generation", "lora", "mixture_of_experts", "bert", "t5", "vision_transformer", "whisper"]


def run_compiled(name):
    """The program's result, and the number of calls that were deferred."""
    first = next(pending._serial_numbers)
    return programs.run(rushlight.compile(getattr(programs, name))), next(pending._serial_numbers) - first


results = {function.__name__: programs.run(function) for function in programs.PROGRAMS}
rushlight._core.swap_least_deferred(1)
planning._is_worth_compiling = lambda kernel: False
print(json.dumps([results, {name: run_compiled(name) for name in COMPILED}]))
