"""The attention layer. PyTorch keeps it among the activations, so that is where it says that it lives."""

from __future__ import annotations

from typing import Any

from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.linear import NonDynamicallyQuantizableLinear
from rushlight.nn.modules.module import Module
from rushlight.nn.modules.utils import add_parameter


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends with `num_heads` heads, and projects the result.

    Returns that, and the attention weights unless `need_weights=False`, which is faster. In a mask, `True` forbids
    attention and a number is added to the score.
    """

    __module__ = "rushlight.nn.modules.activation"

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1:
            raise ValueError(f"embed_dim and num_heads must be positive, got {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"{embed_dim} features cannot be split among {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        self._qkv_same_embed_dim = packed = embed_dim == self.kdim == self.vdim

        add_parameter(self, "in_proj_weight", (3 * embed_dim, embed_dim), device, dtype, wanted=packed)
        for letter, size in zip("qkv", (embed_dim, self.kdim, self.vdim), strict=True):
            add_parameter(self, f"{letter}_proj_weight", (embed_dim, size), device, dtype, wanted=not packed)
        add_parameter(self, "in_proj_bias", 3 * embed_dim, device, dtype, wanted=bias)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        for name in ("bias_k", "bias_v"):
            add_parameter(self, name, (1, 1, embed_dim), device, dtype, wanted=add_bias_kv)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for initialise, tensors in (
            (init.xavier_uniform_, (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for tensor in tensors:
                if tensor is not None:
                    initialise(tensor)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        swap = self.batch_first and query.ndim == key.ndim == value.ndim == 3
        if swap:
            # Inputs that are one tensor stay one, so that they are projected together.
            swapped = {id(tensor): tensor.transpose(0, 1) for tensor in (query, key, value)}
            query, key, value = swapped[id(query)], swapped[id(key)], swapped[id(value)]
        result, weights = F.multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            not self._qkv_same_embed_dim,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        if not swap:
            return result, weights
        result = result.transpose(0, 1)
        if self.training or result.requires_grad or not query is key is value:
            return result, weights
        # Where PyTorch takes its fast path, the result is contiguous.
        extras = self.bias_k is not None or self.add_zero_attn or self.in_proj_bias is None or self.num_heads % 2
        added = any(mask is not None and mask.is_floating_point() for mask in (attn_mask, key_padding_mask))
        return result if extras or added else result.contiguous(), weights
