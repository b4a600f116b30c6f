"""Reading rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from deltaic import _frames, _native
from deltaic._options import ScanKeywords

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow
    import pyarrow.dataset


@dataclass(frozen=True)
class Scan:
    """Rows that are read when they are asked for, and again each time.

    Iterate over it for batches, or give it to anything that takes an Arrow stream, such as
    `pyarrow.RecordBatchReader.from_stream(scan)` or `duckdb.sql("FROM scan")`.
    """

    _origin: _native.Scan
    _columns: list[str] | None
    _filter: str | None
    _limit: int | None
    _variants_as_json: bool
    _string_views: bool = False

    def __repr__(self) -> str:
        return f"Scan(columns={self._columns!r}, filter={self._filter!r}, limit={self._limit!r})"

    def _options(self) -> ScanKeywords:
        return ScanKeywords(
            columns=self._columns,
            filter=self._filter,
            limit=self._limit,
            variants_as_json=self._variants_as_json,
            string_views=self._string_views,
        )

    def _open(self) -> _native.Reader:
        return self._origin.open(self._options())

    def __iter__(self) -> Iterator[_native.Rows]:
        return iter(self._open().next, None)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._open().stream()

    def __arrow_c_schema__(self) -> Any:
        return self._open().empty().__arrow_c_schema__()

    def to_pylist(self) -> list[dict[str, Any]]:
        """All rows as dictionaries. This needs no other package."""
        return [row for batch in self for row in batch.to_pylist()]

    def to_arrow(self) -> "pyarrow.Table":
        """All rows as a pyarrow table."""
        import pyarrow

        return pyarrow.table(self._open().rest())

    def to_pandas(self, **options: Any) -> "pandas.DataFrame":
        """All rows as a pandas data frame. `options` go to pyarrow's `to_pandas`.

        A column of integers that has nulls gets a nullable dtype such as `Int64`.
        """
        return _frames.to_pandas(self.to_arrow(), options)

    def to_polars(self) -> "polars.DataFrame":
        """All rows as a Polars data frame."""
        import polars

        # Polars keeps its strings as views.
        return polars.DataFrame(replace(self, _string_views=True)._open().rest())

    def to_polars_lazy(self) -> "polars.LazyFrame":
        """A Polars lazy frame that reads only the columns and files that its query needs."""
        from deltaic._polars import lazy_frame

        return lazy_frame(self)

    def to_pyarrow_dataset(self) -> "pyarrow.dataset.Dataset":
        """A dataset that reads only the columns and files that a query, such as DuckDB's, needs."""
        from deltaic._dataset import Dataset

        return Dataset(self)
