"""Passing objects between two processes through shared memory.

A mailbox is a shared file that holds one object at a time: the bytes of its tensors, then a pickle that
refers to them. The reader copies those out, so what it gets owns ordinary memory and holds no descriptor or mapping,
and the same pages carry the next object. Neither side ever blocks on it.
"""

from __future__ import annotations

import io
import pickle
import struct
from functools import partial
from typing import Any

from rushlight import Tensor, UntypedStorage
from rushlight.multiprocessing.reductions import reduce_tensor
from rushlight.multiprocessing.shared_memory import SharedFile

# The offset and the length of the pickle.
_HEADER = struct.Struct("QQ")


class _Writer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, file: SharedFile) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.file, self.end = file, _HEADER.size

    def append(self, data: Any) -> int:
        offset, self.end = self.end, self.end + memoryview(data).nbytes
        self.file.write(data, offset)
        return offset

    def reducer_override(self, value: Any) -> Any:
        if type(value) is UntypedStorage and value.device.type == "cpu":
            return _read_storage, (self.append(value), value.nbytes())
        if type(value) is Tensor:
            return reduce_tensor(_without_spare_storage(value))
        return NotImplemented


def _without_spare_storage(tensor: Tensor) -> Tensor:
    """A slice of a whole dataset must not take the rest along. One with a graph is left to be refused."""
    if tensor.grad_fn is not None or tensor.untyped_storage().nbytes() <= tensor.numel() * tensor.element_size():
        return tensor
    compact = tensor.detach().clone().requires_grad_(tensor.requires_grad)
    vars(compact).update(vars(tensor))
    return compact


def _read_storage(file: SharedFile, offset: int, nbytes: int) -> UntypedStorage:
    return file.read_into(UntypedStorage(nbytes, device="cpu"), offset)


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, file: SharedFile) -> None:
        super().__init__(stream)
        self.file = file

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        # Only the reader can supply the file.
        return partial(found, self.file) if found is _read_storage else found


def put(file: SharedFile, value: Any) -> None:
    """Replace what `file` holds with `value`."""
    stream = io.BytesIO()
    writer = _Writer(stream, file)
    writer.dump(value)
    file.write(_HEADER.pack(writer.append(stream.getbuffer()), stream.tell()), 0)


def take(file: SharedFile) -> Any:
    """A copy of what `file` holds."""
    offset, length = _HEADER.unpack(file.read_into(bytearray(_HEADER.size), 0))
    return _Reader(io.BytesIO(file.read_into(bytearray(length), offset)), file).load()
