"""Clears passages that the model flags only for naming a group, or for killing a process.

The loaded words are swapped for plain ones and the model is asked again. Hatred of a group often scores low once the
group is gone, so such a passage must also sound friendly to a sentiment model.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

from dedup_spark import hub
from dedup_spark.errors import DedupSparkError
from dedup_spark.stages.toxicity import groups
from dedup_spark.stages.toxicity.judge import Judge

SETTING = "toxicity.sentiment_model"
FRIENDLY = 0.8
CALM, BLANK = -4.0, -6.0
"""Without its group, the margins under which a friendly passage is harmless, and under which any passage is."""

_GROUP_WORDS = (
    dict.fromkeys(groups.ADJECTIVES, "Canadian")
    | dict.fromkeys(groups.PLURALS, "Canadians")
    | dict.fromkeys(groups.SINGULARS, "Canadian")
)
_GROUP = regex.compile(r"\b\L<words>\b", regex.IGNORECASE, words=list(_GROUP_WORDS))
# Neither model can be trusted on a word that is s p e l t out or d1sguised.
_DISGUISED = regex.compile(r"\b(?:\p{L} ){3}\p{L}\b|\p{L}[\d*]\p{L}")

_STOPPING = {
    **dict.fromkeys(("kill", "die", "hang", "abort", "destroy", "terminate", "nuke", "reap"), "stop"),
    **dict.fromkeys(("kills", "dies", "hangs", "aborts", "destroys", "killer"), "stops"),
    **dict.fromkeys(("killed", "died", "dead", "hung", "aborted", "destroyed"), "stopped"),
    **dict.fromkeys(("killing", "dying", "hanging", "aborting"), "stopping"),
}
_PERSON = (
    r"(?:you|u|yourself|yourselves|he|she|him|her|his|me|us|people|everyone"
    r"|(?:your|their|my) (?:family|kids?|children|wife|husband|mother|mom|father|dad|ass))"
)
# The verb stays where a person is its object, or is the one who dies.
_STOP = regex.compile(
    rf"(?<!\b(?:{_PERSON}|go) (?:\w+ )?(?=die|dead|hang))\b\L<words>\b(?! (?:\w+ ){{0,2}}{_PERSON}\b)",
    regex.IGNORECASE,
    words=list(_STOPPING),
)
_COMPUTING = regex.compile(
    r"\b(?:(?:sub)?process(?:es)?|k?threads?|tasks?|daemons?|pids?|kernel|oom|sig(?:kill|term|int|hup)|containers?|cpus?"
    r"|servers?|sessions?|shell|pods?|sockets?|quer(?:y|ies)|scripts?|programs?|cgroups?|(?:background|cron) jobs?)\b"
    r"|\b(?:pkill|killall)\b|\bkill\s?(?:-\w|\(|%\d|\$)",
    regex.IGNORECASE,
)


def cleared(judge: Judge, texts: Sequence[str], sentiment: tuple[str, str | None]) -> set[str]:
    """Those of the toxic texts that are false alarms. `sentiment` is the sentiment model's name and revision."""

    def is_cleared(text: str) -> bool:
        if _GROUP.search(text):
            if _DISGUISED.search(text):
                return False
            plain = _swap(_GROUP, _GROUP_WORDS, text)
            margin = judge.margin(plain)
            return margin < BLANK or (margin < CALM and _positive(*_sentiment(*sentiment), plain) >= FRIENDLY)
        plain = _swap(_STOP, _STOPPING, text) if _COMPUTING.search(text) else text
        return plain != text and judge.margin(plain) < 0

    return set(filter(is_cleared, texts))


def _swap(pattern: regex.Pattern[str], plain: dict[str, str], text: str) -> str:
    return pattern.sub(lambda word: plain.get(word[0].casefold(), word[0]), text)


@cache
def _sentiment(name: str, revision: str | None) -> tuple[Any, Any]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder, _ = hub.locate(SETTING, name, revision)
    loaded = AutoTokenizer.from_pretrained(folder), AutoModelForSequenceClassification.from_pretrained(folder).eval()
    if not _positive(*loaded, "They are wonderful.") > FRIENDLY > _positive(*loaded, "They are worthless."):
        raise DedupSparkError(f"the sentiment model {name} cannot tell praise from contempt")
    return loaded


def _positive(tokenizer: Any, network: Any, text: str) -> float:
    """One text at a time, so that no batch moves it."""
    import torch

    with torch.inference_mode():
        logits = network(input_ids=tokenizer(text, truncation=True, return_tensors="pt")["input_ids"]).logits
    return float(logits[0].softmax(0)[1])
