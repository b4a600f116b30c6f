"""What pandas and Polars would lose on the way to or from Arrow."""

import sys
from typing import Any

from deltaic.errors import InvalidInputError


def is_a(value: Any, module: str, kind: str) -> bool:
    """`isinstance`, without importing a package that the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def exportable(frame: Any) -> Any:
    if is_a(frame, "pandas", "DataFrame"):
        return with_index_as_columns(frame)
    if is_a(frame, "polars", "DataFrame"):
        types = {name: _without_null_type(kind) for name, kind in frame.schema.items()}
        return frame.cast(types) if types != dict(frame.schema) else frame
    return frame


def data_levels(index: Any) -> dict[int, Any]:
    """The levels of a pandas index that are more than row numbers, named as `reset_index` does."""
    return {
        level: name if name is not None else "index" if index.nlevels == 1 else f"level_{level}"
        for level, name in enumerate(index.names)
        if name is not None or (len(index) and not _counts_rows(index.get_level_values(level)))
    }


def _counts_rows(labels: Any) -> bool:
    return bool(labels.dtype.kind in "iu")


def with_index_as_columns(frame: Any) -> Any:
    """Left to itself, pandas exports row numbers with gaps, and drops named ids without gaps."""
    plain = frame.reset_index(drop=True)
    for level, name in reversed(data_levels(frame.index).items()):
        labels = frame.index.get_level_values(level).to_series().reset_index(drop=True)
        if name not in plain.columns:
            plain.insert(0, name, labels)
        elif not labels.astype(object).equals(plain[name].astype(object)):
            raise InvalidInputError(
                f"the frame's index and its column {name!r} differ, and would share one name: "
                "rename the index with rename_axis, or drop it with reset_index(drop=True)"
            )
    return plain


def _without_null_type(kind: Any) -> Any:
    """Polars exports its type Null with a buffer too many. A struct of no fields means the same."""
    polars = sys.modules["polars"]
    if kind == polars.Null:
        return polars.Struct({})
    if isinstance(kind, polars.Struct):
        return polars.Struct({field.name: _without_null_type(field.dtype) for field in kind.fields})
    if isinstance(kind, polars.List):
        return polars.List(_without_null_type(kind.inner))
    if isinstance(kind, polars.Array):
        return polars.Array(_without_null_type(kind.inner), kind.size)
    return kind


def to_pandas(table: Any, options: dict[str, Any]) -> Any:
    """By default pyarrow makes floats of integers among nulls, and so rounds them."""
    import pandas
    import pyarrow

    options = {"integer_object_nulls": True, **options}
    if options.get("types_mapper"):
        return table.to_pandas(**options)
    nullable = {}
    for place, column in enumerate(table.schema):
        if pyarrow.types.is_integer(column.type) and table.column(place).null_count:
            masked = pandas.api.types.pandas_dtype(f"Int{column.type.bit_width}")
            nullable[column.name] = masked.__from_arrow__(table.column(place))
            table = table.set_column(place, column.name, pyarrow.repeat(False, len(table)))
    frame = table.to_pandas(**options)
    for name, values in nullable.items():
        frame[name] = values
    return frame
