"""One suite for all stores: the library's own, and a table's life through the command."""

import os
import re
import subprocess

from harness.command import Deltaic, rows
from harness.minio import BUCKET, client


def test_the_store_suite(store):
    command = [os.environ["DELTAIC_STORE_SUITE"], "--ignored", "suite::server"]
    done = subprocess.run(
        command, env=os.environ | store.variables(), capture_output=True, text=True, timeout=200
    )
    assert re.search(r"result: ok\. [1-9]\d* passed", done.stdout), done.stdout + done.stderr


def test_the_life_of_a_table(store):
    deltaic, table = Deltaic(store.options), store.new_table() + "/my t~1"
    values = ["a:b c", "100%", "é+&=", None]
    data = [{"id": id, "p": values[id % 4]} for id in range(12)]
    assert "my" in deltaic.refusal("read", table)
    deltaic.write(table, data[:8], "--partition-by=p")
    for _ in range(2):
        deltaic.write(table + "/", data[8:], "--writer-id=job", "--epoch=1")
    deltaic("checkpoint", table)
    deltaic("delete", table, "--where=id = 0")
    deltaic("optimize", table)
    assert deltaic.read(table, "--version=1") == data
    deltaic("vacuum", table, "--retain=0s", "--force")
    deltaic("verify", table, "--data")
    assert deltaic.read(table) == data[1:]
    assert len(deltaic("files", table).splitlines()) == 4

    neighbour = table + "2"
    deltaic.write(neighbour, rows(7))
    assert deltaic.write(table, rows(1), "--mode=reset")["version"] == 0
    assert (deltaic.read(table), deltaic.read(neighbour)) == (rows(1), rows(7))


def test_a_log_longer_than_one_page_of_a_listing(minio):
    deltaic, table, s3 = Deltaic(minio.options), minio.new_table(), client(minio.endpoint)
    deltaic.write(table, rows(1))
    log = table.removeprefix(f"{minio.root}/") + "/_delta_log"
    for version in range(1, 1051):
        s3.put_object(Bucket=BUCKET, Key=f"{log}/{version:020}.json", Body=b'{"commitInfo":{}}')
    assert deltaic.write(table, rows(2))["version"] == 1051
    assert deltaic.read(table) == rows(1, 2)


def test_a_shallow_clone_reads_files_in_another_bucket(minio):
    deltaic, s3 = Deltaic(minio.options), client(minio.endpoint)
    s3.create_bucket(Bucket="source")
    deltaic.write("s3://source/t", rows(1, 2))
    first = f"_delta_log/{0:020}.json"
    commit = s3.get_object(Bucket="source", Key=f"t/{first}")["Body"].read()
    commit = commit.replace(b'"path":"', b'"path":"s3a://source/t/')
    s3.put_object(Bucket=BUCKET, Key=f"clone/{first}", Body=commit)
    clone = f"{minio.root}/clone"
    assert deltaic.read(clone) == rows(1, 2)
    deltaic.write(clone, rows(3), "--mode=overwrite")
    deltaic("vacuum", clone, "--retain=0s", "--force")
    assert deltaic.read("s3://source/t") == rows(1, 2)


def test_a_missing_bucket_is_named(minio, azurite):
    for store, table in [(minio, "s3://absent/t"), (azurite, "az://absent/t")]:
        assert "absent does not exist" in Deltaic(store.options).refused_write(table)


def test_an_endpoint_may_end_in_a_slash(minio, azurite, gcs):
    for store in (minio, azurite, gcs):
        options = {k: v + "/" if v.startswith("http") else v for k, v in store.options.items()}
        table = store.new_table()
        Deltaic(options).write(table, rows(1))
        assert Deltaic(store.options).read(table) == rows(1)
