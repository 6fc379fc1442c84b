"""PyTorch's machinery, rebuilt small, fast and readable. `python -m rushlight program.py` stands it in for `torch`."""

# isort: off
from math import e, inf, nan, pi

from rushlight import operators, tensors, autograd
from rushlight._core import Tensor, UntypedStorage, device, dtype, layout, memory_format
from rushlight._core import bool, uint8, int8, int16, int32, int64
from rushlight._core import float16, bfloat16, float32, float64, complex64, complex128
from rushlight._core import channels_last, channels_last_3d, contiguous_format, preserve_format, strided
from rushlight._core import get_default_dtype, get_num_threads, is_grad_enabled, is_inference_mode_enabled
from rushlight.autograd import enable_grad, inference_mode, no_grad, set_grad_enabled
from rushlight.declare import Size, broadcast_shapes
from rushlight.declare.published.top import *
from rushlight.lazy import submodule_loader
from rushlight.operators.generator import Generator, default_generator
from rushlight.queries import *
from rushlight.tensors.construction import as_tensor, asarray
from rushlight.tensors.devices import get_default_device, set_default_device
from rushlight.tensors.dtypes import can_cast, finfo, iinfo, promote_types, result_type, set_default_dtype
from rushlight.tensors.exchange import from_dlpack, from_numpy, frombuffer, to_dlpack
from rushlight.tensors.legacy_types import TENSOR_TYPES as _TENSOR_TYPES, set_default_tensor_type
from rushlight.tensors.storage_dtypes import *

__version__ = "0.1.0"

short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
cfloat, cdouble = complex64, complex128
newaxis = None
globals().update(_TENSOR_TYPES)

# Subpackages load on first use, and so do these names, from the module beside each.
_LAZY = {
    **dict.fromkeys(
        ("is_anomaly_enabled", "is_anomaly_check_nan_enabled", "set_anomaly_enabled"), ".autograd.anomaly_mode"
    ),
    **dict.fromkeys(
        (
            "autocast",
            "is_autocast_enabled",
            "set_autocast_enabled",
            "get_autocast_dtype",
            "set_autocast_dtype",
            "is_autocast_cache_enabled",
            "set_autocast_cache_enabled",
            "clear_autocast_cache",
        ),
        ".amp.autocast_mode",
    ),
    "vmap": ".transforms.mapping",
    "compile": ".compiler",
    "explain": ".explaining",
    **dict.fromkeys(("lobpcg", "pca_lowrank", "svd_lowrank"), ".linalg._iterative"),
    **dict.fromkeys(
        (
            "are_deterministic_algorithms_enabled",
            "get_deterministic_debug_mode",
            "get_float32_matmul_precision",
            "is_deterministic_algorithms_warn_only_enabled",
            "set_deterministic_debug_mode",
            "set_float32_matmul_precision",
            "use_deterministic_algorithms",
        ),
        ".backends.settings",
    ),
    "get_device_module": ".accelerator",
    "OutOfMemoryError": ".cuda",
    "GradScaler": ".amp.grad_scaler",
    "ops": ".interception.namespaces",
    "TypedStorage": ".tensors.typed_storages",
    **dict.fromkeys(
        ("Storage", "from_file", *(name.replace("Tensor", "Storage") for name in _TENSOR_TYPES)),
        ".tensors.legacy_storages",
    ),
    "Tag": ".library.custom_ops",
    "set_printoptions": ".tensors.printing",
    **dict.fromkeys(("manual_seed", "seed", "initial_seed", "get_rng_state", "set_rng_state"), ".random"),
    **dict.fromkeys(("sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc"), ".sparse.layouts"),
    **dict.fromkeys(
        ("sparse_coo_tensor", "sparse_csr_tensor", "sparse_csc_tensor", "sparse_compressed_tensor"),
        ".sparse.construction",
    ),
    **dict.fromkeys(("smm", "hspmm", "sspaddmm", "spmm", "dsmm", "hsmm", "saddmm"), ".sparse.products"),
    **dict.fromkeys(("save", "load"), ".serialization"),
}
__getattr__ = submodule_loader(__name__, _LAZY)
del submodule_loader
__all__ = [name for name, value in globals().items() if name[0] != "_" and type(value) is not type(operators)]
__all__ += _LAZY
