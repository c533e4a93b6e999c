"""A whole extraction on a server: sends the requests that the journal lacks, several at a time."""

import sys
import time
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from multiprocessing.pool import ThreadPool
from typing import Protocol

import numpy as np
from pydantic import BaseModel

from miscall.backends.journal import Journal
from miscall.backends.progress import progress_bar
from miscall.backends.server.client import Refused
from miscall.backends.server.logprobs import LogprobsError
from miscall.chat.request import Request
from miscall.errors import MiscallError
from miscall.params.endpoint import EndpointParams
from miscall.store import Features

SAVE_EVERY = 2  # seconds
NO_BATCHES = 0  # the journal's `batch_tokens`: the server makes its own batches

Result = tuple[BaseModel, Features]


class RequestRunner(Protocol):
    """A ServerBackend, or a ServerSampler."""

    def run(self, request: Request) -> Result: ...


def _replies(
    backend: RequestRunner, requests: Sequence[Request], concurrency: int
) -> Generator[tuple[str, Result | MiscallError], None, None]:
    """Yields (id, result or why there is none) as each arrives."""

    def ask(request: Request) -> tuple[str, Result | MiscallError]:
        try:
            return request.id, backend.run(request)
        except (Refused, LogprobsError) as error:
            return request.id, error

    # Unlike an executor's, this pool's threads do not keep the process waiting after Ctrl-C.
    with ThreadPool(concurrency) as pool:
        yield from pool.imap_unordered(ask, requests)


def _save(journal: Journal, results: list[Result]) -> None:
    if not results:
        return
    generations, parts = zip(*results, strict=True)
    arrays = {name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays}
    journal.add(list(generations), Features([part.ids[0] for part in parts], arrays, {}), NO_BATCHES)
    results.clear()


def run_requests(
    backend: RequestRunner,
    requests: Sequence[Request],
    journal: Journal,
    params: EndpointParams,
    task: str = "extract",
) -> tuple[int, dict[str, list[str]]]:
    """Returns how many items the journal already had, and by reason the ids that got no usable reply."""
    done = journal.resume({request.id for request in requests}, NO_BATCHES)
    if done:
        print(f"Resuming: {len(done)} of {len(requests)} items are done.", file=sys.stderr)
    waiting = [request for request in requests if request.id not in done]

    errors: dict[str, MiscallError] = {}
    unsaved, saved_at = list[Result](), time.monotonic()
    try:
        with closing(_replies(backend, waiting, params.concurrency)) as replies:
            for name, result in progress_bar(replies, task, len(waiting), unit="item"):
                if isinstance(result, MiscallError):
                    errors[name] = result
                else:
                    unsaved.append(result)
                if len(errors) > params.max_left_out * len(requests):
                    raise MiscallError(
                        f"{len(errors)} of {len(requests)} items got no usable reply, which is more than "
                        f"endpoint.max_left_out allows. For {name}, {result}"
                    )
                if time.monotonic() - saved_at > SAVE_EVERY:
                    _save(journal, unsaved)
                    saved_at = time.monotonic()
    finally:
        _save(journal, unsaved)

    left_out = defaultdict(list)
    for name in (request.id for request in requests if request.id in errors):
        left_out[str(errors[name]).partition(":")[0]].append(name)  # the detail may quote the request
    return len(done), dict(left_out)
