"""Holds the model's scores against the limits."""

from collections.abc import Collection
from typing import NamedTuple

from dedup_spark.config import Limits
from dedup_spark.stages.toxicity.model import Model

MARGIN = 0.01
"""Far more than batching moves a score."""


class Verdict(NamedTuple):
    label: str
    score: float


def judge(model: Model, labels: dict[str, str | None], limits: Limits, texts: Collection[str]) -> dict[str, Verdict]:
    """The toxic ones among the texts. `labels` gives the model's label for each limit."""
    rules = [(name, model.labels.index(label), getattr(limits, name)) for name, label in labels.items() if label]
    verdicts = {}
    for text, scores in zip(texts, model.score(list(texts)), strict=True):
        if any(scores[column] >= limit - MARGIN for _, column, limit in rules):
            # A batch changes the last digits, so whatever may count is scored again alone.
            alone = model.score([text])[0].tolist()
            reached = [Verdict(name, alone[column]) for name, column, limit in rules if alone[column] >= limit]
            if reached:
                verdicts[text] = reached[0]
    return verdicts
