"""The settings of the detectors: of their features, and of their learners."""

from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from miscall.params import Checked, Section


class TextJudgeParams(Checked):
    longest_ngram: int = Field(ge=2)
    buckets: PositiveInt


class ConfidenceParams(Checked):
    lowest: PositiveInt
    unsure_below: float = Field(gt=0, lt=1)


class GramSpectrumParams(Checked):
    shares: PositiveInt
    logs: PositiveInt


class LapEigvalsParams(Checked):
    components: PositiveInt
    c: PositiveFloat


class TreeParams(Checked):
    count: PositiveInt
    depth: PositiveInt
    learning_rate: PositiveFloat
    bins: int = Field(ge=2, le=255)


class MlpParams(Checked):
    units: PositiveInt
    dropout: float = Field(ge=0, lt=1)
    max_inputs: PositiveInt


class AdamParams(Checked):
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    batch: PositiveInt
    max_epochs: PositiveInt
    patience: PositiveInt


class FusedParams(Checked):
    inner_folds: int = Field(ge=2)
    penalty: PositiveFloat
    shrinkage: PositiveFloat
    min_gain: NonNegativeFloat


class ProbeParams(Section):
    key = "probes"

    c: Annotated[list[PositiveFloat], Field(min_length=1), AfterValidator(sorted)]
    top_k: Annotated[list[PositiveInt], Field(min_length=1), AfterValidator(sorted)]
    text_judge: TextJudgeParams
    confidence: ConfidenceParams
    gram_spectrum: GramSpectrumParams
    lapeigvals: LapEigvalsParams
    trees: TreeParams
    mlp: MlpParams
    adam: AdamParams
    fused: FusedParams
