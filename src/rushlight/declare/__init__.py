"""The vocabulary of operator declarations; `docs/operators.md` is the guide. It imports only the core."""

from rushlight._core import (
    Tensor,
    UntypedStorage,
    bfloat16,
    bool,
    can_cast,
    channels_last,
    channels_last_3d,
    complex64,
    complex128,
    contiguous_format,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    output,
    overwritten,
    preserve_format,
    promote_types,
    result_type,
    strided,
    uint8,
    updated,
    wrap_dim,
)
from rushlight.declare import conversions, errors, introspection, kernel_table, layers
from rushlight.declare.decorators import composite, formula, pointwise, primitive, reduction, view
from rushlight.declare.extending import extend, supply
from rushlight.declare.parameters import (
    Any,
    Device,
    DType,
    Generator,
    Ints,
    Layout,
    Mask,
    MemoryFormat,
    Operand,
    Options,
    Scalar,
    Shape,
    Tensors,
)
from rushlight.declare.published import kernels, ops
from rushlight.declare.size import Size, broadcast_shapes
