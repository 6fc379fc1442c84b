"""Runs a program whose `import torch` gets rushlight, on the stand-in."""

import runpy
import sys

from rushlight import compat
from tests.stand_in import stand_in

compat.install()
del sys.argv[0]
with stand_in():
    runpy.run_path(sys.argv[0], run_name="__main__")
