"""Added devices: what a back end supplies, and how every kernel call finds its way to that."""

from __future__ import annotations

import abc
from typing import Any

from rushlight import _core
from rushlight.declare import Device, DType, Tensor, UntypedStorage, journal, kernel_table, ops, supply
from rushlight.declare.declaration import Declaration
from rushlight.extending.plain_kernels import PLAIN_KERNELS
from rushlight.extending.staging import formula_of, run_staged
from rushlight.operators._folding import folded_dims
from rushlight.tensors.devices import backends, register_device_type
from rushlight.tensors.dtypes import BUILT_IN

REQUIRED_KERNELS = ("pointwise", "reduction", "matmul", "gather", "scatter", "sort_leading")


class Backend(abc.ABC):
    """Memory, copies and kernels for one kind of device, each of which has one in-order stream.

    A kernel is a method that has the kernel's name. `REQUIRED_KERNELS` are enough for every operator, and
    `docs/extending.md` gives their arguments; any other row of the kernel table may be supplied too, for speed.

    A method may return before its work is done, but it must take what it needs from its tensors (`data_ptr`, shape,
    strides, dtype) before it does, since they may change or be freed at once.
    """

    device_count = 1
    current_device = 0  # the index that a device without one stands for
    cpu_fallback = False  # whether a required kernel that is missing runs on copies on the CPU, instead of raising

    @abc.abstractmethod
    def allocate(self, nbytes: int, index: int) -> int:
        """The address, above zero, of `nbytes` of memory that no other live block overlaps."""

    @abc.abstractmethod
    def release(self, address: int, nbytes: int, index: int) -> None:
        """Takes back a block. Work that is still queued may use it, so only later work may reuse it.

        The garbage collector can call this at any time, from any thread.
        """

    @abc.abstractmethod
    def upload(self, to: Tensor, source: Tensor) -> None:
        """Copies the bytes of a contiguous CPU tensor to one like it here. `source` may change on return."""

    @abc.abstractmethod
    def download(self, to: Tensor, source: Tensor) -> None:
        """Copies the bytes of a contiguous tensor here to one like it on the CPU, and waits until that is done."""

    @abc.abstractmethod
    def copy(self, to: Tensor, source: Tensor) -> None:
        """Copies between two tensors of one shape on one device, which may have any strides and built-in dtypes."""

    @abc.abstractmethod
    def synchronize(self, index: int | None = None) -> None:
        """Waits for all queued work, and raises the first error that it met."""

    def mark_time(self, index: int) -> Any:
        """Queues a reading of the device's clock, and returns a handle on it at once. None says that it has no clock.

        While `explain` or the profiler looks on, each kernel is queued between two marks.
        """
        return None

    def seconds_between(self, earlier: Any, later: Any) -> float:
        """The time from one mark of a device to another. It waits until the stream has reached both."""
        raise NotImplementedError("a back end that has `mark_time` needs `seconds_between` too")


def register_device(name: str, backend: Backend) -> Device:
    """Makes `backend` serve the devices of the type `name`, and returns that device."""
    if not isinstance(backend, Backend):
        raise TypeError(f"register_device(): expected an instance of Backend, got {backend!r}")
    if not name.isidentifier() or name in ("cpu", "meta") or name in backends:
        raise ValueError(f"register_device(): expected an identifier that has no back end yet, got {name!r}")
    register_device_type(name)
    backends[name] = journal.clocks[name] = backend
    return Device(name)


class Block:
    """A storage's memory on a device, which goes back to the back end when the storage dies."""

    address = 0

    def __init__(self, backend: Backend, index: int | None, nbytes: int) -> None:
        self.backend, self.nbytes = backend, nbytes
        self.index = backend.current_device if index is None else index
        if not 0 <= self.index < backend.device_count:
            raise RuntimeError(f"expected a device index below {backend.device_count}, got {self.index}")
        if nbytes:
            address = backend.allocate(nbytes, self.index)
            if not isinstance(address, int) or not 0 < address <= 2**63 - 1 - nbytes:
                raise RuntimeError(f"expected the back end to allocate at a positive 63-bit address, got {address!r}")
            self.address = address

    def __del__(self) -> None:
        if self.address:
            self.backend.release(self.address, self.nbytes, self.index)


