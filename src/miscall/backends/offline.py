"""A whole extraction: plan the batches, run those that the journal lacks, and join them into the outputs."""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from pydantic import BaseModel

from miscall.backends.engine.batching import plan_batches
from miscall.backends.journal import Journal
from miscall.backends.memory import if_out_of_memory
from miscall.backends.progress import progress_bar
from miscall.backends.prompts import Prompt
from miscall.backends.ranks import Ranks
from miscall.store import Features

BAR_FORMAT = " {percentage:3.0f}%|{bar:20}| {desc}, {elapsed} gone, {remaining} left"


class BatchRunner(Protocol):
    """A LocalBackend, or a LocalSampler."""

    batch_tokens: int

    def run(
        self, batch: Sequence[Prompt], *, progress: Callable[[float], None] | None = None
    ) -> tuple[Sequence[BaseModel], Features]: ...


def _out_of_memory_advice(batch: list[Prompt]) -> str:
    longest = max(len(prompt.tokens) for prompt in batch)
    size = len(batch) * max(prompt.max_length for prompt in batch)
    setting = f"batch_tokens to {size // 2}" if len(batch) > 1 else f"max_prompt_tokens below {longest}"
    return (
        f"on a batch of {len(batch)} with prompts of up to {longest} tokens; lower extract.{setting} "
        "in params.yaml and run again. Finished batches are kept."
    )


def run_batches(
    backend: BatchRunner, prompts: Sequence[Prompt], journal: Journal, ranks: Ranks, task: str = "extract"
) -> int:
    """Runs the prompts that the journal lacks, with the batches dealt out among the ranks.

    Returns how many items the journal already had.
    """
    batch_tokens, wanted = min(ranks.gather(backend.batch_tokens)), {prompt.id for prompt in prompts}
    done = ranks.gather(journal.resume(wanted, batch_tokens) if ranks.rank == 0 else None)[0]
    planned = ([p for p in batch if p.id not in done] for batch in plan_batches(prompts, batch_tokens))
    batches = [batch for batch in planned if batch][ranks.rank :: ranks.total]
    if done and ranks.rank == 0:
        print(f"Resuming: {len(done)} of {len(prompts)} items are done.", file=sys.stderr)

    work = [sum(len(prompt.tokens) for prompt in batch) for batch in batches]
    bar = progress_bar(total=sum(work) + 1, bar_format=task + BAR_FORMAT, smoothing=0, disable=ranks.rank > 0)
    lock, writing, finished = threading.Lock(), list[Future[None]](), 0
    with bar, ThreadPoolExecutor(1) as writer:
        for batch, tokens in zip(batches, work, strict=True):

            def progress(share: float, tokens: int = tokens) -> None:
                with lock:
                    bar.update(share * tokens)

            bar.set_description_str(f"{finished} of {sum(map(len, batches))} items saved", refresh=False)
            with if_out_of_memory(_out_of_memory_advice(batch)):
                result = backend.run(batch, progress=progress)
            if writing:
                writing.pop().result()
            writing.append(writer.submit(journal.add, *result, batch_tokens))  # overlaps with the next batch
            finished += len(batch)
        if writing:
            writing.pop().result()
        bar.set_description_str(f"{finished} items saved", refresh=False)
    ranks.gather(None)  # a barrier
    return len(done)
