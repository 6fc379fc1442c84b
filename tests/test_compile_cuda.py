"""`compile` on CUDA: the same fusions as on the CPU, from source that NVRTC accepts."""

import pytest

from tests.compiling import check_fusion, fusing_everything
from tests.cuda_support import gpu  # noqa: F401


@pytest.mark.parametrize("name", ["column softmax", "norm", "angles", "total", "update", "dtypes"])
def test_fusions(name, gpu, monkeypatch):  # noqa: F811
    from rushlight.compiler import cuda
    from rushlight.cuda.programs import Launch, compile_source

    def checked(index, source, *others):
        assert compile_source(source, 90).startswith(b"\x7fELF")
        return Launch(index, source, *others)

    monkeypatch.setattr(cuda, "Launch", checked)
    with fusing_everything() as kernels:
        check_fusion(name, kernels, "cuda")
