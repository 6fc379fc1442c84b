"""What `import torch` finds under `python -m rushlight`, or after `rushlight link`. It puts rushlight in its own place.

The launcher adds this folder to PYTHONPATH, so child processes find it too, along with the metadata beside it.
"""

try:
    from rushlight.compat import install
except ModuleNotFoundError as error:
    if error.name != "rushlight":
        raise
    raise ImportError(
        "this environment's `torch` is a link to rushlight, which is not installed. Install rushlight again, "
        "or remove the link with `pip uninstall torch`"
    ) from None

install()
