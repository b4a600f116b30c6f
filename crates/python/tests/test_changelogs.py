"""Changelogs, and the options of records, through each call that takes them."""

import json

import pytest

import deltaic


def change(op, lsn, table="things", **row):
    image = "before" if op == "d" else "after"
    return {"op": op, image: row, "source": {"table": table, "lsn": lsn}}


BY_LSN = deltaic.Changelog("id", order_by="source.lsn")


def contents(table):
    return sorted(table.scan().to_pylist(), key=lambda row: tuple(map(str, row.values())))


def test_a_late_change_is_ignored_and_counted(table):
    table.apply([change("c", 1, id=1, v="a"), change("d", 3, id=1), None], BY_LSN)
    report = table.apply([change("u", 2, id=1, v="late"), change("c", 4, id=2, v="b")], BY_LSN)
    assert report["changes_ignored"] == 1
    assert contents(table) == [{"id": 2, "v": "b"}]


def test_deleted_rows_of_one_source_table_are_marked(table):
    changes = [change("c", 1, id=1, v="a"), change("c", 2, "other", id=9), change("d", 3, id=1)]
    with pytest.raises(deltaic.InvalidInputError, match="source_table="):
        table.apply(changes, BY_LSN)
    table.apply(changes, deltaic.Changelog("id", source_table="things", soft_delete="gone"))
    assert contents(table) == [{"id": 1, "v": "a", "gone": True}]


def test_an_ingest_keeps_history(table, tmp_path):
    changes = [change("c", 1, id=1, v="a"), change("d", 5, id=1), change("u", 3, id=1, v="b")]
    path = tmp_path / "changes.ndjson"
    path.write_text("".join(json.dumps(one) + "\n" for one in changes))
    history = deltaic.Changelog("id", order_by="source.lsn", keep_history=True)
    for _ in range(2):
        table.ingest(path, writer_id="w", rows_per_commit=1, changelog=history)
    assert contents(table) == [
        {"id": 1, "v": "a", "__START_AT": 1, "__END_AT": 3},
        {"id": 1, "v": "b", "__START_AT": 3, "__END_AT": 5},
    ]


def test_a_bad_change_does_not_stop_a_sink(table, tmp_path):
    rejects = tmp_path / "rejects.ndjson"
    with table.sink("w", changelog=BY_LSN, schema="id INT, n INT", rejects=rejects) as sink:
        sink.push([change("c", 1, id=1, n=1), change("c", 2, id=2, n="many")])
        sink.commit(1)
    assert contents(table) == [{"id": 1, "n": 1}]
    assert "many" in rejects.read_text()


def test_a_source_takes_the_options_of_the_command(table, tmp_path):
    path = tmp_path / "export.txt"
    path.write_bytes("Title\nid;city;price\n1;Łódź;1,5\n2;Oslo;much\n".encode("cp1250"))
    options = {"encoding": "windows-1250", "format": "csv", "delimiter": ";", "skip_lines": 1}
    options |= {"decimal_comma": True, "schema": "price DOUBLE", "rescue": "rest"}
    table.write(deltaic.Source(path, **options))
    first, second = sorted(table.scan().to_pylist(), key=lambda row: row["id"])
    assert (first["city"], first["price"], first["rest"]) == ("Łódź", 1.5, None)
    assert second["price"] is None and "much" in second["rest"]
    with pytest.raises(TypeError, match="delimeter"):
        deltaic.Source(path, delimeter=";")
