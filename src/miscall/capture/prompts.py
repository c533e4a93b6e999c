"""Requests to token ids with their regions, and generated ids back to text with character ranges."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from os.path import commonprefix
from typing import Any

import numpy as np
from jinja2 import TemplateError

from miscall.capture.template import MARK, MARKED_TOOL, Template, differing_range
from miscall.errors import MiscallError
from miscall.params.extract import ExtractParams
from miscall.request import Request

Range = tuple[int, int]


@dataclass
class Prompt:
    id: str
    text: str
    tokens: np.ndarray
    schemas: Range  # in tokens, as are the next two
    request: Range  # the last user message
    header: int  # where the assistant's header starts
    budget: int  # the most tokens that follow the prompt
    replayed: list[int] | None = None  # an output to force, its stop token included
    replayed_text: str = ""


class LeftOut(Exception):
    """The reason why a request cannot be run."""


class Prompter:
    def __init__(self, model: Any, tokenizer: Any, params: ExtractParams) -> None:
        self.template = Template(tokenizer, params.template_date)
        self._tokenizer, self._params = tokenizer, params
        self._positions = model.config.max_position_embeddings
        self._vocabulary = model.get_input_embeddings().num_embeddings
        self.piece = cache(lambda token: self.decode([token]))

        # Checkpoints often list only some of their stop tokens; the template shows how a turn really ends.
        closing = [
            t for t in self._encode(self.template.after_reply).ids if t in tokenizer.added_tokens_decoder
        ]
        listed = [*closing[:1], tokenizer.eos_token_id, model.generation_config.eos_token_id]
        stops = [int(token) for tokens in listed if tokens is not None for token in np.ravel(tokens)]
        if not stops:
            raise MiscallError(f"{tokenizer.name_or_path} names no token that ends a turn")
        self.stop_tokens, self._end_of_turn = frozenset(stops), stops[0]

    def _encode(self, text: str) -> Any:
        return self._tokenizer(text, add_special_tokens=False, verbose=False).encodings[0]

    def decode(self, tokens: list[int]) -> str:
        return self._tokenizer.backend_tokenizer.decode(tokens, skip_special_tokens=False)

    def prompt(self, request: Request) -> Prompt:
        """Raises LeftOut for a request that this model cannot take."""
        messages, tools = request.messages, request.tools
        if not tools:
            raise LeftOut("no tools")
        last_user = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=None)
        marked = [{**m, "content": MARK} if i == last_user else m for i, m in enumerate(messages)]
        try:
            text = self.template.render(messages, tools)
            schemas = differing_range(text, self.template.render(messages, [MARKED_TOOL]))
            asked = differing_range(text, self.template.render(marked, tools))
            output = request.text
            if request.tool_calls:
                output = self.template.reply_text(output or "", request.tool_calls, tools)
        except (TemplateError, TypeError) as error:
            raise LeftOut(f"the chat template refused it: {error}") from None
        if schemas[0] == schemas[1]:
            raise LeftOut("the chat template did not show its tools")

        encoding = self._encode(text)
        replayed = self._replayed(request, output)
        budget = len(replayed) if replayed else self._params.max_new_tokens
        if len(encoding) > self._params.max_prompt_tokens:
            raise LeftOut("prompt longer than extract.max_prompt_tokens")
        if len(encoding) + budget > self._positions:
            raise LeftOut("longer than the model's context")
        if budget > max(self._params.max_new_tokens, self._params.max_graph_tokens):
            raise LeftOut("replayed output longer than extract.max_graph_tokens")

        starts, ends = zip(*encoding.offsets, strict=True)

        def in_tokens(characters: Range) -> Range:
            first = bisect_right(ends, characters[0])
            return first, bisect_left(starts, characters[1]) if characters[1] > characters[0] else first

        header = min(bisect_left(starts, len(text) - len(self.template.header)), len(encoding) - 1)
        tokens = np.array(encoding.ids, dtype=np.int32)
        regions = in_tokens(schemas), in_tokens(asked), header
        return Prompt(request.id, text, tokens, *regions, budget, replayed, output or "")

    def _replayed(self, request: Request, output: str | None) -> list[int] | None:
        if output is None:
            return None
        tokens = list(request.token_ids or self._encode(output).ids)
        if request.token_ids and (
            not all(0 <= token < self._vocabulary for token in tokens)
            or output not in (self.decode(self._without_stop(tokens)), self.decode(tokens))
        ):
            raise MiscallError(f"item {request.id}: token_ids do not spell its text in this model's tokens")
        if not tokens or not (request.truncated or tokens[-1] in self.stop_tokens):
            tokens.append(self._end_of_turn)
        return tokens

    def _without_stop(self, tokens: list[int]) -> list[int]:
        return tokens[:-1] if tokens[-1] in self.stop_tokens else tokens

    def text_and_ranges(self, prompt: Prompt, tokens: list[int]) -> tuple[str, list[Range]]:
        """The output's text, and each token's characters in it. Tokens that share a character all cover it."""
        spoken = self._without_stop(tokens)
        text, pieces = self.decode(spoken), [self.piece(token) for token in spoken]
        if prompt.replayed and prompt.replayed_text not in (text, self.decode(tokens)):
            # The tokenizer normalised the user's text. Theirs is the one to keep.
            text = prompt.replayed_text
            ranges = self._encode(text).offsets[: len(spoken)]
        elif "".join(pieces) == text:
            ranges = list(pairwise(accumulate(map(len, pieces), initial=0)))
        else:
            prefixes = [self.decode(spoken[:count]) for count in range(len(spoken) + 1)]
            whole = list(accumulate((len(commonprefix([prefix, text])) for prefix in prefixes), max))
            ranges = [
                (start, min(len(text), end + (len(prefix) > end)))
                for (start, end), prefix in zip(pairwise(whole), prefixes[1:], strict=True)
            ]
        return text, ranges + [(len(text), len(text))] * (len(tokens) - len(spoken))
