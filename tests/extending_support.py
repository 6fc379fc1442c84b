"""The examples in `examples/extending/`, as modules. Each registers something, so it is loaded only once."""

import functools
import importlib.util
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples" / "extending"


@functools.cache
def example(name):
    spec = importlib.util.spec_from_file_location(name, EXAMPLES / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
