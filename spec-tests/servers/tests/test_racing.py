"""Processes that append at once all succeed, in contiguous versions."""

from concurrent.futures import ThreadPoolExecutor

import deltalake
import pyarrow
import pytest
from harness.command import Deltaic, rows


@pytest.mark.parametrize(
    ("server", "writers", "appends"),
    [("minio", 16, 25), ("azurite", 4, 5), ("gcs", 4, 5), ("hdfs", 5, 4)],
)
def test_racing_writers_lose_nothing(request, server, writers, appends):
    store = request.getfixturevalue(server)
    deltaic, table, total = Deltaic(store.options), store.new_table(), writers * appends
    assert deltaic.race(table, writers, appends) == list(range(total))
    assert deltaic.read(table) == rows(*range(total))


def test_racing_beside_a_deltalake_writer(minio):
    deltaic, table = Deltaic(minio.options), minio.new_table()
    deltaic.write(table, rows(-26))

    def peer(ids):
        patient = deltalake.CommitProperties(max_commit_retries=1000)
        for id in ids:
            deltalake.write_deltalake(
                table,
                pyarrow.table({"id": [id]}),
                mode="append",
                storage_options=minio.options,
                commit_properties=patient,
            )

    # In rounds, or the peer may lose every race until we are done.
    ours = []
    with ThreadPoolExecutor() as pool:
        for round in range(5):
            theirs = pool.submit(peer, range(-25 + 5 * round, -20 + 5 * round))
            ours += deltaic.race(table, 16, 5, first_id=80 * round)
            theirs.result()
    assert len(set(ours)) == 400
    assert deltaic.version(table) == 425
    assert deltaic.read(table) == rows(*range(-26, 400))
    seen = deltalake.DeltaTable(table, storage_options=minio.options).to_pyarrow_table()
    assert sorted(seen["id"].to_pylist()) == list(range(-26, 400))
