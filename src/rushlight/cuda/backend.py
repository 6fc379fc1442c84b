"""The CUDA device as a back end on the public device interface. Importing this needs the `cuda` extra."""

from __future__ import annotations

import threading
from typing import Any

from cuda.bindings import driver

from rushlight import Generator
from rushlight.cuda import draws, elementwise, indexing, lines, products, reductions, transfers
from rushlight.cuda.availability import require_gpu
from rushlight.cuda.context import Mark, gpu_at
from rushlight.declare import Tensor
from rushlight.extending.devices import Backend


class _Choice(threading.local):
    index = 0


class CudaBackend(Backend):
    """Each kernel is a function of the module beside it."""

    dlpack_type = 2  # kDLCUDA
    dlpack_stream = 1  # the legacy default stream
    generator_type = draws.Generator
    gpu_at = staticmethod(gpu_at)

    def __init__(self) -> None:
        self.device_count = require_gpu()
        self._allocators = [gpu_at(index).allocator for index in range(self.device_count)]
        self.chosen = _Choice()

    @property
    def current_device(self) -> int:  # type: ignore[override]
        return self.chosen.index

    def allocate(self, nbytes: int, index: int) -> int:
        return self._allocators[index].allocate(nbytes)

    def release(self, address: int, nbytes: int, index: int) -> None:
        self._allocators[index].release(address, nbytes)

    def synchronize(self, index: int | None = None) -> None:
        gpu_at(self.current_device if index is None else index).synchronize()

    def pinned_buffer(self, nbytes: int) -> Any:
        return transfers.locked_buffer(gpu_at(self.current_device), nbytes)

    def is_pinned(self, tensor: Tensor) -> bool:
        return transfers.block_of(tensor) is not None

    def hand_over(self, stream: int, index: int) -> None:
        if stream == 0 or stream < -1:
            raise BufferError(f"expected a CUDA stream, as 1 (legacy), 2 (per thread) or a handle; got {stream}")
        gpu_at(index).mark().hold_back(gpu_at(index), driver.CUstream(stream))

    def default_generators(self) -> list[Generator]:
        return [draws.default_generator(index) for index in range(self.device_count)]

    def mark_time(self, index: int) -> Mark:
        return gpu_at(index).mark(timed=True)

    def seconds_between(self, earlier: Mark, later: Mark) -> float:
        earlier.wait()
        later.wait()
        return earlier.milliseconds_until(later) / 1000

    upload = staticmethod(transfers.upload)
    download = staticmethod(transfers.download)
    start_copy = staticmethod(transfers.start_copy)
    finish_copy = staticmethod(transfers.finish_copy)
    copy = staticmethod(elementwise.copy)

    pointwise = staticmethod(elementwise.pointwise)
    reduction = staticmethod(reductions.reduction)
    matmul = staticmethod(products.matmul)
    gather = staticmethod(indexing.gather)
    scatter = staticmethod(indexing.scatter)
    sort_leading = staticmethod(lines.sort_leading)

    fill = staticmethod(elementwise.fill)
    fill_range = staticmethod(elementwise.fill_range)
    sgd_step = staticmethod(elementwise.sgd_step)
    adam_step = staticmethod(elementwise.adam_step)
    scan_sum = staticmethod(lines.scan_sum)
    scan_product = staticmethod(lines.scan_product)
    softmax = staticmethod(lines.softmax)
    softmax_backward = staticmethod(lines.softmax_backward)
    class_loss = staticmethod(lines.class_loss)
    class_loss_backward = staticmethod(lines.class_loss_backward)
    row_norm = staticmethod(lines.row_norm)
    row_norm_backward = staticmethod(lines.row_norm_backward)
    attention = staticmethod(products.attention)
    attention_backward = staticmethod(products.attention_backward)
    random_uniform = staticmethod(draws.random_uniform)
    random_normal = random_normal_blocks = staticmethod(draws.random_normal)
    random_bernoulli = staticmethod(draws.random_bernoulli)
    random_integers = staticmethod(draws.random_integers)
    random_permutation = staticmethod(draws.random_permutation)
