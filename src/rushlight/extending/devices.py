"""Added devices: what a back end supplies, and how every kernel call finds its way to that."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable
from typing import Any

from rushlight import _core
from rushlight.declare import Device, DType, Tensor, UntypedStorage, journal, kernel_table, ops, supply
from rushlight.declare.declaration import Declaration
from rushlight.declare.kernel_table import python_cells
from rushlight.extending.plain_kernels import PLAIN_KERNELS
from rushlight.extending.staging import formula_of, run_staged
from rushlight.operators._folding import folded_dims
from rushlight.operators.generator import Generator
from rushlight.tensors.devices import backends, register_device_type
from rushlight.tensors.dtypes import BUILT_IN

REQUIRED_KERNELS = ("pointwise", "reduction", "matmul", "gather", "scatter", "sort_leading")
_BUILT_IN = frozenset(BUILT_IN)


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
    dlpack_type: int | None = None  # DLPack's number for the device, if tensors may be shared that way
    dlpack_stream: int | None = None  # and its name for the stream
    generator_type: type[Generator] | None = None  # what `Generator(device)` makes, if not a generator like the CPU's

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

    def pinned_buffer(self, nbytes: int) -> Any:
        """An object with the buffer protocol, whose memory the device can reach while the host goes on."""
        raise NotImplementedError("this device has no pinned memory")

    def is_pinned(self, tensor: Tensor) -> bool:
        """Whether a CPU tensor lies in a `pinned_buffer`."""
        return False

    def start_copy(self, to: Tensor, source: Tensor) -> bool:
        """For `non_blocking`: queues an upload or a download without waiting, if it can, and says whether it did."""
        return False

    def finish_copy(self, tensor: Tensor) -> None:  # noqa: B027
        """Waits for any `start_copy` that is still filling a CPU tensor, which is about to be read for an upload."""

    def hand_over(self, stream: int, index: int) -> None:
        """For DLPack: makes a stream of another library's wait for the work that is queued now."""
        self.synchronize(index)

    def default_generators(self) -> list[Generator]:
        """Each device's own generator, for seeding and saving. There are none if it draws from the CPU's."""
        return []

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
    direct_cell.cache_clear()
    return Device(name)


@supply
def copy_leading_bytes(to: UntypedStorage, source: UntypedStorage) -> None:
    """Keeps the bytes that fit, when a storage on a device is resized."""
    if count := min(to.nbytes(), source.nbytes()):
        backends[to.device.name].copy(*(_core.tensor_over(s, _core.uint8, (count,), (1,), 0) for s in (to, source)))


def _is_row_major_twin(tensor: Tensor, other: Tensor) -> bool:
    return tensor.is_contiguous() and tensor.shape == other.shape and tensor.dtype is other.dtype


@supply
def start_copy(to: Tensor, source: Tensor) -> bool:
    """Offers a `non_blocking` copy between the CPU and a device to its back end."""
    backend = backends.get((source if to.is_cpu else to).device.name)
    if backend is None or to.is_cpu == source.is_cpu or not to.numel() or to.shape != source.shape:
        return False
    order = sorted(range(to.ndim), key=to.stride, reverse=True)
    to, source = to.permute(order), source.permute(order)
    return source.is_contiguous() and _is_row_major_twin(to, source) and backend.start_copy(to, source)


def _copy_within(backend: Backend, to: Tensor, source: Tensor) -> None:
    if to.numel():
        backend.copy(to, source if source.shape == to.shape else source.expand(to.shape))


def _copy(to: Tensor, source: Tensor) -> None:
    """Only runs of bytes pass between devices. Dtypes are converted on the CPU's side, and strides on their own."""
    if not to.numel():
        return
    if to.device is source.device and to.dtype in _BUILT_IN and source.dtype in _BUILT_IN:
        _copy_within(backends[to.device.name], to, source)
        return
    if source.is_cpu:
        backends[to.device.name].finish_copy(source)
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
    if hasattr(backend, "fill") and tensor.dtype in _BUILT_IN:
        backend.fill(tensor, value.item())
    else:
        tensor.fill_(value)


