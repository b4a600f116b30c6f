"""A table's columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from deltaic import _native


@dataclass(frozen=True)
class Column:
    """One column. `type` is in Spark's DDL; `generated` and `default` are SQL."""

    name: str
    type: str
    nullable: bool
    generated: str | None
    default: str | None
    identity: bool
    comment: str | None


@dataclass(frozen=True)
class Schema:
    """A table's columns. `pyarrow.schema(...)`, `polars.Schema(...)` and `Table.create` take it."""

    columns: tuple[Column, ...]
    _empty: _native.Rows = field(compare=False)

    def __repr__(self) -> str:
        required = {True: "", False: " NOT NULL"}
        shown = (f"{column.name} {column.type}{required[column.nullable]}" for column in self)
        return f"Schema({', '.join(shown)})"

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, name: str) -> Column:
        return {column.name: column for column in self}[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __arrow_c_schema__(self) -> Any:
        return self._empty.__arrow_c_schema__()

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return [column.name for column in self]
