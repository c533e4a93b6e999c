"""The model's attention, taken over: fused kernels on our own cache, which keeps queries too.

The model sees one packed sequence of tokens and no mask. A `Step` says where each token belongs.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

ATTENTION = "miscall"
CPU_QUERY_BLOCK = 64  # the CPU kernel skips no masked keys, so short blocks halve its work


class LayerKind(NamedTuple):
    scaling: float
    window: int | None


class Segment(NamedTuple):
    """Positions start..stop of one row of the batch."""

    row: int
    start: int
    stop: int


def attention_blocks(model: Any) -> list[int]:
    """The blocks that have softmax attention, counted from 0."""
    layers = model.model.layers
    return [index for index, layer in enumerate(layers) if getattr(layer, "self_attn", None) is not None]


def head_shape(model: Any) -> tuple[int, int, int]:
    """Query heads, key heads, and the width of a head."""
    width = model.model.layers[attention_blocks(model)[0]].self_attn.head_dim
    return model.config.num_attention_heads, model.config.num_key_value_heads, width


def additive_mask(queries: Tensor, keys: Tensor, window: int | None, dtype: torch.dtype) -> Tensor:
    """Positions [..., q] and [k] -> [..., q, k]: 0 where a key is seen, -inf where not."""
    distance = queries[..., None] - keys
    hidden = distance < 0 if window is None else (distance < 0) | (distance >= window)
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)


def _zeros(model: Any, *shape: int) -> Tensor:
    if model.device.type == "cuda":
        return torch.zeros(shape, dtype=model.dtype, device=model.device)
    # numpy asks for huge pages and touches none of them, where torch would fault in every small one.
    return torch.from_numpy(np.zeros(shape, f"int{8 * model.dtype.itemsize}")).view(model.dtype)


class Cache:
    """Keys, values and queries of one batch. Row i takes its first shared[i] tokens from row i - 1."""

    def __init__(self, model: Any, lengths: Sequence[int], shared: Sequence[int]) -> None:
        heads, key_heads, width = head_shape(model)
        self.layer_of_block = {block: layer for layer, block in enumerate(attention_blocks(model))}
        self.kinds: dict[int, LayerKind] = {}  # as the model passes them in
        self.shared = list(shared)
        self.slot_of_row = list(range(len(lengths)))
        own = [length - taken for length, taken in zip(lengths, shared, strict=True)]
        self._query_base = np.array(list(accumulate(own, initial=0))[:-1]) - shared

        layers = len(self.layer_of_block)
        # Zeros, since a masked NaN would still spread. 16 is the alignment that CUDA's kernel wants.
        self.keys_values = _zeros(model, layers, 2, len(lengths), key_heads, max(lengths) + 16, width)
        self.queries = _zeros(model, layers, sum(own), heads, width)

    def query_index(self, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return self._query_base[rows] + positions

    def recorded(self, layers: slice, row: int, length: int) -> tuple[Tensor, Tensor]:
        """The row's own queries [layers, heads, length - shared, width], and all its keys."""
        base = int(self._query_base[row])
        queries = self.queries[layers, base + self.shared[row] : base + length].transpose(1, 2)
        return queries, self.keys_values[layers, 0, self.slot_of_row[row], :, :length]

    def swap(self, finished: int, running: int, length: int) -> None:
        """Running rows are kept in the first slots, so that a step reads one slice of the cache."""
        slots = self.slot_of_row
        one, other = (self.keys_values[:, :, slots[row], :, :length] for row in (finished, running))
        keys = one[:, 0].clone()  # a finished row needs its values no more
        one.copy_(other)
        other[:, 0] = keys
        slots[finished], slots[running] = slots[running], slots[finished]


