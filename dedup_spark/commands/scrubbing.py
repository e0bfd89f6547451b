"""Takes newly blocked words out of the ids, file names and sources that earlier runs recorded."""

import json
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from dedup_spark.io.commit import Writer
from dedup_spark.io.history import History
from dedup_spark.io.store import Store
from dedup_spark.io.tables import INDEX, REMOVED, RUNS

Scrub = Callable[[str], str]
_BY_NAME = ("sources", "source_weights", "source_licenses", "counts")
"""The objects of a report whose keys come from the data."""
_OURS = ("run_id", "started", "verdict", "fingerprint")


def scrub_records(store: Store, scrub: Scrub) -> None:
    """Each table changes in one commit of its own, so after a kill the same command does the rest."""
    writer, last = Writer(store.tables, store.still_locked), store.history.runs[-1]
    reports = dict.fromkeys(("settings", "inputs", "report"), partial(_in_json, _in_report, scrub))
    writer.rewrite(
        REMOVED, last, {"id": scrub, "origin": partial(_in_origin, scrub), "reason": partial(_in_reason, scrub)}
    )
    writer.rewrite(INDEX, last, {"sources": partial(_in_report, scrub)})
    writer.rewrite(RUNS, last, reports | {"state": partial(_in_json, _in_state, scrub)})
    store.history = History.read(store.tables)


def _in_origin(scrub: Scrub, origin: str) -> str:
    file = re.sub(r"[:#]\d+$", "", origin)
    return _once(scrub, file) + origin[len(file) :]


@lru_cache(1024)
def _once(scrub: Scrub, label: str) -> str:
    return scrub(label)


def _in_reason(scrub: Scrub, reason: str) -> str:
    rule, colon, detail = reason.partition(": ")
    return rule + colon + (detail and _once(scrub, detail))


def _in_json(change: Callable[[Scrub, Any], Any], scrub: Scrub, text: str) -> str:
    changed = change(scrub, value := json.loads(text))
    return text if changed == value else json.dumps(changed, ensure_ascii=False)


def _in_report(scrub: Scrub, value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {scrub(name) if key in _BY_NAME else name: _in_report(scrub, item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_in_report(scrub, item) for item in value]
    return scrub(value) if isinstance(value, str) and key not in _OURS else value


def _in_state(scrub: Scrub, state: dict[str, Any]) -> dict[str, Any]:
    origins = state.get("origins")
    return state | {"origins": origins and [each | {"source": _in_report(scrub, each["source"])} for each in origins]}
