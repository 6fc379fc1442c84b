"""Exchange with other array libraries through DLPack."""

from rushlight.tensors.exchange import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