class Step:
    """One forward pass. When decoding, its segments are of one length and lie in slots 0, 1, 2..."""

    def __init__(self, cache: Cache, segments: Sequence[Segment], decoding: bool) -> None:
        self.cache, self.segments, self.decoding = cache, segments, decoding
        rows, starts, stops = np.array(segments).T
        self.lengths = stops - starts
        owner = np.repeat(np.arange(len(segments)), self.lengths)
        positions = np.arange(len(owner)) + (stops - np.cumsum(self.lengths))[owner]
        slots = np.array(cache.slot_of_row)[rows[owner]]
        places = np.stack([owner, slots, positions, cache.query_index(rows[owner], positions)])
        self.owner, self.slots, self.positions, self._query_index = torch.from_numpy(places).to(
            cache.queries.device, non_blocking=True
        )
        self._masks: dict[Any, Any] = {}

    @cached_property
    def _keys_read(self) -> int:
        return -(-max(segment.stop for segment in self.segments) // 16) * 16

    def attend(self, block: int, query: Tensor, key: Tensor, value: Tensor, kind: LayerKind) -> Tensor:
        """[tokens, heads, width] each -> the same as the query."""
        layer = self.cache.layer_of_block[block]
        self.cache.kinds[layer] = kind
        keys_values = self.cache.keys_values[layer]
        keys_values[:, self.slots, :, self.positions] = torch.stack([key, value], dim=1)
        self.cache.queries[layer, self._query_index] = query
        return (self._decode if self.decoding else self._prefill)(query, keys_values, kind)

    def _decode(self, query: Tensor, keys_values: Tensor, kind: LayerKind) -> Tensor:
        rows = len(self.segments)
        key, value = keys_values[:, :rows, :, : self._keys_read]
        # The heads that share a key become extra query rows, so keys are read once and never repeated.
        grouped = query.view(rows, -1, key.shape[1], query.shape[1] // key.shape[1], query.shape[2])
        if kind.window not in self._masks:
            positions = self.positions.view(rows, 1, -1).repeat_interleave(grouped.shape[3], dim=2)
            seen = torch.arange(self._keys_read, device=query.device)
            self._masks[kind.window] = additive_mask(positions, seen, kind.window, query.dtype)
        folded = grouped.transpose(1, 2).flatten(2, 3)
        output = scaled_dot_product_attention(
            folded, key, value, self._masks[kind.window], scale=kind.scaling
        )
        return output.unflatten(2, (-1, grouped.shape[3])).transpose(1, 2).reshape(query.shape)

    def _prefill(self, query: Tensor, keys_values: Tensor, kind: LayerKind) -> Tensor:
        key_heads = keys_values.shape[2]
        grouped = query.unflatten(1, (key_heads, -1)).permute(1, 2, 0, 3)  # [key heads, group, tokens, width]
        spread = keys_values.unsqueeze(3).expand(-1, -1, -1, grouped.shape[1], -1, -1)
        outputs, done = [], 0
        for row, first, last in self.segments:
            if 0 < first == self.cache.shared[row]:
                keys_values[:, row, :, :first] = keys_values[:, row - 1, :, :first]
            block = last - first if query.is_cuda else CPU_QUERY_BLOCK
            for start in range(first, last, block):
                count = min(block, last - start)
                oldest = 0 if kind.window is None else max(0, start - kind.window + 1)
                key, value = spread[:, row, :, :, oldest : start + count]
                mask = self._prefill_mask(count, start + count - oldest, kind.window)
                part = grouped[:, :, done : done + count]
                output = scaled_dot_product_attention(part, key, value, mask, scale=kind.scaling)
                outputs.append(output.permute(2, 0, 1, 3))
                done += count
        return torch.cat(outputs).flatten(1, 2)

    def _prefill_mask(self, queries: int, keys: int, window: int | None) -> Any:
        shape = queries, keys, window
        if shape not in self._masks:
            like = self.cache.queries
            if like.is_cuda and (window is None or keys <= window):
                self._masks[shape] = causal_lower_right(queries, keys)  # never built: the kernel knows it
            else:
                seen = torch.arange(keys, device=like.device)
                self._masks[shape] = additive_mask(seen[-queries:], seen, window, like.dtype)
        return self._masks[shape]


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, miscall_step: Step, **given: Any
) -> tuple[Tensor, None]:
    kind = LayerKind(given["scaling"], given.get("sliding_window"))
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    return miscall_step.attend(module.layer_idx, query.contiguous(), key, value, kind)[None], None


AttentionInterface.register(ATTENTION, _attention)
