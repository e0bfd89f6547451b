"""Hash dedup of photographs, whole command, beside `imagehash` in a process pool.

python benchmarks/images.py FOLDER_OF_LARGE_PHOTOGRAPHS [COUNT [WIDTH]]

Each picture is a random crop of one photograph with a crop of another set into it. One in ten is instead a resized,
recompressed copy of an earlier picture. The peer only hashes: it finds no pairs, verifies none and writes nothing.
"""

import os
import random
import sys
import tempfile
import time
from collections import Counter
from functools import cache, partial
from multiprocessing import Pool
from pathlib import Path

import imagehash
import pyarrow as pa
from deltalake import DeltaTable
from measure import dedup_spark, measure
from PIL import Image, ImageStat

FILTERS = (Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR)


@cache
def photographs(folder: Path) -> list[Image.Image]:
    found = []
    for file in sorted(folder.iterdir()):
        image = Image.open(file)
        if image.format == "JPEG":  # the others are drawings
            image.draft("RGB", (1600, 1200))
            found.append(image.convert("RGB"))
    return [image for image in found if ImageStat.Stat(image.convert("L")).stddev[0] > 20]


def picture(photos: Path, width: int, seed: int) -> Image.Image:
    rng = random.Random(seed)

    def crop(width: int) -> Image.Image:
        source = rng.choice(photographs(photos))
        wide = min(source.width, source.height * 4 / 3) * rng.uniform(0.4, 0.9)
        x, y = rng.uniform(0, source.width - wide), rng.uniform(0, source.height - wide * 3 / 4)
        return source.resize((width, width * 3 // 4), Image.Resampling.BILINEAR, (x, y, x + wide, y + wide * 3 / 4))

    whole = crop(width)
    whole.paste(crop(width // 3), (rng.randrange(width * 2 // 3), rng.randrange(width // 2)))
    return whole


def write(photos: Path, folder: Path, width: int, number: int) -> None:
    rng = random.Random(f"copy {number}")
    if number % 10 < 9:
        picture(photos, width, number).save(folder / f"{number}.jpg", quality=90)
        return
    copy = picture(photos, width, original := rng.randrange(number // 10 + 1) * 10 + rng.randrange(9))
    size = [round(side * scale) for scale in [rng.uniform(0.3, 1)] for side in copy.size]
    name = f"{original}-{number}.{rng.choice(['jpg', 'jpg', 'jpg', 'webp'])}"
    copy.resize(size, rng.choice(FILTERS)).save(folder / name, quality=rng.randrange(40, 86))


def hashes(file: Path) -> tuple[str, str]:
    with Image.open(file) as image:
        return str(imagehash.phash(image)), str(imagehash.dhash(image))


def main(photos: str, count: str = "50000", width: str = "640") -> None:
    folder = Path(tempfile.gettempdir(), f"dedup-spark-photographs-{count}-{width}")
    if not folder.exists():
        (draft := folder.with_suffix(".draft")).mkdir(exist_ok=True)
        with Pool(len(os.sched_getaffinity(0))) as pool:
            pool.map(partial(write, Path(photos), draft, int(width)), range(int(count)), 100)
        draft.rename(folder)
    files = sorted(folder.iterdir())
    print(f"{len(files):,} files, {sum(len(file.read_bytes()) for file in files) / 1e9:.2f} GB")
    start = time.monotonic()
    with Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(hashes, files, 100)
    print(f"imagehash: {(theirs := time.monotonic() - start):.1f} s")
    with tempfile.TemporaryDirectory() as scratch:
        ours = measure("dedup-spark", dedup_spark(folder, "-o", f"{scratch}/out"))
        print(f"  {theirs / ours.seconds:.2f} times as fast")
        kept = pa.table(DeltaTable(f"{scratch}/out/kept").scan(columns=["id"]))["id"].to_pylist()
    left, copies = Counter(name.partition(".")[0].partition("-")[0] for name in kept), len(files) // 10
    print(f"copies removed: {1 - (len(kept) - len(left)) / copies:.4f} of {copies:,}")
    print(f"distinct pictures removed: {len(files) - copies - len(left)} of {len(files) - copies:,}")
    print(f"copies that beat their original: {sum('-' in name and left[name.partition('-')[0]] == 1 for name in kept)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
