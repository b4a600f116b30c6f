"""Whatever is pushed into the dataset, it gives the rows of an unfiltered read."""

import operator
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from deltaic._substrait import Translation

VALUES = {
    "small": (pa.int16(), [-3, 0, 7]),
    "big one": (pa.int64(), [-(2**63), 0, 2**53 + 1]),
    "real": (pa.float64(), [float("nan"), -0.0, 0.0, 0.1, float("inf")]),
    "price": (pa.decimal128(9, 2), [Decimal("-1.50"), Decimal("0.00"), Decimal("24.01")]),
    "name": (pa.string(), ["", "it's", "a\\b", "é", "\U0001f642"]),
    "day": (pa.date32(), [date(1, 1, 1), date(1969, 12, 31), date(2024, 2, 29)]),
    "at": (pa.timestamp("us", "UTC"), [datetime(1969, 1, 1, 0, 0, 0, n, UTC) for n in (1, 999)]),
    "wall": (pa.timestamp("us"), [datetime(2024, 1, n) for n in (1, 2)]),
    "yes": (pa.bool_(), [True, False]),
}
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


@pytest.fixture
def rows(table):
    random = Random(1)
    columns = {"id": pa.array(range(120)), "nested": pa.array([{"n": n % 3} for n in range(120)])}
    for name, (kind, values) in VALUES.items():
        columns[name] = pa.array(random.choices([*values, None], k=120), kind)
    table.write(pa.table(columns), partition_by="yes", max_rows_per_file=7)
    return table.scan().to_arrow()


def condition(random, depth=0):
    name = random.choice(list(VALUES))
    (kind, values), column = VALUES[name], pc.field(name)
    match random.randrange(5 if depth > 2 else 9):
        case 0 | 1 | 2:
            return random.choice(COMPARISONS)(column, pa.scalar(random.choice(values), kind))
        case 3:
            others = [column.is_null(), column.is_valid(), column.is_null(nan_is_null=True)]
            return random.choice([*others, pc.field("nested", "n") == 1, pc.field("small") < 2**40])
        case 4:
            return column.isin(pa.array(random.sample([*values, None], 2), kind))
        case 5:
            return ~condition(random, depth + 1)
    join = random.choice([operator.and_, operator.or_])
    return join(condition(random, depth + 1), condition(random, depth + 1))


def test_a_filter_gives_the_rows_that_pyarrow_gives(table, rows):
    dataset, random, exact = table.to_pyarrow_dataset(), Random(2), 0
    for _ in range(400):
        filter = condition(random)
        found = dataset.to_table(columns=["id"], filter=filter)["id"].to_pylist()
        assert sorted(found) == sorted(rows.filter(filter)["id"].to_pylist()), str(filter)
        exact += Translation.of(filter, rows.schema).is_exact
    assert exact > 100


@pytest.mark.parametrize(
    "where",
    ["price < 24 AND day >= DATE '1969-12-31'", "name IN ('é', '')", "nested.n = 1", "true"],
)
def test_duckdb_gets_the_rows_of_the_version_that_was_opened(table, rows, where):
    dataset = table.to_pyarrow_dataset()  # noqa: F841 - DuckDB finds it by its name
    table.delete("id < 50")
    query = f"SELECT count(*), sum(id) FROM {{}} WHERE {where}"
    assert (
        duckdb.sql(query.format("dataset")).fetchall()
        == duckdb.sql(query.format("rows")).fetchall()
    )
