"""The feature store: which arrays extraction keeps, their axes and tiers, and the HDF5 file that holds them.

An array whose first axis is `token` joins the generated tokens of all items, in item order.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import h5py
import numpy as np

from miscall.errors import MiscallError
from miscall.files import check_version, written_whole

FORMAT, VERSION = "miscall-features", 1

Tier = Literal["floor", "logits", "attention", "residual"]
TIERS: tuple[Tier, ...] = ("floor", "logits", "attention", "residual")

METRICS = ("fiedler", "connectivity", "entropy", "high_frequency", "largest")
ROW_STATS = ("first_token", "schemas", "request", "call", "entropy", "maximum", "source")
STEP_STATS = ("update_ratio", "cosine")


class Array(NamedTuple):
    tier: Tier
    axes: str
    about: str


ARRAYS = {
    "prompt_tokens": Array("floor", "item", "P"),
    "generated_tokens": Array("floor", "item", "G, the stop token included"),
    "truncated": Array("floor", "item", "the budget ran out before a stop token"),
    "char_range": Array("floor", "token bound", "start and end in the text; empty for the stop token"),
    "logprob": Array("logits", "token", "log-probability of the token"),
    "entropy": Array("logits", "token", "entropy of the step that chose the token, in nats"),
    "margin": Array("logits", "token rival", "the token's log-probability less each runner-up's"),
    "head_spectra": Array("attention", "item layer head metric", "each head's graph on the span"),
    "layer_spectra": Array("attention", "item layer metric", "head-averaged graph; NaN if too long"),
    "layer_spectra_span": Array("attention", "item layer metric", "head-averaged graph on the span"),
    "eig_profile": Array("attention", "item layer eigenvalue", "least, then greatest; NaN if too long"),
    "eig_profile_span": Array("attention", "item layer eigenvalue", "least, then greatest, on the span"),
    "lapeigvals": Array("attention", "item layer head rank", "in-degree less self-weight, descending"),
    "sink_profile": Array("attention", "item layer head rank", "in-degree, descending"),
    "lookback": Array("attention", "item layer head", "lookback ratio, averaged over the span"),
    "row_stats": Array(
        "attention",
        "token layer head row_stat",
        "masses, entropy and maximum of the token's own row; `source` is the mass that the row before it "
        "puts on the same token in the prompt",
    ),
    "residual": Array("residual", "token depth width", "states; uint16 holds the bits of bfloat16"),
    "residual_steps": Array("residual", "token block step_stat", "each block's update against its input"),
}


def is_per_token(name: str) -> bool:
    return ARRAYS[name].axes.startswith("token")


def _as_numbers(stored: np.ndarray) -> np.ndarray:
    """numpy has no bfloat16, whose bits are the upper half of a float32's."""
    return (stored.astype(np.uint32) << 16).view(np.float32) if stored.dtype == np.uint16 else stored


class Features:
    """The arrays of some items, in memory or in an open file.

    `about` describes the axes and the run:
      layer: the true depth (1 is the first block) of each attention layer; blocks: the number of blocks
      depth: the block of each kept residual state; probe_depths and token_level_depth: those among them
      model, revision, prompt_route, dtype, extract (the parameters), generations_sha256
    """

    def __init__(self, ids: Sequence[str], arrays: Mapping[str, Any], about: Mapping[str, Any]) -> None:
        self.ids, self.arrays, self.about = list(ids), arrays, about

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def token_offsets(self) -> np.ndarray:
        """[items + 1]: item i owns rows token_offsets[i]:token_offsets[i + 1] of a per-token array."""
        return np.concatenate([[0], np.cumsum(self.arrays["generated_tokens"][:])])

    def whole(self, name: str) -> np.ndarray:
        return _as_numbers(self.arrays[name][:])

    def of_item(self, name: str, item: int) -> np.ndarray:
        """One item's part: [G, ...] of a per-token array, [...] of a per-item one."""
        rows = slice(*self.token_offsets[item : item + 2]) if is_per_token(name) else item
        return _as_numbers(np.asarray(self.arrays[name][rows]))


@contextmanager
def open_features(path: Path) -> Iterator[Features]:
    if not path.exists():
        raise MiscallError(f"{path} does not exist; run `miscall extract` or `dvc pull extract` first")
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise MiscallError(f"{path} is cut short or is not an HDF5 file ({error})") from None
    with file:
        if file.attrs.get("format") != FORMAT:
            raise MiscallError(f"{path} is an HDF5 file, but not miscall's features")
        check_version(path, file.attrs["version"], VERSION)
        arrays = {name: file[name] for name in ARRAYS if name in file}
        yield Features(file["id"].asstr()[:].tolist(), arrays, json.loads(file.attrs["about"]))


def _create(
    path: Path, lengths: Mapping[str, int], like: Features, about: Mapping[str, Any]
) -> dict[str, int]:
    """A file whose arrays are laid out but not filled. Returns the byte at which each one starts."""
    labels = {"metric": METRICS, "row_stat": ROW_STATS, "step_stat": STEP_STATS}
    with h5py.File(path, "w", locking=False) as file:
        file.attrs.update(format=FORMAT, version=VERSION, about=json.dumps({**about, **labels}))
        file.create_dataset("id", data=list(lengths), dtype=h5py.string_dtype(), track_times=False)
        for name, values in like.arrays.items():
            shape = (sum(lengths.values()) if is_per_token(name) else len(lengths), *values.shape[1:])
            layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            file.create_dataset(name, shape, values.dtype, track_times=False, dcpl=layout, fill_time="never")
            file[name].attrs.update(ARRAYS[name]._asdict())
        return {name: file[name].id.get_offset() for name in like.arrays}


def write_features(
    path: Path, lengths: Mapping[str, int], parts: Iterable[Features], about: Mapping[str, Any]
) -> None:
    """Join `parts` into one byte-stable file. `lengths` gives each id's G, in the order of the file."""
    item_row = {item_id: index for index, item_id in enumerate(lengths)}
    token_row = dict(zip(lengths, accumulate(lengths.values(), initial=0), strict=False))
    starts: dict[str, int] = {}
    with written_whole(path) as scratch:
        for part in parts:
            starts = starts or _create(scratch, lengths, part, about)
            # The arrays are contiguous, and plain writes of an item's rows cost a fraction of HDF5's.
            with scratch.open("r+b") as file:
                for name, values in part.arrays.items():
                    rows, per_token = np.ascontiguousarray(values), is_per_token(name)
                    row_bytes = rows.itemsize * math.prod(rows.shape[1:])
                    bounds = part.token_offsets.tolist() if per_token else range(len(part) + 1)
                    for item_id, (start, stop) in zip(part.ids, pairwise(bounds), strict=True):
                        file.seek(starts[name] + (token_row if per_token else item_row)[item_id] * row_bytes)
                        file.write(rows[start:stop].data)
