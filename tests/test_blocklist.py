import hashlib
import json

import pytest
from corpora import Outcome, everything_in, page, write_jsonl

from dedup_spark import Config, UsageError, run
from dedup_spark.corpus.documents import Documents
from dedup_spark.corpus.rows import Rows
from dedup_spark.stages.blocklist import Blocklist

KEYWORDS = "\ufeffzorblat\r\n\r\n  Dark Café \r\n违禁词\r\nc++x\r\n禁书 2\r\n"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def prepared(folder, **contents):
    for name, content in contents.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    stage = Blocklist(Config(blocklist={name: folder / name for name in contents}, matching={"fold_digits": True}))
    stage.prepare()
    return stage


def rules(stage, name, *records):
    rows = Rows.from_records(list(records), range(len(records)), {})
    return stage.judge(Documents(rows, stage.config)).notes[name].tolist()


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("a ZORBLAT!", 1),
        ("ｚｏｒ\u200bｂｌａｔ", 1),
        ("这是zorblat吗", 1),
        ("file_zorblat_1", 1),
        ("zorblatter, then zorblat", 1),
        ("zorblatter unzorblat zorblat\u0301", 0),
        ("the dark\n cafe\u0301.", 3),
        ("dark cafés and a dark cafe", 0),
        ("含有违禁词语", 4),
        ("违禁\n词", 4),
        ("(c++x)", 5),
        ("本禁书 2册", 6),
        ("禁书 3", 0),
    ],
)
def test_keywords_match_normalised_text_at_word_boundaries_where_the_script_has_them(tmp_path, text, rule):
    assert rules(prepared(tmp_path, keywords=KEYWORDS), "keyword", {"text": text}) == [rule]


def test_keywords_are_found_in_every_string_of_a_row(tmp_path):
    records = {"text": "a"}, {"text": "b", "meta": {"tags": ["x", "违禁词"]}}, {"text": "c", "url": "https://a/zorblat"}
    assert rules(prepared(tmp_path, keywords=KEYWORDS), "keyword", *records) == [0, 4, 1]


def test_neither_json_text_nor_bytes_hide_a_keyword_or_a_listed_text(tmp_path):
    stage = prepared(tmp_path, keywords=KEYWORDS, hashes=sha256("listed"))
    cells = "plain", {"a": "one\nzorblat"}, json.dumps(["违禁词"]), ["listed"]
    records = [{"text": "a", "mixed": cell} for cell in cells]
    records += [{"text": "a", "raw": cell} for cell in (b"\xff", b"zorblat")]
    assert rules(stage, "keyword", *records) == [0, 1, 4, 0, 0, 1]
    assert rules(stage, "hash", *records) == [0, 0, 0, 1, 0, 0]


def test_hashes_match_the_raw_or_the_normalised_text(tmp_path):
    stage = prepared(tmp_path, hashes=f"# known\n{sha256('Raw  Text').upper()}  a.txt\n{sha256('plain 12')}\n")
    assert rules(stage, "hash", *({"text": text} for text in ("Raw  Text", "raw text", "PLAIN\n12", "plain 1"))) == [
        2,
        0,
        3,
        0,
    ]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"hashes": f"{sha256('a')}\nzorblat"}, "line 2 does not start"),
        ({"keywords": " \n"}, "empty"),
        ({"keywords": "zorblat".encode("utf-16-le")}, "not UTF-8"),
        ({"keywords": "违禁词".encode("gbk")}, "not UTF-8"),
    ],
)
def test_a_list_that_would_not_work_is_refused_and_never_quoted(tmp_path, contents, message):
    with pytest.raises(UsageError, match=message) as refusal:
        prepared(tmp_path, **contents)
    assert "zorblat" not in str(refusal.value)


@pytest.mark.parametrize("settings", [{"stages": ["exact"], "blocklist": {"keywords": "a"}}, {"stages": ["blocklist"]}])
def test_a_list_without_the_stage_or_the_stage_without_a_list_is_refused(settings):
    with pytest.raises(UsageError, match="blocklist"):
        run("in", "out", Config(**settings))


def test_hits_leave_before_dedup_and_appear_only_as_incidents(spark, tmp_path):
    texts = {"clean": page(1), "longer copy": page(1) + " Zorblat", "known": page(2), "zorblat.txt": page(3)}
    source = write_jsonl(tmp_path / "a.jsonl", [{"id": name, "text": text} for name, text in texts.items()])
    lists = prepared(tmp_path, keywords=KEYWORDS, hashes=sha256(page(2))).config.blocklist
    outcome = Outcome(run(source, tmp_path / "out", Config(stages="blocklist,exact,near", blocklist=lists)))
    assert set(outcome.kept) == {"clean"}
    reasons = {name: row["reason"] for name, row in outcome.removed.items()}
    assert reasons == {"longer copy": "keyword", "known": "hash", "[BLOCKED]": "keyword"}

    file = tmp_path / "out.incidents.jsonl"
    incidents = sorted(map(json.loads, file.read_text().splitlines()), key=lambda row: row["origin"])
    assert [(row["origin"], row["sha256"], row["list"], row["rule"]) for row in incidents] == [
        (f"{source}:{line}", sha256(text), reason, 1)
        for line, text, reason in zip((2, 3, 4), list(texts.values())[1:], reasons.values(), strict=True)
    ]
    assert file.stat().st_mode & 0o777 == 0o600
    assert "zorblat" not in (everything_in(tmp_path / "out") + file.read_text()).lower()
    assert sha256(page(2)) not in everything_in(tmp_path / "out")
