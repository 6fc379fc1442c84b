"""PyTorch's ways of adding an operator, built on `rushlight.declare`. `docs/extending.md` compares the two."""

from rushlight.library.checking import opcheck
from rushlight.library.custom_ops import (
    CustomOpDef,
    custom_op,
    get_ctx,
    impl_abstract,
    register_autocast,
    register_autograd,
    register_fake,
    register_kernel,
    register_vmap,
)
from rushlight.library.libraries import Library, define, impl
from rushlight.library.schemas import infer_schema
