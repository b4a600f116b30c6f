"""A table and its operations."""

import os
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, overload

from deltaic import _native, reports
from deltaic._arguments import (
    Changelog,
    Credentials,
    Mode,
    Names,
    Properties,
    SchemaMode,
    moment_ms,
    names,
    provider,
)
from deltaic._data import ArrowSchema, Data, opened
from deltaic._kafka import Kafka
from deltaic._options import (
    ChangeKeywords,
    CommitOptions,
    ConnectKeywords,
    CreateKeywords,
    CreatingKeywords,
    IngestKeywords,
    MergeKeywords,
    OptimizeKeywords,
    SinkKeywords,
    SinkOptions,
    VacuumKeywords,
    WriteKeywords,
    with_storage,
)
from deltaic._scan import Scan
from deltaic._schema import Column, Schema
from deltaic._sink import Sink
from deltaic.errors import InvalidInputError

if TYPE_CHECKING:
    import pyarrow.dataset
    from typing_extensions import Unpack


class Table:
    """A Delta table at a path, a URL, `uc://catalog.schema.table` or `glue://database.table`.

    Each operation starts from the newest version, unless `version` or `timestamp` pins the table to
    an earlier one, for reading. With `must_exist=False`, the first write or `create` makes it.

    `credentials` is a function that supplies credentials which expire. `memory_budget` is in bytes.
    An operation that loses conflicts is run again for `conflict_timeout`, ten minutes by default.
    Each one that commits takes the keywords of `CommitOptions`.

    A table works from threads and after `fork`. It can be pickled, its `storage_options` included.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        version: int | None = None,
        timestamp: datetime | str | None = None,
        storage_options: Properties | None = None,
        credentials: Callable[[], Credentials] | None = None,
        must_exist: bool = True,
        threads: int | None = None,
        memory_budget: int | None = None,
        conflict_timeout: timedelta | None = None,
    ) -> None:
        if version is not None and timestamp is not None:
            raise InvalidInputError("give a version or a timestamp, not both")
        self._location = os.fspath(location)
        self._options, self._credentials = dict(storage_options or {}), credentials
        self._keywords = ConnectKeywords(
            storage_options=self._options,
            threads=threads,
            memory_budget=memory_budget,
            conflict_timeout=conflict_timeout,
        )
        self._connection: tuple[int, _native.Table] | None = None
        if "://" not in self._location:
            # Another process may have another working directory.
            self._location = self.url
        self._pinned = version
        if timestamp is not None:
            self._pinned = self._handle.snapshot(None, moment_ms(timestamp)).version()
        elif must_exist:
            self._snapshot()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_connection": None}

    def __repr__(self) -> str:
        pinned = "" if self._pinned is None else f", version={self._pinned}"
        return f"Table({self.url!r}{pinned})"

    @property
    def _handle(self) -> _native.Table:
        """Connects anew after a fork or a pickle, since threads and sockets survive neither."""
        if self._connection is None or self._connection[0] != os.getpid():
            ask = provider(self._credentials) if self._credentials else None
            table = _native.Table.connect(self._location, ask, self._keywords)
            self._connection = (os.getpid(), table)
        return self._connection[1]

    @property
    def _newest(self) -> _native.Table:
        if self._pinned is not None:
            raise InvalidInputError(
                f"the table is pinned to version {self._pinned}; open it without one to change it"
            )
        return self._handle

    def _snapshot(self) -> _native.Snapshot:
        return self._handle.snapshot(self._pinned, None)

    @property
    def url(self) -> str:
        """The URL of the table's root."""
        return self._handle.url()

    def exists(self) -> bool:
        """Whether the table has been created."""
        return self._handle.exists()

    def version(self) -> int:
        """The newest version, or the pinned one."""
        return self._snapshot().version()

    def schema(self) -> Schema:
        """The columns, with their types, defaults and comments."""
        snapshot = self._snapshot()
        columns = tuple(Column(**column) for column in snapshot.columns())
        return Schema(columns, snapshot.empty())

    def metadata(self) -> reports.Metadata:
        """The id, protocol, partition columns, properties and metadata domains."""
        return self._snapshot().metadata()

    def describe(self) -> dict[str, Any]:
        """Columns, features, size, rows and advice, as `deltaic describe --json`."""
        return self._snapshot().describe()

    def files(self, filter: str | None = None) -> list[reports.DataFile]:
        """The live data files, or those that may hold a row for which the SQL `filter` is true."""
        return self._snapshot().files(filter)

    def history(self, limit: int | None = None) -> list[dict[str, Any]]:
        """Each version's `commitInfo` with its `version`, newest first."""
        return self._handle.history(limit)

    def last_epoch(self, writer_id: str) -> int | None:
        """The last epoch that a writer committed."""
        return self._handle.last_epoch(writer_id)

    def scan(
        self,
        columns: Names | None = None,
        *,
        filter: str | None = None,
        limit: int | None = None,
        variants_as_json: bool = False,
    ) -> Scan:
        """The rows of the version that is current now. `filter` is Spark SQL."""
        return Scan(self._snapshot().scan(), names(columns), filter, limit, variants_as_json)

    def to_pyarrow_dataset(self) -> "pyarrow.dataset.Dataset":
        """The table's rows as they are now, for DuckDB and others that push filters down."""
        return self.scan().to_pyarrow_dataset()

    def changes(
        self,
        starting_version: int | datetime,
        ending_version: int | None = None,
        *,
        columns: Names | None = None,
        filter: str | None = None,
        variants_as_json: bool = False,
    ) -> Scan:
        """The change data feed of these versions, both included. The first may be a time."""
        if isinstance(starting_version, datetime):
            starting_version = self._handle.first_version_since(moment_ms(starting_version) or 0)
        last = self.version() if ending_version is None else ending_version
        origin = self._handle.changes(starting_version, last)
        return Scan(origin, names(columns), filter, None, variants_as_json)

    def create(
        self,
        schema: str | ArrowSchema,
        *,
        partition_by: Names | None = None,
        cluster_by: Names | None = None,
        configuration: Properties | None = None,
        name: str | None = None,
        description: str | None = None,
        exist_ok: bool = False,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.CreateReport:
        """Creates the table with no rows, from Spark's DDL or an Arrow schema."""
        keywords = CreateKeywords(
            partition_by=partition_by,
            cluster_by=cluster_by,
            configuration=configuration,
            name=name,
            description=description,
            exist_ok=exist_ok,
            **commit,
        )
        return self._newest.create(schema, keywords)

    def write(
        self,
        data: Data,
        *,
        mode: Mode = "append",
        partition_by: Names | None = None,
        schema_mode: SchemaMode | None = None,
        predicate: str | None = None,
        replace_partitions: bool = False,
        configuration: Properties | None = None,
        writer_id: str | None = None,
        epoch: int | None = None,
        target_file_size: int | None = None,
        max_rows_per_file: int | None = None,
        statistics: bool = True,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.WriteReport:
        """Writes rows in one commit, creating the table if there is none.

        `data` is Arrow data, dictionaries, an iterable of either, files, or a `Source`.
        An overwrite replaces all rows, those for which the SQL `predicate` is true, or the
        partitions that the new rows fall into. `schema_mode="merge"` adds new columns.
        The write is skipped if `writer_id` has reached `epoch`.
        """
        keywords = WriteKeywords(
            mode=mode,
            partition_by=partition_by,
            schema_mode=schema_mode,
            predicate=predicate,
            replace_partitions=replace_partitions,
            configuration=configuration,
            writer_id=writer_id,
            epoch=epoch,
            target_file_size=target_file_size,
            max_rows_per_file=max_rows_per_file,
            statistics=statistics,
            **commit,
        )
        with opened(data, self._options) as rows:
            return self._newest.write(rows, keywords)

    def ingest(
        self,
        data: "Data | Kafka | Table",
        *,
        writer_id: str | None = None,
        rows_per_commit: int = 50_000,
        position_column: str | None = None,
        partition_by: Names | None = None,
        schema_mode: SchemaMode | None = None,
        configuration: Properties | None = None,
        changelog: Changelog | None = None,
        compact: bool = False,
        follow: bool = False,
        interval: timedelta | None = None,
        start: Literal["earliest", "latest"] | int | datetime = "earliest",
        on_commit: Callable[[reports.IngestCommit], object] | None = None,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.IngestReport:
        """Lands files, Kafka or another table, a commit a batch, and calls `on_commit` after each.

        With a `writer_id`, a rerun adds only what is missing; a new one begins a topic or a table
        at `start`. With `follow` it waits for more until it is interrupted. No record waits longer
        than `interval` for its commit. With a `changelog`, the records are changes to apply.
        """
        keywords = IngestKeywords(
            writer_id=writer_id,
            rows_per_commit=rows_per_commit,
            position_column=position_column,
            partition_by=partition_by,
            schema_mode=schema_mode,
            configuration=configuration,
            changelog=changelog,
            compact=compact,
            follow=follow,
            interval=interval,
            start=None if isinstance(start, datetime) else start,
            start_ms=moment_ms(start) if isinstance(start, datetime) else None,
            on_commit=on_commit,
            **commit,
        )
        if isinstance(data, str) and data.startswith("kafka://"):
            data = Kafka(data)
        if isinstance(data, Kafka):
            return self._newest.ingest_kafka(with_storage(data._keywords, self._options), keywords)
        if isinstance(data, Table):
            return self._newest.ingest_table(data._newest, keywords)
        with opened(data, self._options, read_once=True) as rows:
            return self._newest.ingest(rows, keywords)

    def sink(
        self,
        writer_id: str,
        *,
        partition_by: Names | None = None,
        schema_mode: SchemaMode | None = None,
        configuration: Properties | None = None,
        changelog: Changelog | None = None,
        flush_rows: int = 50_000,
        flush_bytes: int = 64 << 20,
        flush_interval: timedelta | None = None,
        compact: bool = False,
        **options: "Unpack[SinkOptions]",
    ) -> Sink:
        """Opens an exactly-once sink. `writer_id` should stay the same across restarts.

        It takes the keywords of `DataOptions`, such as `schema` and `rejects`.
        """
        keywords = SinkKeywords(
            partition_by=partition_by,
            schema_mode=schema_mode,
            configuration=configuration,
            changelog=changelog,
            flush_rows=flush_rows,
            flush_bytes=flush_bytes,
            flush_interval=flush_interval,
            compact=compact,
            **options,
        )
        return Sink(self._newest.sink(writer_id, with_storage(keywords, self._options)))

    def merge(
        self,
        source: Data,
        on: Names | None = None,
        *,
        predicate: str | None = None,
        when: Names | None = None,
        schema_mode: SchemaMode | None = None,
        partition_by: Names | None = None,
        configuration: Properties | None = None,
        writer_id: str | None = None,
        epoch: int | None = None,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.ChangeReport:
        """Merges `source` by the key columns `on`, or by an SQL `predicate` on `t` and `s`.

        Each of `when` is a clause of SQL's MERGE without the word WHEN, such as
        `"MATCHED AND s.gone THEN DELETE"`. With none, it is an upsert.
        A missing table is created, with `partition_by` and `configuration`.
        """
        merge = MergeKeywords(on=on, predicate=predicate, when=when, schema_mode=schema_mode)
        change = CreatingKeywords(
            partition_by=partition_by,
            configuration=configuration,
            writer_id=writer_id,
            epoch=epoch,
            **commit,
        )
        with opened(source, self._options) as rows:
            return self._newest.merge(rows, merge, change)

    def apply(
        self,
        changes: Data,
        changelog: Changelog,
        *,
        schema_mode: SchemaMode | None = None,
        partition_by: Names | None = None,
        configuration: Properties | None = None,
        writer_id: str | None = None,
        epoch: int | None = None,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.ChangeReport:
        """Applies inserts, updates and deletes in one commit. A missing table is created."""
        change = CreatingKeywords(
            partition_by=partition_by,
            configuration=configuration,
            writer_id=writer_id,
            epoch=epoch,
            **commit,
        )
        with opened(changes, self._options) as rows:
            return self._newest.apply(rows, changelog, schema_mode, change)

    def delete(
        self,
        predicate: str,
        *,
        writer_id: str | None = None,
        epoch: int | None = None,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.ChangeReport:
        """Deletes the rows for which the SQL `predicate` is true."""
        change = ChangeKeywords(writer_id=writer_id, epoch=epoch, **commit)
        return self._newest.delete(predicate, change)

    def update(
        self,
        updates: Mapping[str, str],
        *,
        predicate: str = "true",
        writer_id: str | None = None,
        epoch: int | None = None,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.ChangeReport:
        """Sets columns to SQL expressions, as in `{"price": "price * 2"}`. Both sides are SQL."""
        assignments = [f"{column} = {value}" for column, value in updates.items()]
        change = ChangeKeywords(writer_id=writer_id, epoch=epoch, **commit)
        return self._newest.update(assignments, predicate, change)

    @overload
    def optimize(
        self,
        *,
        z_order_by: Names | None = None,
        filter: str | None = None,
        target_size: int | None = None,
        dry_run: Literal[False] = False,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.OptimizeReport: ...

    @overload
    def optimize(
        self,
        *,
        z_order_by: Names | None = None,
        filter: str | None = None,
        target_size: int | None = None,
        dry_run: Literal[True],
        **commit: "Unpack[CommitOptions]",
    ) -> reports.OptimizePlan: ...

    def optimize(
        self,
        *,
        z_order_by: Names | None = None,
        filter: str | None = None,
        target_size: int | None = None,
        dry_run: bool = False,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.OptimizeReport | reports.OptimizePlan:
        """Merges small files, clusters, and purges deleted rows, in the partitions of `filter`."""
        keywords = OptimizeKeywords(
            filter=filter, z_order_by=z_order_by, target_size=target_size, **commit
        )
        if dry_run:
            return self._newest.plan_optimize(keywords)
        return self._newest.optimize(keywords)

    def vacuum(
        self, *, retain: timedelta | None = None, force: bool = False, dry_run: bool = False
    ) -> reports.VacuumReport:
        """Deletes files that no version within `retain` needs. Below the table's, add `force`."""
        return self._newest.vacuum(VacuumKeywords(retain=retain, force=force, dry_run=dry_run))

    def restore(
        self,
        target: int | datetime | str,
        *,
        force: bool = False,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.RestoreReport:
        """Makes a new version with the rows and schema of an earlier version or time.

        If vacuum may take a file that it needs, by the table's retention, add `force`.
        """
        if not isinstance(target, int):
            target = self._handle.snapshot(None, moment_ms(target)).version()
        return self._newest.restore(target, force, commit)

    def convert(
        self,
        *,
        partition_schema: str | None = None,
        properties: Properties | None = None,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.ConvertReport:
        """Makes the Parquet files at this location a table, in place.

        `partition_schema` is DDL such as `"year INT"`. Without it, the folders' types are inferred.
        """
        return self._newest.convert(partition_schema, properties or {}, commit)

    def clone(
        self,
        target: "Table | str | os.PathLike[str]",
        *,
        version: int | None = None,
        shallow: bool = False,
        force: bool = False,
        **commit: "Unpack[CommitOptions]",
    ) -> reports.CloneReport:
        """Copies the table, or brings an earlier copy up to date. `shallow` copies no file.

        If the rows of that copy were changed meanwhile, add `force`. A target that needs other
        storage options is given as a `Table` with `must_exist=False`.
        """
        if not isinstance(target, Table):
            target = Table(
                target,
                storage_options=self._options,
                credentials=self._credentials,
                must_exist=False,
            )
        version = self._pinned if version is None else version
        return self._handle.clone_to(target._newest, version, shallow, force, commit)

    def purge(
        self, *, force: bool = False, **commit: "Unpack[CommitOptions]"
    ) -> reports.PurgeReport:
        """Erases deleted rows, dropped columns and history. Without `force`, says the cost."""
        return self._newest.purge(force, commit)

    def repair(
        self, *, force: bool = False, **commit: "Unpack[CommitOptions]"
    ) -> reports.RepairReport:
        """Lists the files that the table has lost, and with `force` gives up their rows."""
        return self._newest.repair(force, commit)

    def alter(self, *clauses: str, **commit: "Unpack[CommitOptions]") -> reports.AlterReport:
        """Runs clauses of Spark's ALTER TABLE, such as `"DROP COLUMN note"`, in one commit."""
        return self._newest.alter(list(clauses), commit)

    def set_properties(
        self, properties: Properties, **commit: "Unpack[CommitOptions]"
    ) -> reports.AlterReport:
        """Sets table properties."""
        return self._newest.set_properties(properties, commit)

    def set_domain(
        self, name: str, configuration: str | None, **commit: "Unpack[CommitOptions]"
    ) -> reports.AlterReport:
        """Sets a metadata domain, or with None removes it."""
        return self._newest.set_domain(name, configuration, commit)

    def checkpoint(self) -> dict[str, Any]:
        """Writes a checkpoint now, and cleans up the expired part of the log."""
        return self._newest.checkpoint()

    def verify(self, *, data: bool = False) -> reports.Verification:
        """Checks the table against the protocol; with `data`, its statistics against its rows."""
        return self._handle.verify(data)


def write(
    table: str | os.PathLike[str] | Table,
    data: Data,
    *,
    storage_options: Properties | None = None,
    **options: "Unpack[WriteKeywords]",
) -> reports.WriteReport:
    """Writes rows, creating the table if there is none. `options` are those of `Table.write`."""
    return resolve(table, storage_options).write(data, **options)


def resolve(table: str | os.PathLike[str] | Table, storage_options: Properties | None) -> Table:
    if not isinstance(table, Table):
        return Table(table, storage_options=storage_options, must_exist=False)
    if storage_options is not None:
        raise InvalidInputError("a Table has its storage options already")
    return table
