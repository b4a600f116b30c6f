"""Predicates and expressions give what Spark's give under ANSI rules, errors included.

The cases are the lines of the files in `sql/`.
"""

from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pytest

import operations as op
from peers import Refused
from peers.spark import refusals
from rows import assert_same_records, ids
from samples import INFINITY, NAN, TIMESTAMP, TIMESTAMP_NTZ, rows_of

MOMENTS = [
    datetime(2024, 2, 29, 23, 59, 59, 123456),
    datetime(2021, 1, 3),
    datetime(1969, 12, 31, 23, 59, 59, 500000),
    datetime(2023, 1, 31, 12, 30),
    datetime(2000, 12, 31, 1, 2, 3),
]
ROWS = rows_of(
    {
        "i": ("INT", pa.int32(), [7, -7, 0, 2147483647, 2]),
        "n": ("BIGINT", pa.int64(), [2, 3, -5, 9007199254740993, None]),
        "x": ("DOUBLE", pa.float64(), [2.5, -0.0, NAN, -INFINITY, 1e10]),
        "f": ("FLOAT", pa.float32(), [0.1, -3.5, 0.0, NAN, 16777216.0]),
        "d": ("DECIMAL(10,2)", pa.decimal128(10, 2), ["1.25", "-2.50", "0", "99999999.99", "0.05"]),
        "s": ("STRING", pa.string(), ["Hello World", "", "  50%_a ", "Éß😀x", "a,b\nc"]),
        "digits": ("STRING", pa.string(), ["7", " -12 ", "007", "+3", "100"]),
        "flag": ("BOOLEAN", pa.bool_(), [True, False, None, True, False]),
        "day": ("DATE", pa.date32(), [date(m.year, m.month, m.day) for m in MOMENTS]),
        "ts": ("TIMESTAMP", TIMESTAMP, [m.replace(tzinfo=UTC) for m in MOMENTS]),
        "ntz": ("TIMESTAMP_NTZ", TIMESTAMP_NTZ, MOMENTS),
        "st": ("STRUCT<a: INT>", pa.struct({"a": pa.int32()}), [{"a": 1}, {}, {"a": 3}]),
        "list": ("ARRAY<INT>", pa.list_(pa.int32()), [[1, 2], [None], [3]]),
    }
)

UNIT_CASES = Path(__file__).parents[2] / "crates/expr/tests/it/spark_cases.txt"


def cases(name):
    lines = (Path(__file__).parent / "sql" / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("--")]


PREDICATES, EXPRESSIONS, ERRORS = map(cases, ["predicates.sql", "expressions.sql", "errors.sql"])


def evaluate_with_spark(spark, expressions):
    """One column for each expression, in the order of `ROWS`."""
    spark.frame(ROWS).createOrReplaceTempView("sample")
    columns = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(expressions))
    answer = spark.query(f"SELECT {columns} FROM sample")
    return dict(zip(expressions, answer.columns, strict=True))


def evaluate_with_deltaic(deltaic, table, expression, data_type):
    deltaic.write(table, ROWS.append_column("result", pa.nulls(ROWS.num_rows, data_type)))
    deltaic.apply(table, op.update(f"result = {expression}", where="true"))
    return deltaic.read(table).sort_by("id")["result"]


@pytest.fixture(scope="module")
def spark_answers(spark):
    return evaluate_with_spark(spark, PREDICATES) | evaluate_with_spark(spark, EXPRESSIONS)


@pytest.fixture(scope="module")
def small_files(deltaic, tmp_path_factory):
    """Two rows to a file, so that skipping has its say in each answer."""
    table = tmp_path_factory.mktemp("predicates") / "table"
    for start in range(0, ROWS.num_rows, 2):
        deltaic.write(table, ROWS.slice(start, 2), "--partition-by", "flag")
    return table


@pytest.mark.parametrize("predicate", PREDICATES)
def test_a_predicate_keeps_the_rows_that_spark_keeps(
    deltaic, small_files, spark_answers, predicate
):
    expected = ids(ROWS.filter(spark_answers[predicate]))
    assert ids(deltaic.read(small_files, "--where", predicate)) == expected


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_has_sparks_value(deltaic, table, spark_answers, expression):
    expected = spark_answers[expression]
    found = evaluate_with_deltaic(deltaic, table, expression, expected.type)
    assert_same_records(enumerate(found.to_pylist()), enumerate(expected.to_pylist()))


@pytest.mark.parametrize("expression", ERRORS)
def test_an_expression_fails_where_sparks_does(deltaic, spark, table, expression):
    with pytest.raises(Refused):
        evaluate_with_spark(spark, [expression])
    with pytest.raises(Refused, match="update"):
        evaluate_with_deltaic(deltaic, table, f"CAST({expression} AS STRING)", pa.string())


def test_spark_confirms_the_answers_that_the_unit_tests_expect(spark):
    """Lines of `SQL ==> type: text` or `SQL ==> error`, which the `expr` crate holds itself to."""

    def answer(sql):
        try:
            with refusals():
                query = f"SELECT typeof({sql}), CAST(({sql}) AS STRING)"
                data_type, text = spark.session.sql(query).collect()[0]
        except Refused:
            return "error"
        return f"{data_type}: {'NULL' if text is None else text}"

    lines = [line for line in UNIT_CASES.read_text().splitlines() if line and line[0] != "#"]
    statements = (line.rpartition(" ==> ")[0] for line in lines)
    found = [f"{sql} ==> {answer(sql)}" for sql in statements]
    assert lines
    assert_same_records(lines, found, "expected answers and Spark's")
