"""A scan as a pyarrow dataset, which is what DuckDB pushes its columns and filters into."""

from dataclasses import replace
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.dataset as ds

from deltaic._scan import Scan
from deltaic._substrait import Translation
from deltaic.errors import UnsupportedError


class Dataset(ds.Dataset):  # type: ignore[misc]
    """It has no native half, so every method of its base that needs one is replaced."""

    def __init__(self, scan: Scan, filter: Any = None) -> None:
        self._scan, self._filter = scan, filter
        self._schema = pa.schema(scan)

    @property
    def schema(self) -> Any:
        return self._schema

    @property
    def partition_expression(self) -> Any:
        return ds.scalar(True)

    def scanner(self, columns: Any = None, filter: Any = None, **_: Any) -> Any:
        filter, scan = self._with(filter), self._scan
        translation = Translation() if filter is None else Translation.of(filter, self._schema)
        # A limit comes before the filter.
        if scan._limit is None:
            if translation.sql:
                own = f"({scan._filter}\n) AND " if scan._filter else ""
                scan = replace(scan, _filter=own + translation.sql)
            if translation.is_exact:
                filter = None
        if isinstance(columns, list) and set(columns) <= set(self._schema.names):
            # A filter's text holds the name of each column that it reads.
            needed = [n for n in self._schema.names if n in columns or _may_read(filter, n)]
            scan = replace(scan, _columns=needed)
        reader = pa.RecordBatchReader.from_stream(scan)
        return ds.Scanner.from_batches(reader, columns=columns, filter=filter)

    def filter(self, expression: Any) -> "Dataset":
        return Dataset(self._scan, self._with(expression))

    def sort_by(self, *arguments: Any, **options: Any) -> Any:
        return ds.dataset(self.to_table()).sort_by(*arguments, **options)

    def join(self, *arguments: Any, **options: Any) -> Any:
        return ds.dataset(self.to_table()).join(*arguments, **options)

    def join_asof(self, *arguments: Any, **options: Any) -> Any:
        return ds.dataset(self.to_table()).join_asof(*arguments, **options)

    def get_fragments(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError(
            "a table's dataset is read through its scanner, and has no fragments"
        )

    def replace_schema(self, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError("a table's dataset has the table's schema")

    def _with(self, filter: Any) -> Any:
        if self._filter is None or filter is None:
            return self._filter if filter is None else filter
        return self._filter & filter


def _may_read(filter: Any, column: str) -> bool:
    text = "" if filter is None else str(filter)
    return column in text or "FieldPath" in text
