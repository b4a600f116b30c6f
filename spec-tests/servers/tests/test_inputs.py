"""Files in a store as the input of a write or an ingest."""

import json
import time
import uuid
from random import Random

from harness import minio as server
from harness.command import Deltaic, rows


def text(first, end):
    return "".join(json.dumps(row) + "\n" for row in rows(*range(first, end)))


def test_a_glob_or_an_object_of_any_store_is_an_input(store, tmp_path):
    deltaic, source, table = Deltaic(store.options), store.new_table(), str(tmp_path / "t")
    deltaic.write(source, [{"id": id, "day": id // 2} for id in range(6)], "--partition-by=day")
    assert "is a Delta table" in deltaic.refusal("write", table, source)
    deltaic("write", table, f"{source}/data/day=1")
    deltaic("write", table, f"{source}/data/day=2/*.parquet")
    first = min(
        json.loads(line)["path"] for line in deltaic("files", source, "--json").splitlines()
    )
    deltaic("write", table, f"{source}/{first}")
    assert deltaic.read(table) == deltaic.read(source)
    assert "has no files" in deltaic.refusal("write", table, f"{source}/data/day=9")


def test_a_large_object_is_read_in_ranges(minio, tmp_path):
    key, table = f"{uuid.uuid4().hex}.csv", str(tmp_path / "t")
    lines = "".join(f"{id},{'x' * 1000}\n" for id in range(20_000))
    server.client(minio.endpoint).put_object(Bucket=server.BUCKET, Key=key, Body="id,x\n" + lines)
    Deltaic(minio.options)("write", table, f"{minio.root}/{key}")
    assert Deltaic().ids(table) == list(range(20_000))


def test_objects_in_any_order_land_once_through_a_hundred_kills(minio):
    deltaic, table, prefix = Deltaic(minio.options), minio.new_table(), uuid.uuid4().hex
    s3, random = server.client(minio.endpoint), Random(1)
    ingest = ["ingest", table, f"{minio.root}/{prefix}", "--writer-id=w"]

    def put(name, body):
        s3.put_object(Bucket=server.BUCKET, Key=f"{prefix}/{name}.json", Body=body)

    for number in range(100):
        put(random.getrandbits(32), text(number * 10, number * 10 + 10))
        put("growing", text(1000, 1001 + number))
        with deltaic.running(
            *ingest, "--follow", f"--rows-per-commit={random.randint(1, 7)}"
        ) as run:
            time.sleep(random.uniform(0.02, 0.4))
            assert run.poll() is None, run.communicate()[1]
    assert deltaic.version(table) > 20
    with deltaic.running(*ingest, "--follow", "--interval=50ms") as run:
        deltaic.wait_for_rows(table, 1100, run)
        put("0", text(1100, 1101))
        deltaic.wait_for_rows(table, 1101, run)
    put("0", text(5, 6))
    assert "was replaced" in deltaic.refusal(*ingest)
    assert deltaic.ids(table) == list(range(1101))
