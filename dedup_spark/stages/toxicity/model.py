"""The one scoring path: a transformers classifier, however it was loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dedup_spark.errors import DedupSparkError, UsageError
from dedup_spark.stages.toxicity import source

BATCH_TOKENS = 2048
MAX_TOKENS = 512
KNOWN_TOXIC, KNOWN_HARMLESS = "Shut up, you stupid idiot.", "Thank you for your help with the report."

# The labels that may answer for each limit, best first. A verdict is named after the first limit that it reaches.
_LABELS = {
    "threat": ("threat",),
    "identity_attack": ("identity_attack", "identity_hate"),
    "severe_toxicity": ("severe_toxicity", "severe_toxic"),
    "toxicity": ("toxicity", "toxic"),
    "sexual_explicit": ("sexual_explicit", "obscene"),
}


def match_limits(model: str, labels: Sequence[str]) -> dict[str, str | None]:
    """The label that each limit falls to, or None where the model has nothing near it."""
    matched = {limit: next((name for name in names if name in labels), None) for limit, names in _LABELS.items()}
    if matched["toxicity"] is None:
        raise UsageError(f"toxicity.model: '{model}' has no 'toxicity' or 'toxic' label; use a Detoxify model")
    return matched


@dataclass(frozen=True)
class Model:
    network: Any
    tokenizer: Any
    labels: list[str]

    @property
    def languages(self) -> frozenset[str]:
        """What it was trained on. Detoxify's only XLM-R model is the multilingual one."""
        multilingual = self.network.config.model_type == "xlm-roberta"
        return frozenset(("en", "es", "fr", "it", "pt", "ru", "tr") if multilingual else ("en",))

    def score(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row per text and a column per label. A text that overflows the model gets the highest of its pieces."""
        import torch

        scores = np.zeros((len(texts), len(self.labels)), np.float32)
        if not texts:
            return scores
        encoded = self.tokenizer(
            list(texts), truncation=True, max_length=MAX_TOKENS, stride=32, return_overflowing_tokens=True
        )
        pieces = zip(encoded["input_ids"], encoded["overflow_to_sample_mapping"], strict=True)
        # Pieces of one length need no padding.
        for length, group in groupby(sorted(pieces, key=lambda piece: len(piece[0])), lambda piece: len(piece[0])):
            ids, rows = zip(*group, strict=True)
            size = BATCH_TOKENS // length
            for at in range(0, len(ids), size):
                batch = torch.tensor(ids[at : at + size], device=self.network.device)
                with torch.inference_mode():
                    logits = self.network(input_ids=batch, attention_mask=torch.ones_like(batch)).logits
                np.maximum.at(scores, list(rows[at : at + size]), logits.sigmoid().cpu().numpy())
        if np.isnan(scores).any():
            raise DedupSparkError("the toxicity model gave a score that is not a number; check toxicity.model")
        return scores


def load(name: str, revision: str | None = None) -> Model:
    """The model, on a GPU where there is one. Weights under wrong keys load as noise, so it must prove itself."""
    import torch

    try:
        model = _from_checkpoint(name) if source.is_checkpoint(name) else _from_folder(name, revision)
    except DedupSparkError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise DedupSparkError(f"toxicity.model: cannot load '{name}': {type(error).__name__}: {cause}") from error
    model.network.to("cuda" if torch.cuda.is_available() else "cpu", torch.float32).eval()
    column = model.labels.index(str(match_limits(name, model.labels)["toxicity"]))
    toxic, harmless = model.score([KNOWN_TOXIC, KNOWN_HARMLESS])[:, column]
    if not (toxic > 0.8 and harmless < 0.2):
        raise DedupSparkError(
            f"toxicity.model: '{name}' scores a known insult {toxic:.2f} and a harmless sentence {harmless:.2f}; "
            "its weights are damaged or are not a toxicity model's"
        )
    return model


shared = cache(load)
"""`load`, once per process."""


def _from_folder(name: str, revision: str | None) -> Model:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    folder, _ = source.locate(name, revision)
    network = AutoModelForSequenceClassification.from_pretrained(folder)
    return Model(network, AutoTokenizer.from_pretrained(folder), source.labels(folder))


def _from_checkpoint(name: str) -> Model:
    from detoxify import Detoxify

    loaded = Detoxify(name) if name in source.CHECKPOINT_NAMES else Detoxify(checkpoint=name)
    return Model(loaded.model, loaded.tokenizer, loaded.class_names)
