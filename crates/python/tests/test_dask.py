"""The Dask adapter, on a cluster of worker processes."""

import json
import os
import signal
import subprocess
from pathlib import Path

import dask.dataframe
import numpy
import pandas
import pyarrow.fs
import pytest
from distributed import Client, LocalCluster

import deltaic
import deltaic.dask

PART_ROWS = 20_000
INTEROP = Path(__file__).parents[3] / "spec-tests" / "interop"
parts_made_here = []


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with (
        LocalCluster(
            host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1
        ) as cluster,
        Client(cluster),
    ):
        yield


def make_part(index, value, killed=None):
    """With `killed`, the first worker to reach its third part dies, and its results are lost."""
    parts_made_here.append(killed)
    if killed and parts_made_here.count(killed) == 3:
        try:
            killed.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        except FileExistsError:
            pass
    ids = numpy.arange(index * PART_ROWS, (index + 1) * PART_ROWS)
    return pandas.DataFrame({"id": ids, "value": value})


def frame(parts, value=0, killed=None):
    meta = pandas.DataFrame({"id": [0], "value": [0]}).head(0)
    made = [dask.delayed(make_part)(index, value, killed) for index in parts]
    return dask.dataframe.from_delayed(made, meta=meta)


@pytest.fixture
def gathered(monkeypatch):
    """Runs each step's first task twice, and records all that comes back to the client."""
    results, on_workers = [], deltaic.dask._on_workers

    def twice(task, calls):
        calls = list(calls)
        again = [] if task is deltaic.dask._stage_part else calls[:1]
        returned = on_workers(task, calls + again)
        results.extend(returned)
        return returned

    monkeypatch.setattr(deltaic.dask, "_on_workers", twice)
    return results


def test_a_frame_is_read_from_only_the_files_and_columns_that_are_needed(table):
    deltaic.dask.write(table, frame(range(4)))
    read = deltaic.dask.read(table, filter=f"id >= {3 * PART_ROWS - 2}", partition_bytes=1)
    assert (read.npartitions, read["id"].count().compute()) == (2, PART_ROWS + 2)
    assert read[["value"]].compute().columns.tolist() == ["value"]
    assert len(deltaic.dask.read(table, filter="id < 0").compute()) == 0


def test_a_query_that_needs_no_column_gets_none_but_all_rows(table):
    table.write([{"id": 1}, {"id": 2}])
    constant = deltaic.dask.read(table).assign(one=1)[["one"]]
    assert constant.compute().to_dict("list") == {"one": [1, 1]}


def test_a_schema_for_some_columns_keeps_the_others_and_a_named_index(table):
    rows = pandas.DataFrame({"id": [1], "small": [2], "other": [3]}).set_index("id")
    schema = pyarrow.schema({"small": pyarrow.int8()})
    deltaic.dask.write(table, dask.dataframe.from_pandas(rows), schema=schema)
    assert table.scan().to_pylist() == [{"id": 1, "small": 2, "other": 3}]
    assert pyarrow.schema(table.schema()).field("small").type == pyarrow.int8()


def test_a_frame_given_to_a_plain_write_is_pointed_to_the_adapter(table):
    with pytest.raises(TypeError, match="deltaic.dask.write"):
        table.write(frame([0]))


def test_a_replayed_epoch_computes_nothing(table, gathered):
    deltaic.dask.write(table, frame([0]), writer_id="w", epoch=1)
    gathered.clear()
    assert deltaic.dask.write(table, frame([0]), writer_id="w", epoch=1)["skipped"]
    assert deltaic.dask.merge(table, frame([1]), "id", writer_id="w", epoch=1)["skipped"]
    assert (gathered, table.version()) == ([], 0)


def spark_answer(directory, query):
    code = (
        "import sys; from peers.spark import Spark; "
        "print(list(Spark().session.sql(sys.argv[1]).first()))"
    )
    python = Path(os.environ["DELTAIC_PEERS"]) / "venv/bin/python"
    query = f"{query} FROM delta.`{directory}`"
    printed = subprocess.check_output([python, "-B", "-c", code, query], cwd=INTEROP, text=True)
    return json.loads(printed.splitlines()[-1])


@pytest.mark.skipif(
    not {"DELTAIC_TEST_URL", "DELTAIC_PEERS"} <= {*os.environ},
    reason="needs MinIO and Spark: use run-tests",
)
def test_killed_workers_and_repeated_tasks_leave_every_row_once(tmp_path, gathered):
    url = f"{os.environ['DELTAIC_TEST_URL']}/dask"
    options = json.loads(os.environ["DELTAIC_TEST_OPTIONS"])
    table = deltaic.Table(url, storage_options=options, must_exist=False)

    written = deltaic.dask.write(table, frame(range(8), 0, tmp_path / "killed-1"))
    merged = deltaic.dask.merge(table, frame(range(4, 12), 1, tmp_path / "killed-2"), on="id")
    optimized = deltaic.dask.optimize(table)
    assert len(list(tmp_path.glob("killed-*"))) == 2
    assert (written["version"], written["rows_written"]) == (0, 8 * PART_ROWS)
    assert (merged["rows_updated"], merged["rows_inserted"]) == (4 * PART_ROWS, 4 * PART_ROWS)
    assert (optimized["version"], optimized["rows"]) == (2, 12 * PART_ROWS)
    assert sum(map(len, gathered)) < 12 * PART_ROWS / 4, "far less than a byte a row"

    # Spark has no S3 client here, so it reads a copy of the bucket's folder.
    minio = pyarrow.fs.S3FileSystem(
        access_key=options["aws_access_key_id"],
        secret_key=options["aws_secret_access_key"],
        region=options["aws_region"],
        endpoint_override=options["aws_endpoint"],
    )
    root = url.removeprefix("s3://")
    for file in minio.get_file_info(pyarrow.fs.FileSelector(root, recursive=True)):
        if file.is_file:
            copy = tmp_path / "copy" / Path(file.path).relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(minio.open_input_stream(file.path).read())
    answer = spark_answer(tmp_path / "copy", "SELECT count(*), count(DISTINCT id), sum(value)")
    assert answer == [12 * PART_ROWS, 12 * PART_ROWS, 8 * PART_ROWS]
