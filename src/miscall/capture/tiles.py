"""Attention weights rebuilt in float32 from queries and keys, a few rows at a time."""

from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor

from miscall.capture.cache import LayerKind, additive_mask

TILE_WEIGHTS = {"cpu": 2**18, "cuda": 2**26}  # on a CPU, a tile should stay in one core's cache
TILE_ROWS = {"cpu": (16, 64), "cuda": (4, 128)}  # more rows would mostly add masked weights


@lru_cache(maxsize=256)
def _future(rows: int, device: torch.device) -> Tensor:
    return torch.full((rows, rows), -torch.inf, device=device).triu(1)


def attention_tiles(
    queries: Tensor, keys: Tensor, first: int, kind: LayerKind
) -> Iterator[tuple[int, Tensor]]:
    """Yields (start, weights [layers, heads, rows, start + rows]): rows from `start` on, over their keys.

    queries: [layers, heads, n, width] at the positions first..first + n; keys: float32 [layers, key heads, T, width]
    """
    layers, heads, count, width = queries.shape
    device, end = keys.device, first + count
    fewest, most = TILE_ROWS[device.type]
    rows_at_once = max(fewest, min(most, TILE_WEIGHTS[device.type] // (layers * heads * max(end, 1))))
    for start in range(first, end, rows_at_once):
        stop = min(end, start + rows_at_once)
        part = queries[:, :, start - first : stop - first].to(
            torch.float32, memory_format=torch.contiguous_format
        )
        grouped = (part * kind.scaling).reshape(layers, keys.shape[1], -1, width)
        scores = (grouped @ keys[:, :, :stop].mT).view(layers, heads, stop - start, stop)
        if kind.window is None or stop <= kind.window:
            scores[..., start:].add_(_future(stop - start, device))
        else:
            seen = torch.arange(stop, device=device)
            scores += additive_mask(seen[start:], seen, kind.window, scores.dtype)
        yield start, torch.softmax(scores, -1, out=scores)
