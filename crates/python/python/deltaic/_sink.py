"""Exactly-once writes for stream processors."""

from contextlib import suppress

from deltaic import _data, _native
from deltaic._records import json_lines
from deltaic.errors import DeltaError
from deltaic.reports import WriteReport


class Sink:
    """Takes records as they come, and commits each epoch of them exactly once. See `Table.sink`.

    Threads can share it. After a flush or a commit fails or is interrupted, every call fails until
    `recover`. Leaving a `with` block drops what was not committed.
    """

    def __init__(self, native: _native.Sink) -> None:
        self._handle = native

    def __enter__(self) -> "Sink":
        return self

    def __exit__(self, *exception: object) -> None:
        # `abort` repeats an earlier failure, which concerns only records that are dropped here.
        with suppress(DeltaError):
            self._handle.abort()

    @property
    def last_epoch(self) -> int | None:
        """The writer's last committed epoch, as far as this sink has seen."""
        return self._handle.last_epoch()

    def push(self, data: _data.InMemory) -> None:
        """Adds a dictionary, several, or Arrow data. Waits while a flush holds it back.

        If it raises, part of `data` may have been added: `abort`, and push the epoch again.
        """
        first, everything = _data.items(data)
        if _data.is_arrow(first):
            for frame in everything:
                self._handle.push_arrow(frame)
        elif _data.is_path(first):
            raise TypeError("a sink takes dictionaries or Arrow data, not text or paths")
        else:
            for lines in json_lines(everything):
                self._handle.push_json(lines)

    def flush(self) -> None:
        """Writes the buffered records to files now, without committing them."""
        self._handle.flush()

    def commit(self, epoch: int) -> WriteReport:
        """Commits all that was pushed since the last epoch, or drops it if this is a replay."""
        return self._handle.commit(epoch)

    def prepare(self, epoch: int) -> str:
        """Stores all that was pushed since the last epoch, for `commit_prepared` in any process."""
        return self._handle.prepare(epoch)

    def commit_prepared(self, prepared: str) -> WriteReport:
        """Commits what `prepare` returned. Doing so again is harmless."""
        return self._handle.commit_prepared(prepared)

    def abort(self) -> None:
        """Drops what was pushed since the last epoch."""
        self._handle.abort()

    def recover(self) -> int | None:
        """Starts afresh, and returns the last committed epoch: push what comes after it again."""
        return self._handle.recover()
