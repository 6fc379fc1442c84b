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

import rushlight
from rushlight import Tensor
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
        if type(value) is not Tensor or value.device.type != "cpu" or value.layout != rushlight.strided:
            return NotImplemented
        if value.grad_fn is not None:
            raise RuntimeError("a tensor cannot take its autograd graph to another process; detach it first")
        data = value.detach().resolve_conj().resolve_neg()
        # Part of a larger storage, as a slice of a whole dataset is, goes without the rest.
        if data.untyped_storage().nbytes() > data.numel() * data.element_size():
            data = data.clone()
        storage = data.untyped_storage()
        geometry = (data.storage_offset(), tuple(data.shape), data.stride())
        arguments = (self.append(storage), storage.nbytes(), data.dtype, geometry, value.requires_grad)
        return _read_tensor, arguments, vars(value) or None, None, None, _set_attributes


def _set_attributes(tensor: Tensor, attributes: dict[str, Any]) -> None:
    vars(tensor).update(attributes)


def _read_tensor(
    file: SharedFile, offset: int, nbytes: int, dtype: Any, geometry: tuple[Any, Any, Any], requires_grad: bool
) -> Tensor:
    storage = rushlight.empty(nbytes, dtype=rushlight.uint8, device="cpu").untyped_storage()
    file.read_into(storage, offset)
    return rushlight.empty(0, dtype=dtype, device="cpu").set_(storage, *geometry).requires_grad_(requires_grad)


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, file: SharedFile) -> None:
        super().__init__(stream)
        self.file = file

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        # Only the reader can supply the file.
        return partial(found, self.file) if found is _read_tensor else found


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
