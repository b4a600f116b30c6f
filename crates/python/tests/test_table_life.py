"""Adopting, copying, erasing and mending a table."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import deltaic


def ids(table):
    return sorted(row["id"] for row in table.scan().to_pylist())


def test_a_folder_of_parquet_becomes_a_table(tmp_path):
    pq.write_to_dataset(pa.table({"id": [1, 2], "year": [2024, 2025]}), tmp_path, ["year"])
    table = deltaic.Table(tmp_path, must_exist=False)
    assert table.convert(partition_schema="year INT")["rows_added"] == 2
    assert table.scan(filter="year = 2025").to_pylist() == [{"id": 2, "year": 2025}]


def test_a_second_clone_copies_only_what_is_new(tmp_path):
    deltaic.write(tmp_path / "source", [{"id": 1}])
    source = deltaic.Table(tmp_path / "source")
    source.clone(tmp_path / "copy")
    source.write([{"id": 2}])
    assert source.clone(tmp_path / "copy")["files_copied"] == 1
    assert ids(deltaic.Table(tmp_path / "copy")) == [1, 2]


def test_a_purge_takes_the_history_only_if_forced(tmp_path):
    deltaic.write(tmp_path, [{"id": 1}, {"id": 2}])
    table = deltaic.Table(tmp_path)
    table.delete("id = 1")
    assert not table.purge()["committed"]
    assert ids(deltaic.Table(tmp_path, version=0)) == [1, 2]
    assert table.purge(force=True)["committed"]
    assert ids(table) == [2]
    with pytest.raises(deltaic.NotFoundError):
        ids(deltaic.Table(tmp_path, version=0))


def test_a_repair_gives_up_the_rows_of_a_lost_file(tmp_path):
    deltaic.write(tmp_path, [{"id": 1}])
    [lost] = tmp_path.rglob("*.parquet")
    table = deltaic.Table(tmp_path)
    table.write([{"id": 2}])
    lost.unlink()
    found = table.repair()
    assert (found["committed"], found["rows_lost"]) == (False, 1)
    table.repair(force=True)
    assert ids(table) == [2]
