"""Finding and parsing files, without Spark."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import write_jsonl
from deltalake import write_deltalake
from hypothesis import given
from hypothesis import strategies as st

from dedup_spark import UsageError
from dedup_spark.config import Input
from dedup_spark.io import jsonl, parquet
from dedup_spark.io.listing import list_inputs

ROW = {"text": "a row"}


def parsed(path, content, **settings):
    path.write_bytes(content)
    (rows,) = jsonl.read(path, 0, None, Input(**settings))
    return rows


@given(st.lists(st.sampled_from(["", "a", "中文\u2028", "long " * 9]), min_size=1), st.sets(st.integers(1, 200)))
def test_splits_at_any_bytes_give_each_line_once_with_its_number(tmp_path_factory, texts, cuts):
    path = tmp_path_factory.mktemp("splits") / "a.jsonl"
    path.write_text("\n".join(text and json.dumps({"text": text}, ensure_ascii=False) for text in texts))
    found, before = [], 0
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        for rows in jsonl.read(path, start, end, Input()):
            found += zip((before + line for line in rows.positions), rows.cells.values("text"), strict=True)
            before += rows.positions_read
    assert found == [(line, text) for line, text in enumerate(texts) if text]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b'{"text": "a"} {"text": "b"}', "trailing characters"),
        (b'{"text": "a"}\r{"text": "b"}', "carriage return"),
        (b'{"text": "cut off', "not one JSON object"),
        (b'["text"]', "not one JSON object"),
        ('{"text": "中文"}'.encode("gbk"), "input.encoding"),
        (b'{"text": "half a pair \\ud83d"}', "not one JSON object"),
        (b'{"text": "a", "text": "b"}', "occurs twice"),
        (b'{"text": 5}', "not a string"),
        (b'{"body": "a"}', "no 'text' field"),
    ],
)
def test_a_malformed_line_is_named_and_harms_no_other(tmp_path, line, fault):
    rows = parsed(tmp_path / "a.jsonl", b'{"text": "1"}\n' + line + b'\n{"text": "3"}')
    assert rows.cells.values("text") == ["1", None, "3"]
    assert list(rows.faults) == [1]
    assert fault in rows.faults[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("name", ["a.jsonl", "A.JSONL.GZ"])
def test_files_as_windows_and_python_save_them_read_alike(tmp_path, name, encoding):
    content = '{"text": "中文", "n": NaN}\r\n \r\n{"text": "b"}\r\n\r\n'.encode(encoding)
    content = gzip.compress(content[:10]) + gzip.compress(content[10:]) if name.endswith("GZ") else content
    rows = parsed(tmp_path / name, content, encoding=encoding.removesuffix("-sig"))
    assert (rows.cells.values("text"), list(rows.positions), rows.faults) == (["中文", "b"], [0, 2], {})


def test_a_line_too_long_to_hold_is_skipped_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 50)
    rows = parsed(tmp_path / "a.jsonl", b'{"text": "' + b"x" * 500 + b'"}\n{"text": "b"}\n')
    assert (rows.skipped, rows.cells.values("text")) == ([0], [None, "b"])


def test_batches_are_bounded_in_bytes_not_rows(tmp_path):
    books = [{"text": str(number) * 9_000_000} for number in range(9)]
    pq.write_table(pa.Table.from_pylist(books), tmp_path / "a.parquet", use_dictionary=False)
    for reader, path in ((jsonl, write_jsonl(tmp_path / "a.jsonl", books)), (parquet, tmp_path / "a.parquet")):
        assert [rows.cells.count for rows in reader.read(path, 0, None, Input())] == [4, 4, 1]


def test_parquet_splits_give_each_row_once(tmp_path):
    path, texts = tmp_path / "a.parquet", list(map(str, range(100)))
    pq.write_table(pa.table({"text": texts}), path, row_group_size=7)
    ranges = [(0, 1), (1, 2), (2, 900), (900, None)]
    batches = [rows for start, end in ranges for rows in parquet.read(path, start, end, Input())]
    assert [text for rows in batches for text in rows.cells.values("text")] == texts


def test_a_truncated_or_damaged_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"cut\.jsonl\.gz.*[Tt]runcated"):
        parsed(tmp_path / "cut.jsonl.gz", gzip.compress(b'{"text": "a"}\n' * 1000)[:-12])
    (tmp_path / "bad.parquet").write_text("no")
    with pytest.raises(UsageError, match=r"bad\.parquet"):
        list_inputs([tmp_path / "bad.parquet"], Input())


def test_folders_give_their_data_and_name_the_rest(tmp_path):
    data = ["_first.jsonl", "a[1].jsonl", "c4.json", "deep/lang=zh/b.NDJSON"]
    for name in [*data, ".ipynb_checkpoints/a.jsonl", "._a.jsonl"]:
        write_jsonl(tmp_path / name, [ROW])
    (tmp_path / "README.md").write_text("# Notes")
    (tmp_path / "dataset_info.json").write_text('{\n "description": "notes"\n}')
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    listing = list_inputs([tmp_path / "a[1].jsonl", tmp_path, f"{tmp_path}/*.jsonl"], Input())
    assert [source.path for source in listing.sources] == [tmp_path / name for name in data]
    assert listing.sources[-1].constants == {"lang": "zh"}
    assert listing.passed_over == [f"{tmp_path}/{n}" for n in (".ipynb_checkpoints/", "README.md", "dataset_info.json")]


def test_a_glob_finds_nested_files(tmp_path):
    paths = [write_jsonl(tmp_path / name, [ROW]) for name in ("a/b/x1.jsonl", "x2.jsonl", "y.jsonl")]
    assert [source.path for source in list_inputs([f"{tmp_path}/**/x*.jsonl"], Input()).sources] == paths[:2]


@pytest.mark.parametrize("pattern", ["**", "**/*.parquet"])
def test_a_glob_that_reaches_into_a_delta_table_reads_the_table(tmp_path, pattern):
    for text in ("deleted", "current"):
        write_deltalake(tmp_path / "table", pa.table({"text": [text]}), mode="overwrite")
    (source,) = list_inputs([f"{tmp_path}/{pattern}"], Input()).sources
    assert (source.path, source.format) == (tmp_path / "table", "delta")
