"""The levels beneath `func`, `vmap` and `autograd.forward_ad`, and each operator's rule at each kind of level."""

from rushlight.transforms import batched_indexing, batched_products, batched_shapes, batched_statistics, tangents
from rushlight.transforms.batching import Batch
from rushlight.transforms.forward import Forward
from rushlight.transforms.reverse import Reverse

__all__ = ["Batch", "Forward", "Reverse"]
