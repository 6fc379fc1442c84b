"""The versions of the toolkits that this build uses; None for each that it does without."""

hip: str | None = None
rocm: str | None = None
xpu: str | None = None
debug = False


def __getattr__(name: str) -> str | None:
    """`cuda` is the version of NVIDIA's bindings, where there is a GPU to use them on."""
    if name != "cuda":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from rushlight.cuda import is_available

    if not is_available():
        return None
    from cuda.bindings.driver import CUDA_VERSION

    return f"{CUDA_VERSION // 1000}.{CUDA_VERSION % 1000 // 10}"
