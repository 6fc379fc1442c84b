"""The registry of devices. There is one object for each type and index."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from rushlight import _core
from rushlight.declare import Device, extend, supply

# Programs name these in order to ask whether they are available.
_BACKENDS = {name: number for number, name in enumerate(("cpu", "meta", "cuda", "mps", "xpu", "xla", "hpu", "mtia"))}
_MAX_INDEX = 127
_devices: dict[tuple[str, int | None], Device] = {("cpu", None): _core.cpu, ("meta", None): _core.meta}
_outer_defaults: ContextVar[tuple[Device, ...]] = ContextVar("outer_defaults", default=())

backends: dict[str, Any] = {}  # of the devices that `rushlight.extending` has added, by name


def register_device_type(name: str) -> None:
    """Makes `device(name)` a valid device."""
    _BACKENDS.setdefault(name, len(_BACKENDS))


def backend_of(name: str) -> Any:
    """The back end of a type of device. CUDA's is loaded here, at its first use."""
    if name not in backends:
        if name != "cuda":
            raise RuntimeError(f"no back end is loaded for the device '{name}'")
        from rushlight import cuda

        cuda.load_backend()
    return backends[name]


class _Block:
    """A storage's memory on a device, which goes back to the back end when the storage dies."""

    __slots__ = ("backend", "facts")

    def __del__(self) -> None:
        self.backend.release(*self.facts)

    backend: Any
    facts: tuple[int, int, int]


@supply
def allocate_on_device(device: Device, nbytes: int) -> tuple[Device, int, object]:
    """The device with its index, the address of new memory there, and an object that frees the memory when it dies."""
    backend, index = backends.get(device.name) or backend_of(device.name), device.index
    if index is None:
        index = backend.current_device
        device = _devices.get((device.name, index)) or _core.device(device.name, index)
    if index >= backend.device_count:
        raise RuntimeError(f"expected a device index below {backend.device_count}, got {index}")
    if not nbytes:
        return device, 0, None
    address = backend.allocate(nbytes, index)
    if not isinstance(address, int) or not 0 < address < 2**63 - nbytes:
        raise RuntimeError(f"expected the back end to allocate at a positive 63-bit address, got {address!r}")
    block = _Block()
    block.backend, block.facts = backend, (address, nbytes, index)
    return device, address, block


def pinned_buffer(device: Device, nbytes: int) -> Any:
    """Page-locked memory for a tensor on `device`."""
    if device is not _core.cpu:
        raise RuntimeError(f"only a tensor on the CPU can be pinned, got one on {device}")
    return backend_of("cuda").pinned_buffer(nbytes)


@supply
def pin_storage(tensor: _core.Tensor) -> None:
    """Moves what a factory has made to page-locked memory, for `pin_memory=True`."""
    if not tensor.is_pinned():
        storage = tensor.untyped_storage()
        storage._move_to_buffer(pinned_buffer(tensor.device, storage.nbytes()))


def _parse(text: str) -> tuple[str, int | None]:
    name, colon, digits = text.partition(":")
    if name not in _BACKENDS:
        raise RuntimeError(f"device(): expected one of {', '.join(_BACKENDS)} at the start of {text!r}")
    if colon and not (digits.isascii() and digits.isdigit() and str(int(digits)) == digits):
        raise RuntimeError(f"device(): expected an index after the colon in {text!r}")
    return name, int(digits) if colon else None


@supply
def construct_device(cls: type, type: Any = None, index: int | None = None, *, device: Any = None) -> Device:
    """`device("cuda:0")`, `device("cuda", 0)` or `device(another_device)`."""
    given = device if type is None else type
    if isinstance(given, Device) and index is None:
        return given
    if isinstance(given, int) and not isinstance(given, bool):
        from rushlight import cuda

        if not cuda.is_available():
            raise RuntimeError(f"device(): the index {given} stands for an accelerator, and none is available")
        return construct_device(cls, "cuda", given)
    if not isinstance(given, str) or not isinstance(index, int | None):
        raise TypeError(f"device(): expected a device, or a name and maybe an index, got {given!r}")
    name, named_index = _parse(given)
    if named_index is not None and index is not None:
        raise RuntimeError(f"device(): {given!r} has an index, so another cannot be given")
    index = named_index if index is None else index
    if index is not None and not 0 <= index <= _MAX_INDEX:
        raise RuntimeError(f"device(): expected an index from 0 to {_MAX_INDEX}, got {index}")
    if (name, index) not in _devices:
        _devices.setdefault((name, index), _core.new_device(name, _BACKENDS[name], -1 if index is None else index))
    return _devices[name, index]


def get_default_device() -> Device:
    """Where factories put a tensor unless they are told."""
    current = _core.swap_default_device(_core.cpu)
    _core.swap_default_device(current)
    return current


def set_default_device(device: Any) -> None:
    """Sets where factories put a tensor unless they are told, for this thread. None means the CPU."""
    _core.swap_default_device(_core.cpu if device is None else _core.device(device))


@extend(_core.device)
class _DeviceFacts:
    @property
    def type(self: Any) -> str:
        """The name of the kind of device, such as "cpu"."""
        return self.name

    def _resolved(self: Any) -> Device:
        """The device that a tensor made here reports: the CPU has no index, and an accelerator always has one."""
        if self.name == "cpu":
            return _core.cpu
        if self.index is None and self.name in backends:
            return _core.device(self.name, backends[self.name].current_device)
        return self

    def __enter__(self: Any) -> Device:
        """Makes this the default device for the block."""
        _outer_defaults.set((*_outer_defaults.get(), _core.swap_default_device(self)))
        return self

    def __exit__(self: Any, *exception: object) -> None:
        *rest, outer = _outer_defaults.get()
        _outer_defaults.set(tuple(rest))
        _core.swap_default_device(outer)

    def __str__(self: Any) -> str:
        return self.name if self.index is None else f"{self.name}:{self.index}"

    def __repr__(self: Any) -> str:
        return f"device(type={self.name!r}" + (")" if self.index is None else f", index={self.index})")

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return _core.device, (self.name,) if self.index is None else (self.name, self.index)