@supply
def copy_leading_bytes(to: UntypedStorage, source: UntypedStorage) -> None:
    """Keeps the bytes that fit, when a storage on a device is resized."""
    if count := min(to.nbytes(), source.nbytes()):
        backends[to.device.name].copy(*(_core.tensor_over(s, _core.uint8, (count,), (1,), 0) for s in (to, source)))


def _is_row_major_twin(tensor: Tensor, other: Tensor) -> bool:
    return tensor.is_contiguous() and tensor.shape == other.shape and tensor.dtype is other.dtype


def _copy(to: Tensor, source: Tensor) -> None:
    """Only runs of bytes pass between devices. Dtypes are converted on the CPU's side, and strides on their own."""
    if not to.numel():
        return
    if to.device is source.device and to.dtype in BUILT_IN and source.dtype in BUILT_IN:
        backends[to.device.name].copy(to, source.expand(to.shape))
        return
    if source.is_cpu:
        source, transfer, far = source.to(to.dtype).contiguous(), backends[to.device.name].upload, to.device
    else:
        source, transfer, far = source.contiguous(), backends[source.device.name].download, _core.cpu
    if to.device is far and _is_row_major_twin(to, source):
        transfer(to, source)
    else:
        arrived = ops.empty(source.shape, dtype=source.dtype, device=far)
        transfer(arrived, source)
        to.copy_(arrived)


def _fill(backend: Backend, tensor: Tensor, number: Any) -> None:
    value = ops.full((), number, dtype=tensor.dtype, device=_core.cpu)
    if hasattr(backend, "fill") and tensor.dtype in BUILT_IN:
        backend.fill(tensor, value.item())
    else:
        tensor.fill_(value)


def _run_formula(hook: Any, formula: Declaration, dtype: DType, out: Tensor, operands: list[Any]) -> None:
    if formula.family == "pointwise":
        hook(formula, dtype, out, *operands)
        return
    input, position = operands[0], formula.signature().position("dim")
    folded = folded_dims(operands[position] if position > 0 else None, input.ndim)
    hook(formula, dtype, out.view([1 if dim in folded else size for dim, size in enumerate(input.shape)]), input)


def _on_cpu(value: Any) -> Any:
    return value.cpu() if isinstance(value, Tensor) else value


def _blank_on_cpu(value: Any) -> Any:
    is_output = isinstance(value, Tensor) and not value.is_cpu
    return value.new_empty(value.shape, device=_core.cpu) if is_output else value


def _run_required(backend: Backend, kernel: _core.Kernel, device: Device, dtype: DType, args: tuple[Any, ...]) -> None:
    formula = formula_of(kernel)
    name = formula.family if formula else kernel.name
    hook = getattr(backend, name, None)
    if hook is None and not backend.cpu_fallback:
        raise NotImplementedError(
            f"the back end of '{device.name}' lacks the required kernel `{name}`; "
            "supply it, or set cpu_fallback to run it on copies on the CPU"
        )
    if hook is None:
        run_staged(kernel, args, _on_cpu)
        return
    first, *rest = (value.to(device) if isinstance(value, Tensor) else value for value in args)
    if formula:
        if first.numel():
            _run_formula(hook, formula, dtype, first, rest)
        return
    if name in ("gather", "scatter"):
        rest[1] = rest[1].long()
    hook(first, *rest)


def _stand_in(kernel: _core.Kernel, device: Device, dtype: DType, args: tuple[Any, ...]) -> bool:
    backend, name = backends.get(device.name), kernel.name
    if backend is None:
        return False
    if name == "copy":
        _copy(*args)
    elif name == "fill":
        _fill(backend, *args)
    elif kernel.cpu_dtypes and dtype not in kernel.cpu_dtypes:
        return False  # every device takes the dtypes that the CPU does
    elif name in REQUIRED_KERNELS or formula_of(kernel):
        _run_required(backend, kernel, device, dtype, args)
    elif hasattr(backend, name):
        getattr(backend, name)(*args)
    elif name in PLAIN_KERNELS:
        PLAIN_KERNELS[name](*args)
    elif name.startswith("random_") or name == "fill_range":
        run_staged(kernel, args, _blank_on_cpu)  # they read no tensor, and a seed then means the same everywhere
    else:
        return False
    return True


kernel_table.stand_ins.append(_stand_in)
