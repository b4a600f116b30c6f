"""Tables on a Dask cluster: read one as a data frame; write, merge and optimize on the workers.

Each function plans on the client, runs tasks on the workers and makes one commit. Only file names
and statistics come back to the client, and a task that is run twice counts once. The workers must
reach the table's store, and are sent its `storage_options`.
"""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, cast

import dask.dataframe
import pandas
import pyarrow
from dask.base import compute
from dask.delayed import delayed

from deltaic import _native, reports
from deltaic._arguments import Names, Properties, SchemaMode, names
from deltaic._data import opened
from deltaic._frames import data_levels
from deltaic._options import (
    ChangeKeywords,
    CommitOptions,
    MergeKeywords,
    OptimizeKeywords,
    WriteKeywords,
)
from deltaic._table import Table, resolve

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["merge", "optimize", "read", "write"]

Location = str | os.PathLike[str] | Table


def read(
    table: Location,
    columns: Names | None = None,
    *,
    filter: str | None = None,
    partition_bytes: int = 128 << 20,
    storage_options: Properties | None = None,
) -> dask.dataframe.DataFrame:
    """The table's rows, from only the files that the SQL `filter` may match.

    A partition holds files of about `partition_bytes`. Columns have Arrow-backed types, and a later
    selection of columns is pushed down too.
    """
    table = resolve(table, storage_options)
    scan = table.scan(columns, filter=filter)
    meta = _to_pandas(scan._open().empty())
    tasks = scan._origin.plan(scan._options(), partition_bytes)
    if not tasks:
        return cast(dask.dataframe.DataFrame, dask.dataframe.from_pandas(meta, npartitions=1))
    frame = dask.dataframe.from_map(_read_task, tasks, args=[table], meta=meta, label="deltaic")
    return cast(dask.dataframe.DataFrame, frame)


def write(
    table: Location,
    frame: dask.dataframe.DataFrame,
    *,
    schema: pyarrow.Schema | None = None,
    storage_options: Properties | None = None,
    **options: "Unpack[WriteKeywords]",
) -> reports.WriteReport:
    """Writes a data frame in one commit. `options` are those of `Table.write`.

    An index is written unless it is unnamed row numbers. `schema` gives the types of some or all
    columns; without it, those whose dtype is `object` are strings.
    With a `writer_id` and an `epoch` that was committed before, the frame is not computed.
    """
    table = resolve(table, storage_options)
    steps, (parts, schema) = table._newest.steps(), _parts_of(frame, schema)
    with opened(schema.empty_table()) as columns:
        plan = steps.plan_write(columns, options, len(parts))
    calls = [] if steps.is_replay(plan) else enumerate(parts)
    results = _on_workers(_write_part, ((table, plan, i, part, schema) for i, part in calls))
    return steps.commit_write(plan, results)


def merge(
    table: Location,
    source: dask.dataframe.DataFrame,
    on: Names | None = None,
    *,
    predicate: str | None = None,
    when: Names | None = None,
    schema_mode: SchemaMode | None = None,
    writer_id: str | None = None,
    epoch: int | None = None,
    tasks: int | None = None,
    schema: pyarrow.Schema | None = None,
    storage_options: Properties | None = None,
    **commit: "Unpack[CommitOptions]",
) -> reports.ChangeReport:
    """Merges a data frame as `Table.merge` does, in about `tasks` tasks.

    It is not run again after a `ConflictError`.
    """
    table = resolve(table, storage_options)
    steps, (parts, schema) = table._newest.steps(), _parts_of(source, schema)
    how = MergeKeywords(on=on, predicate=predicate, when=when, schema_mode=schema_mode)
    change = ChangeKeywords(writer_id=writer_id, epoch=epoch, **commit)
    steps.check_merge(how, change)
    last = None if writer_id is None else table.last_epoch(writer_id)
    if last is not None and epoch is not None and last >= epoch:
        nothing = schema.empty_table()
        return table.merge(nothing, on, predicate=predicate, writer_id=writer_id, epoch=epoch)
    staged = _on_workers(_stage_part, ((table, how, part, schema) for part in parts))
    plan = steps.plan_merge(staged, how, tasks or max(len(parts), 16))
    results: list[str] = []
    while ready := steps.next_merge_tasks(plan, results):
        results += _on_workers(_merge_task, ((table, task) for task in ready))
    return steps.commit_merge(plan, results, change)


def optimize(
    table: Location,
    *,
    z_order_by: Names | None = None,
    filter: str | None = None,
    target_size: int | None = None,
    storage_options: Properties | None = None,
    **commit: "Unpack[CommitOptions]",
) -> reports.OptimizeReport:
    """Optimizes the table as `Table.optimize` does."""
    table = resolve(table, storage_options)
    steps = table._newest.steps()
    keywords = OptimizeKeywords(
        filter=filter, z_order_by=z_order_by, target_size=target_size, **commit
    )
    plan, tasks = steps.plan_optimize(keywords)
    results = _on_workers(_optimize_task, ((table, task) for task in tasks))
    return steps.commit_optimize(plan, results)


def _on_workers(task: Callable[..., str], calls: Iterable[tuple[Any, ...]]) -> list[str]:
    return list(compute(*(delayed(task)(*arguments) for arguments in calls)))


def _parts_of(
    frame: dask.dataframe.DataFrame, given: pyarrow.Schema | None
) -> tuple[list[Any], pyarrow.Schema]:
    """The frame's partitions, and the one schema to which they are all converted."""
    levels = data_levels(frame._meta_nonempty.index).values()
    if any(name not in frame.columns for name in levels):
        frame = frame.reset_index()
    columns = {
        column.name: column.with_type(pyarrow.string()) if column.type == pyarrow.null() else column
        for column in pyarrow.Schema.from_pandas(frame._meta, preserve_index=False)
    }
    columns.update((column.name, column) for column in given or ())
    return frame.to_delayed(), pyarrow.schema(columns.values())


def _to_pandas(rows: _native.Rows) -> pandas.DataFrame:
    return pyarrow.table(rows).to_pandas(types_mapper=pandas.ArrowDtype)


def _to_arrow(part: pandas.DataFrame, schema: pyarrow.Schema) -> pyarrow.Table:
    return pyarrow.Table.from_pandas(part, schema=schema, preserve_index=False)


def _read_task(task: str, table: Table, columns: Names | None) -> pandas.DataFrame:
    # If `columns` had a default, Dask would leave it out when it wants none of them.
    return _to_pandas(table._handle.steps().read_task(task, names(columns)).rest())


def _write_part(
    table: Table, plan: str, index: int, part: pandas.DataFrame, schema: pyarrow.Schema
) -> str:
    with opened(_to_arrow(part, schema)) as rows:
        return table._handle.steps().run_write(plan, index, rows)


def _stage_part(
    table: Table, how: MergeKeywords, part: pandas.DataFrame, schema: pyarrow.Schema
) -> str:
    with opened(_to_arrow(part, schema)) as rows:
        return table._handle.steps().stage_merge(rows, how)


def _merge_task(table: Table, task: str) -> str:
    return table._handle.steps().run_merge(task)


def _optimize_task(table: Table, task: str) -> str:
    return table._handle.steps().run_optimize(task)
