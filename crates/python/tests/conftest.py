import pytest

import deltaic


@pytest.fixture
def table(tmp_path):
    """A table that the first write creates."""
    return deltaic.Table(tmp_path / "table", must_exist=False)


@pytest.fixture
def ids():
    """The sorted `id` column of a table."""
    return lambda table: sorted(row["id"] for row in table.scan("id").to_pylist())
