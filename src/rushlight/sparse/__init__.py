"""Sparse tensors, in the layouts COO, CSR and CSC. `docs/sparse.md` is the guide.

Importing this defines the layouts and fills their cells.
"""

from rushlight.sparse import methods
from rushlight.sparse.checking import as_sparse_gradcheck
from rushlight.sparse.construction import check_sparse_tensor_invariants, spdiags
from rushlight.sparse.conversion import from_scipy, to_scipy
from rushlight.sparse.legacy_types import TENSOR_TYPES as _TENSOR_TYPES
from rushlight.sparse.products import addmm, mm, sampled_addmm
from rushlight.sparse.reductions import log_softmax, softmax, sum

globals().update(_TENSOR_TYPES)
