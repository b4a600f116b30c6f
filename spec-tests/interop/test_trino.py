"""Trino reads what deltaic writes, and deltaic reads and changes what Trino writes."""

import pyarrow as pa
import pytest

import delta_log
import operations as op
from operations import enabled
from rows import assert_same_records
from samples import EDGE_PREDICATES, PRIMITIVES, ddl, in_small_files, rows_of

# Trino has timestamps with a time zone only to the millisecond, and its client widens floats by text.
EXACT = {name: column for name, column in PRIMITIVES.items() if name not in ("ts", "f32")}

IN_BOTH_DIALECTS = [
    *["text = ''", f"text = '{'a' * 40}'", f"text > '{'é' * 31}😀'"],
    *["i64 = 9007199254740993", "i32 IS NULL", "i8 = -1", "f64 < 0", "NOT flag"],
    *["bytes = X'FF00'", "day < DATE '1700-01-01'", "d18 = 0.000000000000000001"],
]

COLUMNS = "id BIGINT, part STRING, note STRING"
LAYOUTS = {
    "partitions": op.create(COLUMNS, partition_by="part"),
    "vectors": op.create(COLUMNS, enabled("enableDeletionVectors")),
}

TRINO_ROWS = """
SELECT n AS id, 'p ' || CAST(n % 3 AS varchar) AS part, n * 1.25 AS price, n / 2e0 AS share,
  date_add('day', n, DATE '2024-02-27') AS day, TIMESTAMP '2024-02-29 23:59:59.999 UTC' AS seen,
  ARRAY[n, NULL] AS list
FROM UNNEST(sequence(1, 12)) AS numbers(n)
"""


def same_rows(trino, deltaic, table, name):
    theirs = trino.query(f"SELECT * FROM {name}")
    assert_same_records(deltaic.read(table).to_pylist(), theirs)
    return len(theirs)


@pytest.mark.parametrize("source", ["commits", "checkpoint"])
def test_trino_reads_and_filters_our_values(trino, deltaic, table, source):
    rows = rows_of(EXACT)
    deltaic.apply(table, op.create(ddl(EXACT)), *map(op.append, in_small_files(rows)))
    if source == "checkpoint":
        deltaic.checkpoint(table)
        delta_log.keep_only_the_checkpoint(table)
    name = trino.register(table)
    assert_same_records(trino.query(f"SELECT * FROM {name}"), rows.to_pylist())
    for predicate in IN_BOTH_DIALECTS:
        kept = trino.query(f"SELECT id FROM {name} WHERE {predicate} ORDER BY id")
        assert [row["id"] for row in kept] == EDGE_PREDICATES[predicate], predicate


@pytest.mark.parametrize("layout", LAYOUTS)
def test_trino_reads_each_step_of_a_table_that_we_keep_current(trino, deltaic, table, layout):
    def rows(ids, note):
        parts = [["a b", "k=v", "é:%20"][n % 3] for n in ids]
        return pa.table({"id": ids, "part": parts, "note": [note] * len(ids)})

    deltaic.apply(table, LAYOUTS[layout])
    for operation, count in [
        (op.append(rows(range(3000), "first")), 3000),
        (op.merge(rows(range(2990, 3010), "merged")), 3010),
        (op.delete("id % 10 = 0"), 2709),
        (op.update("note = 'updated'", where="id < 5"), 2709),
        (op.optimize(), 2709),
        (op.restore(2), 3010),
    ]:
        deltaic.apply(table, operation)
        assert same_rows(trino, deltaic, table, trino.register(table)) == count
        deltaic.checkpoint(table)
        assert same_rows(trino, deltaic, table, trino.register(table)) == count


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_we_read_and_change_a_table_that_trino_created(trino, deltaic, table, mapping):
    """On local files, Trino makes a table's first commit and no other."""
    name = f"mapped_by_{mapping}"
    trino.query(f"""
        CREATE TABLE {name} WITH (
          location = '{table.as_uri()}', partitioned_by = ARRAY['part'],
          column_mapping_mode = '{mapping}'
        ) AS {TRINO_ROWS}
    """)
    assert same_rows(trino, deltaic, table, name) == 12
    assert deltaic.read(table, "--where", "price > 14")["id"].to_pylist() == [12]
    deltaic.apply(table, op.delete("id > 10"), op.update("share = -1", where="id = 2"))
    assert same_rows(trino, deltaic, table, name) == 10
    deltaic.verify(table)
