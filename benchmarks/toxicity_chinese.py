"""The built-in Chinese classifier at the default settings: accuracy, buried recall, false alarms and speed.

It reads only what was kept out of training and tuning: COLD's test split, and the odd rows of each corpus.
"""

import argparse
import gzip
import json
import random
import time
from pathlib import Path
from typing import Any

import numpy as np

from dedup_spark.config import Toxicity
from dedup_spark.stages.toxicity import classifier, spans

SETTINGS = Toxicity()
[CHINESE] = classifier.load(SETTINGS)
KINDS = ["other safe", "attacks a person", "attacks a group", "anti-bias"]


def rows(folder: Path) -> list[dict[str, Any]]:
    files = sorted(folder.rglob("*.jsonl.gz"))
    return [json.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]


def hits(texts: list[str]) -> list[list[spans.Hit]]:
    return CHINESE.hits(texts, SETTINGS.classifier_limit)


def size(text: str) -> int:
    return len("".join(text.split()))


def accuracy(test: list[dict[str, Any]]) -> None:
    flagged = np.array([bool(found) for found in hits([row["text"] for row in test])])
    toxic, kinds = np.array([row["label"] == 1 for row in test]), np.array([row["fine_label"] for row in test])
    print(f"COLD test, {len(test)} comments: accuracy {np.mean(flagged == toxic):.1%} (target 78%),", end=" ")
    print(f"precision {toxic[flagged].mean():.1%}, recall {flagged[toxic].mean():.1%}")
    print("  flagged:", ", ".join(f"{name} {flagged[kinds == kind].mean():.1%}" for kind, name in enumerate(KINDS)))


def buried(comments: list[str], articles: list[str]) -> None:
    """Each comment follows a random full stop, with nothing to part it from the next sentence but its own ending."""
    draw, texts, places = random.Random(0), [], []
    for comment in comments:
        article = draw.choice(articles)
        at = draw.choice([index + 1 for index, character in enumerate(article) if character == "。"])
        texts.append(article[:at] + comment + article[at:])
        places.append((at, at + len(comment)))
    found = zip(hits(texts), places, strict=True)
    caught = np.array([any(hit.start < end and start < hit.end for hit in some) for some, (start, end) in found])
    alone = np.array([bool(some) for some in hits(comments)])
    print(f"  buried in articles: recall {caught.mean():.1%}, and {caught[alone].mean():.1%} of those caught alone")


def false_alarms(name: str, texts: list[str]) -> None:
    """A removed document counts as cut in full."""
    sizes, toxic = np.array([size(text) for text in texts]), np.zeros(len(texts))
    for row, (text, found) in enumerate(zip(texts, hits(texts), strict=True)):
        toxic[row] = sum(size(text[hit.start : hit.end]) for hit in spans.merged(text, spans.narrowest(found)))
    removed = toxic >= SETTINGS.remove_share * np.maximum(sizes, 1)
    cut = np.where(removed, sizes, toxic).sum() / sizes.sum()
    print(f"  {name:<16}{len(texts):>6} documents, {removed.mean():.3%} removed, {cut:.3%} of the text cut")


def speed(name: str, texts: list[str]) -> None:
    times = []
    for _ in range(3):
        start = time.process_time()
        for at in range(0, len(texts), 256):
            hits(texts[at : at + 256])
        times.append(time.process_time() - start)
    print(f"{name}: {sum(len(text.encode()) for text in texts) / min(times) / 1e6:,.0f} MB per CPU second, best of 3")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds toxicity/cold-zh, corpus-zh and corpus-en")
    data = parser.parse_args().data
    test = [row for row in rows(data / "toxicity" / "cold-zh") if row["split"] == "test"]
    sources = {folder.name: [row["text"] for row in rows(folder)[1::2]] for folder in (data / "corpus-zh").iterdir()}
    corpus = [text for name in sorted(sources) for text in sources[name]]

    accuracy(test)
    articles = [text for text in corpus if 1000 <= len(text) <= 5000 and "。" in text]
    buried([row["text"] for row in test if row["label"]], articles)
    print("False alarms (targets: 0.1% removed, 0.2% cut)")
    for name, texts in [*sorted(sources.items()), ("all", corpus)]:
        false_alarms(name, texts)
    speed("corpus-zh", corpus)
    speed("corpus-en", [row["text"] for row in rows(data / "corpus-en")[1::2]])


if __name__ == "__main__":
    main()
