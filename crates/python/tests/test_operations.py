"""Each operation of the library, and the keys of its report."""

import datetime
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow
import pytest

import deltaic
from deltaic import reports


def checked(report, declared):
    assert set(report) == set(declared.__annotations__)
    return report


def rows(*ids, p="a"):
    return [{"id": id, "p": p} for id in ids]


def test_modes_and_epochs(table, ids):
    first = table.write(rows(1) + rows(2, p="b"), partition_by="p", writer_id="w", epoch=1)
    assert checked(first, reports.WriteReport)["version"] == 0
    assert table.write(rows(9), writer_id="w", epoch=1)["skipped"]
    assert table.last_epoch("w") == 1
    for options, data, expected in [
        ({"mode": "overwrite", "replace_partitions": True}, rows(3), [2, 3]),
        ({"mode": "overwrite", "predicate": "id > 2"}, rows(4), [2, 4]),
        ({"schema_mode": "merge"}, [{"id": 5, "new": True}], [2, 4, 5]),
        ({"mode": "overwrite"}, rows(6), [6]),
        ({"mode": "overwrite", "schema_mode": "overwrite"}, [{"id": "x"}], ["x"]),
        ({"mode": "reset"}, rows(7), [7]),
    ]:
        table.write(data, **options)
        assert ids(table) == expected
    assert table.version() == 0


@pytest.mark.parametrize(
    "options",
    [{"mode": "ignore"}, {"predicate": "true"}, {"epoch": 1}, {"schema_mode": "overwrite"}],
    ids=str,
)
def test_contradicting_arguments_are_refused(table, options):
    with pytest.raises(deltaic.InvalidInputError):
        table.write(rows(1), **options)
    assert not table.exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("note", 5),
        ("meta", ["a"]),
        ("partition_by", [1]),
        ("target_file_size", -1),
        ("conflict_timeout", datetime.timedelta(seconds=-1)),
        ("conflict_timeout", 10),
    ],
    ids=str,
)
def test_a_value_of_the_wrong_kind_is_refused_by_its_keyword(table, name, value):
    with pytest.raises(deltaic.InvalidInputError, match=f"`{name}` is not valid"):
        table.write(rows(1), **{name: value})
    assert not table.exists()


def test_a_misspelled_keyword_is_refused_by_every_call(table):
    table.write(rows(1))
    for call in [
        lambda **typo: table.write(rows(2), **typo),
        lambda **typo: table.ingest(rows(2), **typo),
        lambda **typo: table.sink("w", **typo),
        lambda **typo: table.merge(rows(2), "id", **typo),
        lambda **typo: table.delete("true", **typo),
        lambda **typo: table.optimize(**typo),
        lambda **typo: table.restore(0, **typo),
        lambda **typo: table.alter("ADD COLUMN n INT", **typo),
        lambda **typo: deltaic.Source(rows(2), **typo),
        lambda **typo: deltaic.Kafka("kafka://localhost:1/t", **typo),
    ]:
        with pytest.raises(TypeError, match="unexpected keyword argument 'if_verison'"):
            call(if_verison=0)
    assert table.version() == 0


def test_changing_rows_and_reading_the_feed(table, ids):
    table.write(rows(1, 2, 3), configuration={"delta.enableChangeDataFeed": True})
    merged = checked(table.merge(rows(3, 4, p="b"), on="id"), reports.ChangeReport)
    assert (merged["rows_updated"], merged["rows_inserted"]) == (1, 1)
    table.merge(rows(1), predicate="t.id = s.id", when="MATCHED THEN DELETE")
    table.update({"id": "id * 10"}, predicate="p = 'b'")
    table.delete("id = 40", writer_id="w", epoch=1)
    table.apply([{"id": 2, "op": "D"}, {"id": 5, "op": "I"}], deltaic.Changelog("id", "op"))
    assert ids(table) == [5, 30]
    feed = table.changes(4, 4, columns=["id", "_change_type"]).to_pylist()
    assert feed == [{"id": 40, "_change_type": "delete"}]
    assert [commit["operation"] for commit in table.history(2)] == ["MERGE", "DELETE"]


def test_maintenance(table, ids):
    created = table.create(pyarrow.schema({"id": pyarrow.int64(), "p": pyarrow.string()}))
    assert checked(created, reports.CreateReport)["created"]
    for id in (1, 2, 3):
        table.write(rows(id))
    assert checked(table.optimize(), reports.OptimizeReport)["files_removed"] == 3
    checked(table.restore(2), reports.RestoreReport)
    checked(table.alter("ADD COLUMN note STRING"), reports.AlterReport)
    table.set_properties({"delta.checkpointInterval": 5})
    table.set_domain("mine", "{}")
    assert table.checkpoint()["written"]
    vacuumed = table.vacuum(retain=datetime.timedelta(0), force=True)
    assert checked(vacuumed, reports.VacuumReport)["files_deleted"] == 2
    assert checked(table.verify(data=True), reports.Verification)["findings"] == []
    metadata = checked(table.metadata(), reports.Metadata)
    checked(metadata["protocol"], reports.Protocol)
    assert metadata["properties"] == {"delta.checkpointInterval": "5"}
    assert metadata["domains"] == {"mine": "{}"}
    assert checked(table.files("id = 2")[0], reports.DataFile)["num_rows"] == 1
    assert (table.describe()["num_rows"], ids(table)) == (2, [1, 2])


