"""What the files of a folder are: records, documents, or neither."""

import json
import mimetypes
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from dedup_spark import storage
from dedup_spark.corpus import layout
from dedup_spark.corpus.images import is_image_name
from dedup_spark.errors import UsageError
from dedup_spark.io import formats
from dedup_spark.io.source import UNDECODABLE, Source, blamed, opened, suffix
from dedup_spark.io.tables import KEPT, REPORT

IMAGES_PER_DOCUMENT = 4
"""With fewer, they are taken for illustrations."""
_NOT_DATA = ("_temporary", "__MACOSX", "__pycache__", "node_modules", "bower_components", "site-packages")
_VENDORED = frozenset(("vendor", "vendors", "vendored", "_vendor", "third_party", "third-party", "thirdparty", "Pods"))
_DOUBTFUL = (".json", ".csv", ".tsv")
"""Beside other files, these are often a description of the data, or a program's settings."""
_ABOUT = re.compile(r"(?i)(?:.*/)?(?:readme|licen[cs]e|notice|source|changelog|citation)(?:\.(?:md|txt|rst|cff))?")


def is_table(path: Path) -> bool:
    return (path / "_delta_log").is_dir()


class Found(NamedTuple):
    path: Path
    real: Path
    folder: Path
    is_table: bool = False


def walk(path: Path, seen: set[Path], passed_over: list[str], top: bool = True) -> Iterator[Found]:
    """Files and Delta tables, each once. Of a run's output only `kept` counts, and of a saved data set its shards."""
    if (real := path.resolve()) in seen:
        return
    seen.add(real)
    if (is_file := path.is_file()) or is_table(path):
        yield Found(path, real, path.parent, not is_file)
    elif not path.is_dir():  # a pipe, or a link that leads nowhere
        passed_over.append(str(path))
    elif not top and (path.name.startswith(".") or path.name in _NOT_DATA):
        passed_over.append(f"{path}/")
    elif children := [path / KEPT] if (path / REPORT).is_file() and is_table(path / KEPT) else _shards(path):
        for child in children:
            yield from walk(child, seen, passed_over, top=False)
    else:
        direct = path == real
        for name, is_plain in _entries(path):
            child = path / name
            if name.startswith((".", "_SUCCESS")) and not child.is_dir():
                continue
            if not is_plain:
                yield from walk(child, seen, passed_over, top=False)
            elif (target := child if direct else real / name) not in seen:
                seen.add(target)
                yield Found(child, target, path)


def _entries(folder: Path) -> list[tuple[str, bool]]:
    """Names, and whether each is known to be a file and no link. That spares resolving its path."""
    if not storage.is_local(folder):
        return sorted((child.name, False) for child in folder.iterdir())
    with os.scandir(folder) as entries:
        return sorted((entry.name, entry.is_file(follow_symlinks=False)) for entry in entries)


def _shards(folder: Path) -> list[Path]:
    """`datasets` leaves the results of `map` beside the shards, as further Arrow files."""
    try:
        return [folder / file["filename"] for file in json.loads((folder / "state.json").read_bytes())["_data_files"]]
    except (OSError, ValueError, LookupError, TypeError):
        return []


def sort_out(files: Sequence[Source], passed_over: list[str], images: int | None = None) -> list[Source]:
    """The record files of one input, or if it has none, its documents. `images` lay beside them, if that is given."""
    doubtful = [file for file in files if file.format != "files" and is_doubtful(file)]
    # Among documents, a file with an `image` field is a site's or a container's settings.
    pictures = [is_image_name(file.name) for file in files if file.format == "files" and not is_note(file)]
    of_images = sum(pictures) + (images or 0) >= IMAGES_PER_DOCUMENT * pictures.count(False)
    unread = {file.path for file in doubtful} - {file.path for file in _those(partial(_has_text, of_images), doubtful)}
    chosen = [file for file in files if file.format != "files" and file.path not in unread]
    if not chosen:
        chosen = [file._replace(format="files") for file in _those(_is_document, files)]
        if (
            images is None
            and unread
            and len(unread) >= sum(file.path not in unread and not is_note(file) for file in chosen)
        ):
            chosen = doubtful  # to be refused, with their columns
    taken = {file.path for file in chosen}
    passed_over += [file.origin.label for file in files if file.path not in taken]
    return chosen


def without_notes(files: Sequence[Source], passed_over: list[str]) -> list[Source]:
    """Where the user names the format, every file has it but a README and the like."""
    passed_over += [file.origin.label for file in files if is_note(file)]
    return [file for file in files if not is_note(file)]


def _those(test: Callable[[Source], bool], files: Sequence[Source]) -> list[Source]:
    """The files that pass a look at their first bytes. In object storage, that is mostly waiting."""
    if not files or storage.is_local(files[0].path):
        return list(filter(test, files))
    with ThreadPoolExecutor(32) as threads:
        return list(compress(files, threads.map(test, files)))


def is_doubtful(file: Source) -> bool:
    return suffix(file.name) in _DOUBTFUL


def is_note(file: Source) -> bool:
    return bool(_ABOUT.fullmatch(file.name))


def _has_text(or_images: bool, file: Source) -> bool:
    if not (or_images or file.settings.image_column):
        settings = file.settings.model_copy(update={"image_column": False})
        file = file._replace(origin=file.origin._replace(settings=settings))
    try:
        columns, fault = formats.sample(file)
    except UsageError:
        return True  # a damaged file is named when it is read, and not passed over
    try:
        return bool(columns and formats.layout_of(file, columns)) or (fault or "").endswith(UNDECODABLE)
    except UsageError:
        return bool(layout.readings(columns))


def _is_document(file: Source) -> bool:
    kind = mimetypes.types_map.get(suffix(file.name), "")
    if not _VENDORED.isdisjoint(file.name.split("/")[:-1]) or kind.startswith("image/") or kind == "application/pdf":
        return False
    if file.settings.encoding.startswith(("utf-16", "utf-32")):
        return True
    with blamed(file), opened(file) as stream:
        head = stream.read(8000)
    return b"\0" not in head or head.startswith((b"\xff\xfe", b"\xfe\xff"))
