"""The versions of the toolkits that this build uses; None for each that it does without."""

cuda: str | None = None
hip: str | None = None
rocm: str | None = None
xpu: str | None = None
debug = False