def test_a_table_pinned_to_a_version_or_a_time_only_reads(table, ids):
    table.write(rows(1), configuration={"delta.enableInCommitTimestamps": True})
    then = datetime.datetime(1970, 1, 1) + datetime.timedelta(
        milliseconds=table.metadata()["timestamp_ms"]
    )
    table.write(rows(2))
    for pinned in (deltaic.Table(table.url, version=0), deltaic.Table(table.url, timestamp=then)):
        assert ids(pinned) == [1]
        with pytest.raises(deltaic.InvalidInputError, match="pinned"):
            pinned.delete("true")


def test_a_sink_commits_each_epoch_once(table, ids):
    with table.sink("w", flush_rows=2) as sink:
        sink.push(rows(1, 2, 3))
        sink.push({"id": 4})
        sink.commit(1)
        sink.push(pyarrow.Table.from_pylist(rows(5)))
        prepared = sink.prepare(2)
        sink.push(rows(6))
    restarted = table.sink("w")
    assert restarted.last_epoch == 1
    assert [restarted.commit_prepared(prepared)["skipped"] for _ in range(2)] == [False, True]
    assert (restarted.recover(), ids(table)) == (2, [1, 2, 3, 4, 5])


def test_ingest_resumes(table, tmp_path, ids):
    file = tmp_path / "in.csv"
    for text in ("id\n1\n2\n", "id\n1\n2\n3\n"):
        file.write_text(text)
        report = checked(table.ingest(file, writer_id="w"), reports.IngestReport)
    assert (report["resumed_after"], ids(table)) == (2, [1, 2, 3])


@pytest.fixture
def sharing_server(table, tmp_path):
    """Shares `table`, with the rows 1 and 2, as s.d.t."""
    table.write(rows(1, 2))
    (file,) = table.files()
    content = (tmp_path / "table" / file["path"]).read_bytes()
    log = (tmp_path / "table/_delta_log" / f"{0:020}.json").read_text().splitlines()
    header = [line for line in log if line.startswith(('{"protocol"', '{"metaData"'))]

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path, status, headers = self.path.split("?")[0], 200, {"Delta-Table-Version": "0"}
            if path == "/file":
                first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                status, body = 206, content[first : last + 1]
                headers = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
            elif self.headers["Authorization"] != "Bearer right":
                status, body = 401, b'{"message": "who are you"}'
            elif path.endswith("/all-tables"):
                body = b'{"items": [{"share": "s", "schema": "d", "name": "t"}]}'
            else:
                shared = {"url": f"{url}/file", "id": "1", "partitionValues": {}}
                files = [json.dumps({"file": {**shared, "size": len(content)}})]
                body = "\n".join(header + files * path.endswith("/query")).encode()
            self.send_response(status)
            for name, value in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield url
        server.shutdown()


def test_a_shared_table_is_listed_and_read(sharing_server):
    (shared,) = deltaic.SharingClient(endpoint=sharing_server, token="right").tables("s")
    assert (shared.name, shared.version(), len(shared.manifest()["files"])) == ("t", 0, 1)
    assert shared.scan("id", filter="id > 1").to_pylist() == [{"id": 2}]
    with pytest.raises(deltaic.StorageError) as refused:
        deltaic.SharingClient(endpoint=sharing_server, token="wrong").shares()
    assert refused.value.status == 401 and "who are you" in refused.value.body


def test_a_dry_run_of_optimize_changes_nothing(table):
    for number in range(2):
        table.write({"id": number})
    assert (table.optimize(dry_run=True)["files"], table.version()) == (2, 1)


def test_ingest_follows_a_file_until_a_record_stops_it(table, tmp_path, ids):
    file = tmp_path / "in.ndjson"
    file.write_text('{"id": 1}\n')
    with ThreadPoolExecutor() as pool, file.open("a") as growing:
        run = pool.submit(
            table.ingest,
            file,
            writer_id="w",
            follow=True,
            interval=datetime.timedelta(seconds=0.01),
        )
        while not run.done() and not table.exists():
            time.sleep(0.01)
        print('{"id": "stop"}', file=growing, flush=True)
        with pytest.raises(deltaic.InvalidDataError, match="line 2"):
            run.result()
    assert ids(table) == [1]
