"""Near copies of one page beside as many different pages, which shows whether large buckets stay linear."""

import argparse
import json
import random
import string
import tempfile
from pathlib import Path

from measure import dedup_spark, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=200_000)
    parser.add_argument("--words", type=int, default=500)
    parser.add_argument("--changed", type=int, default=3, help="words that differ in each copy")
    arguments = parser.parse_args()
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) for _ in range(50_000)]
    original = rng.choices(vocabulary, k=arguments.words)

    def near_copy() -> list[str]:
        words = original.copy()
        for place in rng.sample(range(len(words)), arguments.changed):
            words[place] = rng.choice(vocabulary)
        return words

    seconds = []
    for name, page in (
        ("different pages", lambda: rng.choices(vocabulary, k=len(original))),
        ("near copies", near_copy),
    ):
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "pages.jsonl").open("w") as file:
                file.writelines(json.dumps({"id": n, "text": " ".join(page())}) + "\n" for n in range(arguments.pages))
            seconds.append(measure(f"{arguments.pages:,} {name}", dedup_spark(Path(folder))).seconds)
    print(f"The copies take {seconds[1] / seconds[0]:.2f} times as long")


if __name__ == "__main__":
    main()
