"""Our Sharing client and the Python `delta-sharing` client give the same answers."""

import json
from pathlib import Path

import delta_sharing
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from harness import sharing
from harness.command import Deltaic

# Written by Spark, with deletion vectors, column mapping and a change feed from version 2.
MAPPED = Path(__file__).parents[2] / "golden/cases/change-feed/delta"

deltaic = Deltaic()


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharing")
    plain = folder / "plain"
    rows = pa.table({"id": [1, 2, 3, 4], "note": ["a", None, "é", ""], "p": ["x", "x", "y", None]})
    feed = {"delta.enableChangeDataFeed": "true"}
    write_deltalake(plain, rows, partition_by=["p"], configuration=feed)
    DeltaTable(plain).update({"note": "'new'"}, predicate="id = 1")
    DeltaTable(plain).delete("p = 'y'")
    with sharing.start({"plain": plain, "mapped": MAPPED}) as endpoint:
        fields = {
            "shareCredentialsVersion": 1,
            "endpoint": endpoint,
            "bearerToken": sharing.TOKEN,
        }
        (folder / "test.share").write_text(json.dumps(fields))
        yield str(folder / "test.share")


def comparable(rows):
    kept = [{k: v for k, v in row.items() if k != "_commit_timestamp"} for row in rows]
    assert kept, "a comparison of no rows proves nothing"
    return sorted(kept, key=lambda row: repr(sorted(row.items())))


def ours(*arguments):
    return comparable(map(json.loads, deltaic(*arguments, "--json").splitlines()))


def theirs(frame):
    return comparable(pa.Table.from_pandas(frame, preserve_index=False).to_pylist())


def test_the_same_tables_are_listed(profile):
    tables = delta_sharing.SharingClient(profile).list_all_tables()
    names = [f"{table.share}.{table.schema}.{table.name}" for table in tables]
    assert deltaic("share", "list", profile).split() == names
    assert len(names) == 2


@pytest.mark.parametrize("name", ["plain", "mapped"])
@pytest.mark.parametrize("version", [None, 1])
def test_the_same_rows_are_read(profile, name, version):
    table = f"{profile}#share.schema.{name}"
    expected = theirs(delta_sharing.load_as_pandas(table, version=version))
    assert ours("read", table, *([f"--version={version}"] if version else [])) == expected


def test_the_same_changes_are_read(profile):
    table = f"{profile}#share.schema.plain"
    expected = theirs(delta_sharing.load_table_changes_as_pandas(table, 0, 2))
    assert ours("changes", table, "--from=0", "--to=2") == expected


def test_a_mapped_table_answers_as_it_does_by_its_path(profile):
    table = f"{profile}#share.schema.mapped"
    assert ours("changes", table, "--from=2") == ours("changes", str(MAPPED), "--from=2")
    shared, direct = (deltaic.report("describe", name) for name in (table, str(MAPPED)))
    for field in ("version", "columns", "num_files", "num_rows", "features"):
        assert shared[field] == direct[field]
    assert len(deltaic("files", table).splitlines()) == direct["num_files"]


def test_a_wrong_token_is_refused_with_the_servers_reason(profile, tmp_path):
    wrong = tmp_path / "wrong.share"
    wrong.write_text(Path(profile).read_text().replace(sharing.TOKEN, "another-token"))
    said = deltaic.refusal("share", "list", str(wrong))
    assert "401" in said
    assert "bad token" in said
    assert "another-token" not in said
