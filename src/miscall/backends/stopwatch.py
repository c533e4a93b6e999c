"""Times what a local model does for some items: generating, each kind of feature, and the extra passes."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from miscall.backends.engine.batching import plan_batches
from miscall.backends.engine.readouts import LIKELIEST
from miscall.backends.features.attention import ATTENTION_ARRAYS
from miscall.backends.features.readout import OF_STATES, confidence, residual_stream
from miscall.backends.local import LocalBackend
from miscall.backends.paths import Batch, FastPath
from miscall.backends.progress import progress_bar
from miscall.backends.prompts import Prompt
from miscall.backends.sampling import LocalSampler
from miscall.backends.self_check import without_output
from miscall.chat.request import Generation, Request
from miscall.params.extras import SampleSpec
from miscall.store import ARRAYS

REPEATS = 3  # of what is quick, or is subtracted; the least time counts


def clock() -> float:
    """`time.perf_counter`, once the GPU has finished its queued work."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _seconds(work: Callable[[Any], object], parts: Iterable[Any], repeats: int = 1) -> float:
    """The sum over the parts."""

    def once(part: Any) -> float:
        start = clock()
        work(part)
        return clock() - start

    return sum(min(once(part) for _ in range(repeats)) for part in parts)


class LocalStopwatch:
    """Every figure is in seconds for all the requests, in the batches that an extraction would make."""

    def __init__(
        self,
        backend: LocalBackend,
        tokenizer: Any,
        requests: Sequence[Request],
        outputs: Mapping[str, Generation],
    ) -> None:
        self._backend, self._tokenizer, self._requests, self._outputs = backend, tokenizer, requests, outputs
        prompts, _ = backend.prompts([without_output(request) for request in requests])
        self.items, self._batches = len(prompts), plan_batches(prompts, backend.batch_tokens)
        tokens = {prompt.id: outputs[prompt.id].token_ids for prompt in prompts}
        self._lengths = [len(ids) for ids in tokens.values()]
        self._replays = [
            [replace(one, opening=tuple(tokens[one.id]), budget=len(tokens[one.id])) for one in batch]
            for batch in self._batches
        ]
        self._logits, self._states = self._readouts()

    @torch.inference_mode()
    def _readouts(self) -> tuple[float, float]:
        """They are too quick to show in a difference of passes, so they run alone, on random numbers."""
        model, about = self._backend.model, self._backend.about
        config, longest = model.config.get_text_config(), max(self._lengths, default=0)
        noise = partial(torch.randn, dtype=model.dtype, device=model.device)
        logits, tokens = noise(longest, config.vocab_size), torch.full([longest], LIKELIEST).to(model.device)
        states = noise(longest, about["blocks"] + 1, config.hidden_size)
        rivals = self._backend.params.rivals
        return (
            _seconds(lambda n: confidence(logits[:n], tokens[:n], rivals), self._lengths, REPEATS),
            _seconds(lambda n: residual_stream(states[:n], about["depth"]), self._lengths, REPEATS),
        )

    def generation(self) -> float:
        """The engine always reads the logits, so that part is taken off."""
        batches = progress_bar(self._batches, "cost of generating", unit="batch")
        return max(0, _seconds(partial(self._backend.run, wanted=()), batches) - self._logits)

    def features(self, reads: Sequence[set[str]]) -> list[float]:
        """For each set of stored arrays, what computing that set alone adds to the model's pass."""
        kinds = sorted({frozenset(names & ATTENTION_ARRAYS) for names in reads} - {frozenset()}, key=sorted)
        attention = dict.fromkeys([*kinds, frozenset()], 0.0)
        for prompts in progress_bar(self._replays if kinds else [], "cost of attention", unit="batch"):
            seconds = self._attention_seconds(prompts, [set(kind) for kind in kinds])
            for kind, more in zip(kinds, seconds, strict=True):
                attention[kind] += more
        return [
            self._logits * any(ARRAYS[name].tier == "logits" for name in names)
            + attention[frozenset(names & ATTENTION_ARRAYS)]
            + self._states * (not names.isdisjoint(OF_STATES))
            for names in reads
        ]

    def _attention_seconds(self, prompts: Sequence[Prompt], kinds: Sequence[set[str]]) -> list[float]:
        backend, path = self._backend, self._backend.path
        if not isinstance(path, FastPath):  # the stock path reads attention in the midst of its pass
            without, *passes = (
                _seconds(partial(backend.run, wanted=wanted), [prompts], REPEATS)
                for wanted in (set(), *kinds)
            )
            return [max(0, seconds - without) for seconds in passes]
        # One pass of the model keeps the queries that any kind needs. Each kind is then rebuilt from them.
        plans = [path.rebuild.plan(prompts, wanted) for wanted in kinds]
        first_rows = [min(rows) for rows in zip(*(plan.queries_from for plan in plans), strict=True)]
        sequences = Batch(prompts, set(), backend.prompter.stop_tokens).sequences(first_rows)
        rebuild = partial(path.rebuild.features, prompts, sequences, progress=lambda share: None)
        with path.engine.running(sequences):
            return [_seconds(rebuild, [plan]) for plan in plans]

    def extra_passes(self, spec: SampleSpec) -> tuple[float, float]:
        """Of the samples, and of P(True)."""
        sampler = LocalSampler(self._backend, self._tokenizer, spec, self._outputs)
        batches = plan_batches(sampler.prompts(self._requests)[0], sampler.batch_tokens)
        starts: list[float] = []
        # After a real call, the prompt and the output would be in the cache. So the clock starts anew there.
        sampler.on_trunks = lambda: starts.append(clock())

        def seconds(batch: Sequence[Prompt]) -> float:
            starts.append(clock())
            sampler.run(batch)
            return clock() - starts[-1]

        questions, sampler.questions = sampler.questions, {}
        samples = sum(map(seconds, progress_bar(batches, "cost of samples", unit="batch")))
        sampler.questions, sampler.count = questions, 0
        return samples, sum(map(seconds, progress_bar(batches, "cost of P(True)", unit="batch")))
