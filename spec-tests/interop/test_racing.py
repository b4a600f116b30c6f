"""Appends race beside another engine's, and each lands exactly once."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deltalake
import pyarrow as pa
import pytest

import delta_log
import operations as op
from peers.readers import read_with_deltalake
from rows import assert_same_records

PROCESSES, APPENDS = 16, 25
PEER = -1
ATOMIC_COMMITS = {"spark.delta.logStore.file.impl": "HardLinkLogStore"}


def batch(writer, number):
    return pa.table({"writer": [writer], "number": [number]})


def race(deltaic, table: Path, append_as_peer):
    """Runs our writers, and the peer for as long as they last. Returns the rows to expect."""

    def append_all(writer):
        for number in range(APPENDS):
            deltaic.write(table, batch(writer, number))

    with ThreadPoolExecutor(PROCESSES) as pool:
        ours = [pool.submit(append_all, writer) for writer in range(PROCESSES)]
        peer_appends = 0
        while not all(writer.done() for writer in ours):
            append_as_peer(batch(PEER, peer_appends))
            peer_appends += 1
        for writer in ours:
            writer.result()

    counts = dict.fromkeys(range(PROCESSES), APPENDS) | {PEER: peer_appends}
    return [{"writer": w, "number": n} for w, count in counts.items() for n in range(count)]


def assert_all_landed(deltaic, table, read_with_peer, expected):
    assert delta_log.versions(table) == list(range(len(expected) + 1))
    assert_same_records(deltaic.read(table).to_pylist(), expected)
    assert_same_records(read_with_peer(table).to_pylist(), expected)
    deltaic.verify(table)


@pytest.fixture
def empty_table(deltaic, table):
    deltaic.apply(table, op.create("writer BIGINT, number BIGINT"))
    return table


def test_appends_race_beside_deltalake(deltaic, empty_table):
    patient = deltalake.CommitProperties(max_commit_retries=10_000)

    def append(rows):
        deltalake.write_deltalake(empty_table, rows, mode="append", commit_properties=patient)

    expected = race(deltaic, empty_table, append)
    assert_all_landed(deltaic, empty_table, read_with_deltalake, expected)


def test_appends_race_beside_spark(deltaic, spark, empty_table):
    with spark.configured(ATOMIC_COMMITS):
        expected = race(
            deltaic, empty_table, lambda rows: spark.apply(empty_table, op.append(rows))
        )
    assert_all_landed(deltaic, empty_table, spark.read, expected)


def test_each_engine_skips_an_epoch_that_the_other_committed(deltaic, spark, empty_table):
    def write_with_spark(epoch):
        writer = spark.frame(batch(PEER, epoch)).write.format("delta").mode("append")
        writer.options(txnAppId="job", txnVersion=epoch).save(str(empty_table))

    def write_with_deltaic(epoch):
        deltaic.write(empty_table, batch(0, epoch), "--writer-id", "job", "--epoch", epoch)

    write_with_deltaic(1)
    deltaic.checkpoint(empty_table)
    write_with_spark(1)
    write_with_spark(2)
    spark.checkpoint(empty_table)
    write_with_deltaic(2)
    expected = [{"writer": 0, "number": 1}, {"writer": PEER, "number": 2}]
    assert_same_records(deltaic.read(empty_table).to_pylist(), expected)
