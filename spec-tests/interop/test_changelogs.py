"""After Debezium's messages in any order, other engines see PostgreSQL's rows and no others."""

import gzip
from pathlib import Path
from random import Random

import pyarrow.csv

from rows import assert_same_records

CAPTURE = Path(__file__).parents[2] / "crates/deltaic/tests/debezium"
BATCH = 150


def test_only_live_rows_are_seen(deltaic, table, tmp_path, read_with_peer):
    messages = gzip.decompress((CAPTURE / "churn.plain.ndjson.gz").read_bytes()).splitlines(True)
    batches = [messages[start : start + BATCH] for start in range(0, len(messages), BATCH)]
    deliveries = batches + batches[::3]
    Random(1).shuffle(deliveries)
    source = tmp_path / "batch.ndjson"
    for batch in deliveries:
        source.write_bytes(b"".join(batch))
        vectors = "--property=delta.enableDeletionVectors=true"
        deltaic.run("apply", table, source, "--key=id", "--order-by=source.lsn", vectors)

    assert any((table / "_deltaic").rglob("*.parquet"))
    expected = pyarrow.csv.read_csv(CAPTURE / "churn.csv")
    assert_same_records(read_with_peer(table).to_pylist(), expected.to_pylist())
