"""Settings that decide what extraction computes."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from miscall.params import Section


class ExtractParams(Section):
    key = "extract"

    max_new_tokens: PositiveInt
    max_prompt_tokens: PositiveInt
    template_date: date
    seed: NonNegativeInt
    device: Literal["auto", "cpu", "cuda"]
    dtype: Literal["auto", "bfloat16", "float32"]
    batch_tokens: PositiveInt | Literal["auto"]
    reuse_prefixes: bool
    draft_tokens: NonNegativeInt
    residual_depths: PositiveInt
    token_level_depth: float = Field(gt=0, le=1)
    max_graph_tokens: PositiveInt
    profile_eigenvalues: PositiveInt
    top_in_degrees: PositiveInt
    rivals: PositiveInt


class RankParams(Section):
    key = "ranks"

    per_node: PositiveInt
    nodes: PositiveInt
    rendezvous: str | None

    @model_validator(mode="after")
    def _nodes_can_meet(self) -> Self:
        if self.nodes > 1 and not self.rendezvous:
            raise ValueError("with several nodes, set rendezvous to host:port of the first")
        return self