def _run_joined(run: Callable[..., None], device: Device, *args: Any) -> None:
    """First moves to the device any tensor that came from the CPU, having no dimensions."""
    run(*[each.to(device) if isinstance(each, Tensor) else each for each in args])


def _run_pointwise(hook: Any, formula: Declaration, dtype: DType, *args: Any) -> None:
    if args[0].numel():
        hook(formula, dtype, *args)


def _run_reduction(hook: Any, formula: Declaration, dtype: DType, position: int, out: Tensor, *operands: Any) -> None:
    """`position` is that of `dim` among the operands."""
    if out.numel():
        input = operands[0]
        folded = folded_dims(operands[position] if position > 0 else None, input.ndim)
        hook(formula, dtype, out.view([1 if dim in folded else size for dim, size in enumerate(input.shape)]), input)


def _run_indexing(hook: Any, first: Tensor, second: Tensor, index: Tensor, *rest: Any) -> None:
    hook(first, second, index.long(), *rest)


def _on_cpu(value: Any) -> Any:
    return value.cpu() if isinstance(value, Tensor) else value


def _blank_on_cpu(value: Any) -> Any:
    is_output = isinstance(value, Tensor) and not value.is_cpu
    return value.new_empty(value.shape, device=_core.cpu) if is_output else value


def _required(backend: Backend, kernel: _core.Kernel, device: Device, dtype: DType) -> Callable[..., None]:
    formula = formula_of(kernel)
    name = formula.family if formula else kernel.name
    hook = getattr(backend, name, None)
    if hook is None and not backend.cpu_fallback:
        raise NotImplementedError(
            f"the back end of '{device.name}' lacks the required kernel `{name}`; "
            "supply it, or set cpu_fallback to run it on copies on the CPU"
        )
    if hook is None:
        return lambda *args: run_staged(kernel, args, _on_cpu)
    if formula and name == "pointwise":
        return functools.partial(_run_pointwise, hook, formula, dtype)
    if formula:
        return functools.partial(_run_reduction, hook, formula, dtype, formula.signature().position("dim"))
    return functools.partial(_run_indexing, hook) if name in ("gather", "scatter") else hook


@supply
@functools.cache
def direct_cell(kernel: _core.Kernel, device: Device, dtype: DType, mixed: bool) -> Callable[..., None] | None:
    """What runs a cell, if the back end has anything. The core asks at each call, so it is worked out only once.

    `mixed` says that some of the tensors may be on another device.
    """
    name, backend = kernel.name, backends.get(device.name)
    if backend is None or any((name, device.name, _core.strided, each) in python_cells for each in (dtype, None)):
        return None
    if name == "copy":
        return _copy if mixed else functools.partial(_copy_within, backend)
    if name == "fill":
        return functools.partial(_fill, backend)
    if kernel.cpu_dtypes and dtype not in kernel.cpu_dtypes:
        return None  # every device takes the dtypes that the CPU does
    if name in REQUIRED_KERNELS or formula_of(kernel):
        run = _required(backend, kernel, device, dtype)
        return functools.partial(_run_joined, run, device) if mixed else run
    if hasattr(backend, name) and dtype in _BUILT_IN:
        return getattr(backend, name)
    if name.startswith("random_") or name == "fill_range":  # they read no tensor, so a seed means the same everywhere
        return lambda *args: run_staged(kernel, args, _blank_on_cpu)
    return PLAIN_KERNELS.get(name)


def _stand_in(kernel: _core.Kernel, device: Device, dtype: DType, args: tuple[Any, ...]) -> bool:
    if run := direct_cell(kernel, device, dtype, True):
        run(*args)
    return run is not None


kernel_table.stand_ins.append(_stand_in)
kernel_table.forgetters.append(direct_cell.cache_clear)
