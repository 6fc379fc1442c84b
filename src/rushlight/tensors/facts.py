"""Small questions about a tensor's shape, dtype, device and layout."""

from __future__ import annotations

from typing import Any

from rushlight import _core
from rushlight.declare import Tensor, extend
from rushlight.tensors.devices import backends


@extend(Tensor)
class _Facts:
    def ndimension(self: Any) -> int:
        """The number of dimensions."""
        return self.ndim

    def nelement(self: Any) -> int:
        """The number of elements."""
        return self.numel()

    def is_signed(self: Any) -> bool:
        """Whether the dtype has negative values."""
        return self.dtype.is_signed

    def is_nonzero(self: Any) -> bool:
        """Whether the only element is not zero."""
        return bool(self)

    def is_same_size(self: Any, other: Tensor) -> bool:
        """Whether the two shapes are equal."""
        return self.shape == other.shape

    def is_pinned(self: Any) -> bool:
        """Whether the memory is page-locked for an accelerator."""
        return self.is_cpu and self.layout is _core.strided and any(each.is_pinned(self) for each in backends.values())

    def record_stream(self: Any, stream: Any) -> None:
        """Keeps the memory from being reused while `stream` needs it, as a GPU's one stream does in any case."""
        if not self.is_cuda:
            raise NotImplementedError(f"record_stream(): expected a tensor on a CUDA device, got one on {self.device}")

    def get_device(self: Any) -> int:
        """The index of the device, or -1 if it has none."""
        return -1 if self.device.index is None else self.device.index

    def _is_view(self: Any) -> bool:
        return self._base is not None

    @property
    def itemsize(self: Any) -> int:
        """The bytes in one element."""
        return self.element_size()

    @property
    def nbytes(self: Any) -> int:
        """The bytes in all the elements."""
        return self.numel() * self.element_size()

    def dim_order(self: Any) -> tuple[int, ...]:
        """The dimensions, from the outermost in memory to the innermost."""
        if self.is_contiguous():
            return tuple(range(self.ndim))
        return tuple(sorted(range(self.ndim), key=lambda dim: (self.stride(dim), self.size(dim)), reverse=True))

    @property
    def is_cpu(self: Any) -> bool:
        """Whether it is on the CPU."""
        return self.device.name == "cpu"

    @property
    def is_cuda(self: Any) -> bool:
        """Whether it is on a CUDA device."""
        return self.device.type == "cuda"

    @property
    def is_mps(self: Any) -> bool:
        """Whether it is on Apple's GPU."""
        return self.device.type == "mps"

    @property
    def is_xpu(self: Any) -> bool:
        """Whether it is on an Intel GPU."""
        return self.device.type == "xpu"

    @property
    def is_xla(self: Any) -> bool:
        """Whether it is on an XLA device."""
        return self.device.type == "xla"

    @property
    def is_sparse(self: Any) -> bool:
        """Whether its layout is sparse COO."""
        return self.layout.name == "sparse_coo"

    @property
    def is_sparse_csr(self: Any) -> bool:
        """Whether its layout is sparse CSR."""
        return self.layout.name == "sparse_csr"

    @property
    def is_nested(self: Any) -> bool:
        """Whether its rows differ in length."""
        return self.layout.name == "jagged"

    @property
    def is_mkldnn(self: Any) -> bool:
        """Whether it is in oneDNN's own layout."""
        return self.layout.name == "_mkldnn"

    @property
    def is_quantized(self: Any) -> bool:
        """Whether its dtype is a quantised one."""
        return self.dtype.name.startswith(("qint", "quint"))
