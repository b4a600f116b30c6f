"""Random tables, read into each library and written back."""

import datetime
import decimal
import math
import os
import random
import struct

import duckdb
import pandas
import pyarrow
import pytest

import deltaic

FIRST, LAST = datetime.datetime.min, datetime.datetime.max
TEXTS = ["", " a ", "NULL", "NaN", '"', "a,b\n", "é😀", "007", "2024-01-31"]


def integer(bits):
    low, high = -(1 << bits - 1), (1 << bits - 1) - 1
    return lambda rng: rng.choice([low, high, 0, rng.randint(low, high)])


def double(rng):
    return rng.choice([math.nan, math.inf, -0.0, 5e-324, rng.random() * 10 ** rng.randint(-30, 30)])


def moment(rng):
    return rng.choice([FIRST, LAST, FIRST + (LAST - FIRST) * rng.random()])


def exact(precision, scale):
    most = 10**precision - 1
    return lambda rng: decimal.Decimal(
        f"{rng.choice([most, 0, rng.randint(-most, most)])}e-{scale}"
    )


KEYS = {
    pyarrow.string(): lambda rng: rng.choice(TEXTS),
    pyarrow.int64(): integer(64),
    pyarrow.date32(): lambda rng: moment(rng).date(),
}
SCALARS = {
    **KEYS,
    pyarrow.bool_(): lambda rng: rng.random() < 0.5,
    pyarrow.int8(): integer(8),
    pyarrow.int16(): integer(16),
    pyarrow.int32(): integer(32),
    pyarrow.float32(): lambda rng: struct.unpack("f", struct.pack("f", double(rng)))[0],
    pyarrow.float64(): double,
    pyarrow.decimal128(5, 2): exact(5, 2),
    pyarrow.decimal128(38, 10): exact(38, 10),
    pyarrow.binary(): lambda rng: rng.randbytes(rng.choice([0, 1, 20])),
    pyarrow.timestamp("us"): moment,
    pyarrow.timestamp("us", "UTC"): lambda rng: moment(rng).replace(tzinfo=datetime.timezone.utc),
}


def random_type(rng, depth):
    inner = lambda: random_type(rng, depth - 1)  # noqa: E731
    match rng.randrange(4) if depth else None:
        case 0:
            return pyarrow.list_(inner())
        case 1:
            return pyarrow.struct({"a": inner(), "b": inner()})
        case 2:
            return pyarrow.map_(rng.choice(list(KEYS)), inner())
    return rng.choice(list(SCALARS))


def random_value(rng, kind):
    some = range(rng.randrange(3))
    if rng.random() < 0.2:
        return None
    if pyarrow.types.is_map(kind):
        entries = {KEYS[kind.key_type](rng): random_value(rng, kind.item_type) for _ in some}
        return list(entries.items())
    if pyarrow.types.is_list(kind):
        return [random_value(rng, kind.value_type) for _ in some]
    if pyarrow.types.is_struct(kind):
        return {field.name: random_value(rng, field.type) for field in kind}
    return SCALARS[kind](rng)


def random_rows(seed):
    rng = random.Random(seed)
    kinds = [*SCALARS, *(random_type(rng, 3) for _ in range(5))]
    columns = [pyarrow.array([random_value(rng, kind) for _ in range(30)], kind) for kind in kinds]
    return pyarrow.table(columns, [f"c{place}" for place in range(len(kinds))])


LIBRARIES = {
    "scan": lambda scan: scan,
    "dictionaries": lambda scan: scan.to_pylist(),
    "pyarrow": lambda scan: scan.to_arrow(),
    "polars": lambda scan: scan.to_polars(),
    "polars lazy": lambda scan: scan.to_polars_lazy(),
    "pandas": lambda scan: scan.to_pandas(types_mapper=pandas.ArrowDtype),
    "duckdb": lambda scan: duckdb.from_arrow(scan.to_arrow()),
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("PROPTEST_CASES", "6"))))
@pytest.mark.parametrize("library", LIBRARIES)
def test_random_tables_come_back_from_every_library(table, tmp_path, library, seed):
    rows = random_rows(seed)
    table.write(rows)
    copy = deltaic.Table(tmp_path / "copy", must_exist=False)
    copy.create(table.schema())
    copy.write(LIBRARIES[library](table.scan()))
    found = copy.scan().to_arrow()
    for name in rows.column_names:
        # As text, NaN equals NaN and -0.0 is not 0.0.
        assert repr(found[name].to_pylist()) == repr(rows[name].to_pylist()), rows[name].type
