"""Tables of vectors, looked up by index."""

from __future__ import annotations

from typing import Any, Self

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import add_parameter, shows
from rushlight.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]

_SIZE = "{num_embeddings}, {embedding_dim}"
_OPTIONS = ("max_norm", None), ("norm_type", 2), ("scale_grad_by_freq", False)


class _Table(Module):
    def _make_table(
        self, shape: tuple[int, int], padding_idx: int | None, given: Tensor | None, device: Any, dtype: Any
    ) -> None:
        self.num_embeddings, self.embedding_dim = rows, _ = shape
        if padding_idx is not None and not -rows <= padding_idx < rows:
            raise AssertionError(f"padding_idx must be one of the {rows} rows, got {padding_idx}")
        self.padding_idx = None if padding_idx is None else padding_idx % rows
        if given is None:
            add_parameter(self, "weight", shape, device, dtype)
            self.reset_parameters()
        elif given.shape == shape:
            self.weight = Parameter(given, given.is_floating_point() or given.is_complex())
        else:
            raise AssertionError(f"the table must have shape {list(shape)}, got {list(given.shape)}")

    @classmethod
    def _around(cls, table: Tensor, freeze: bool, **options: Any) -> Self:
        if table.ndim != 2:
            raise AssertionError(f"the table must be a matrix, got shape {list(table.shape)}")
        layer = cls(*table.shape, _weight=table, **options)
        layer.weight.requires_grad_(not freeze)
        return layer

    def reset_parameters(self) -> None:
        """Draw new rows. The padding row is zero."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()


class Embedding(_Table):
    """Gives the row of `weight` for each index.

    The row `padding_idx` gets no gradient. With `max_norm`, longer rows are shortened in place when they are used.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self._make_table((num_embeddings, embedding_dim), padding_idx, _weight, device, dtype)
        if _freeze:
            self.weight.requires_grad_(False)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer that uses the matrix `embeddings` as its table."""
        options = {"max_norm": max_norm, "norm_type": norm_type, "scale_grad_by_freq": scale_grad_by_freq}
        return cls._around(embeddings, freeze, padding_idx=padding_idx, sparse=sparse, **options)

    def forward(self, input: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *options)

    extra_repr = shows(_SIZE, ("padding_idx", None), *_OPTIONS, ("sparse", False))


class EmbeddingBag(_Table):
    """The sum, mean or maximum of the rows for each bag of indices: a row of a matrix, or a run between `offsets`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: Any = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.mode, self.include_last_offset = mode, include_last_offset
        self._make_table((num_embeddings, embedding_dim), padding_idx, _weight, device, dtype)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A layer that uses the matrix `embeddings` as its table."""
        options = {"max_norm": max_norm, "norm_type": norm_type, "scale_grad_by_freq": scale_grad_by_freq}
        bags = {"mode": mode, "include_last_offset": include_last_offset}
        return cls._around(embeddings, freeze, padding_idx=padding_idx, sparse=sparse, **options, **bags)

    def forward(self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        return F.embedding_bag(
            input, self.weight, offsets, *options, per_sample_weights, self.include_last_offset, self.padding_idx
        )

    extra_repr = shows(_SIZE, *_OPTIONS, "mode={mode!r}", ("padding_idx", None))
