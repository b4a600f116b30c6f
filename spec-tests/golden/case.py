"""Builds one golden case: a table that Spark writes, and Spark's own answers about it."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import delta_log
from operations import Operation
from peers import Refused
from peers.spark import Spark, sql_name

PLACEHOLDER_ROOT = "/case-root"

# Spark's own skipping can lose rows: it takes the bounds of a widened float column for doubles.
NO_SKIPPING = {
    "spark.databricks.delta.stats.skipping": "false",
    "spark.sql.parquet.filterPushdown": "false",
}


def write_json(file: Path, value: Any) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n")


class Case:
    def __init__(self, spark: Spark, folder: Path, description: str) -> None:
        self.spark, self.folder, self.table = spark, folder, folder / "delta"
        self.info: dict[str, Any] = {"name": folder.name, "description": description}

    def do(self, *steps: Operation | str) -> None:
        for step in steps:
            if isinstance(step, str):
                self.spark.run(self.table, step)
            else:
                self.spark.apply(self.table, step)

    def set_file_times(self, millis_by_version: dict[int, int]) -> None:
        """Git keeps no file times, so the case lists them."""
        for version, millis in millis_by_version.items():
            file = delta_log.commit_file(self.table, version)
            os.utime(file, ns=(millis * 10**6,) * 2)
            self.info.setdefault("file_times", {})[str(file.relative_to(self.table))] = millis
        self.spark.forget()

    def expect_version(self, version: int | None = None) -> None:
        """Records the rows and the metadata of a version, by default the latest."""
        name = "latest" if version is None else f"v{version}"
        as_of = "" if version is None else f" VERSION AS OF {version}"
        if not self._record(name, f"SELECT * FROM {{t}}{as_of}"):
            return
        snapshot = self.spark.snapshot(self.table, version)
        properties = self.spark.as_python(snapshot.metadata().configuration())
        metadata = {
            "version": snapshot.version(),
            "properties": dict(sorted(properties.items())),
            "min_reader_version": snapshot.protocol().minReaderVersion(),
            "min_writer_version": snapshot.protocol().minWriterVersion(),
            "num_files": snapshot.numOfFiles(),
            "domains": {
                domain.domain(): domain.configuration()
                for domain in self.spark.as_python(snapshot.domainMetadata())
                if not domain.removed()
            },
            "transactions": dict(self.spark.as_python(snapshot.transactions())),
            "oracle": {"metadata": ["spark"], "rows": ["spark"]},
        }
        write_json(self.folder / "expected" / name / "table_version_metadata.json", metadata)

    def expect_query(self, name: str, **query: Any) -> None:
        """Records a read with any of `timestamp`, `where` and `columns`."""
        columns = [f"{column} AS `{column}`" for column in query.get("columns", [])]
        sql = f"SELECT {', '.join(columns) or '*'} FROM {{t}}"
        if "timestamp" in query:
            sql += f" TIMESTAMP AS OF '{query['timestamp']}'"
        if "where" in query:
            sql += f" WHERE {query['where']}"
        self._record(f"query_{name}", sql)
        write_json(self.folder / "expected" / f"query_{name}" / "query.json", query)

    def expect_changes(self, first: int, last: int) -> None:
        name = f"changes_{first}_{last}"
        feed = f"table_changes('{sql_name(self.table)}', {first}, {last})"
        if self._record(name, f"SELECT * EXCEPT (_commit_timestamp) FROM {feed}"):
            write_json(self.folder / "expected" / name / "oracle.json", {"rows": ["spark"]})

    def _record(self, name: str, sql: str) -> bool:
        """Keeps Spark's rows, or else its refusal. Returns whether there were rows."""
        folder = self.folder / "expected" / name
        try:
            with self.spark.configured(NO_SKIPPING):
                rows: pa.Table = self.spark.query(sql, self.table)
        except Refused as refusal:
            reason = str(refusal).splitlines()[0].replace(str(self.folder), "")
            print(f"  {name} is a refusal: {reason}")
            write_json(folder / "error.json", {"reason": reason})
            return False
        (folder / "table_content").mkdir(parents=True)
        pq.write_table(rows, folder / "table_content/part-0.parquet", store_schema=False)
        return True

    def save(self, destination: Path) -> None:
        """Moves the case, without Hadoop's side files and without the path it was made at."""
        for side_file in list(self.folder.rglob(".*.crc")):
            side_file.unlink()
        root = str(self.folder).encode()
        for commit in (self.table / "_delta_log").glob("*.json"):
            if root in (text := commit.read_bytes()):
                commit.write_bytes(text.replace(root, PLACEHOLDER_ROOT.encode()))
                self.info["relocate"] = PLACEHOLDER_ROOT
        write_json(self.folder / "test_case_info.json", self.info)
        leaks = [f for f in self.folder.rglob("*") if f.is_file() and root in f.read_bytes()]
        if leaks:
            raise RuntimeError(f"these files name the folder they were made in: {leaks}")
        shutil.rmtree(destination, ignore_errors=True)
        shutil.move(self.folder, destination)
