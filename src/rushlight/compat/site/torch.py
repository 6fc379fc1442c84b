"""What `import torch` finds first under `python -m rushlight`. It puts rushlight in its own place.

The launcher adds this folder to PYTHONPATH, so child processes find it too, along with the metadata beside it.
"""

from rushlight.compat import install

install()
