"""NVIDIA's GPUs: `docs/cuda.md` is the guide. NVIDIA's libraries load only when a GPU is asked about or used."""

from typing import Any

from rushlight.cuda.availability import OutOfMemoryError
from rushlight.cuda.devices import (
    current_device,
    device,
    device_count,
    device_of,
    get_device_capability,
    get_device_name,
    get_device_properties,
    init,
    is_available,
    is_bf16_supported,
    is_current_stream_capturing,
    is_initialized,
    load_backend,
    set_device,
    synchronize,
)
from rushlight.cuda.memory import (
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_stats,
    reset_max_memory_allocated,
    reset_peak_memory_stats,
)
from rushlight.cuda.random import (
    all_generators,
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from rushlight.cuda.streams import Event, Stream, StreamContext, current_stream, default_stream, stream
from rushlight.lazy import submodule_loader
from rushlight.tensors.legacy_types import TENSOR_TYPES, TensorType

globals().update(
    {name: TensorType(name, (), {"dtype": kind.dtype, "is_cuda": True}) for name, kind in TENSOR_TYPES.items()}
)
_submodule = submodule_loader(__name__)


def __getattr__(name: str) -> Any:
    return all_generators() if name == "default_generators" else _submodule(name)
