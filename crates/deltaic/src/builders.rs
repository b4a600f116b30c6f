//! What several builders have in common: running when they are awaited, and some setters.

/// Makes awaiting a builder call its `async fn run(self) -> Result<$output>`.
macro_rules! runs_when_awaited {
    ($builder:ty => $output:ty) => {
        impl IntoFuture for $builder {
            type Output = $crate::Result<$output>;
            type IntoFuture = futures::future::BoxFuture<'static, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.run())
            }
        }
    };
}
pub(crate) use runs_when_awaited;

/// The setters of every operation that commits, on its field `landing`.
macro_rules! commit_setters {
    () => {
        /// Commits only if the table is still at `version`, the one that the caller read. Otherwise
        /// the error is a `Conflict`, and nothing is run again. A stream asks it of its first commit.
        pub fn if_version(mut self, version: $crate::Version) -> Self {
            self.landing.options.if_version = Some(version);
            self
        }

        /// Leaves a note in the history, as the commit's `userMetadata`.
        pub fn note(mut self, note: impl Into<String>) -> Self {
            self.landing.options.note = Some(note.into());
            self
        }

        /// Adds a field of the caller's own to the commit's `commitInfo`, which the history shows.
        pub fn meta(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
            self.landing.options.meta.insert(key.into(), value.into());
            self
        }

        /// How long to go on after conflicts with other writers, in place of the table handle's
        /// time. With zero, the first conflict is an error.
        pub fn conflict_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.landing.options.conflict_timeout = Some(timeout);
            self
        }
    };
}
pub(crate) use commit_setters;

/// The setters of every operation that makes a missing table, on its field `settings`.
macro_rules! table_setters {
    () => {
        /// Partitions a new table by these columns. An existing table must have the same.
        pub fn partition_by(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.settings.partition_by = Some(columns.into_iter().map(Into::into).collect());
            self
        }

        /// Sets a property of a new table. An existing table must have the same value.
        pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
            self.settings.properties.push((key.into(), value.into()));
            self
        }
    };
}
pub(crate) use table_setters;

/// The setters of every operation that writes new rows, on its field `settings`.
macro_rules! write_setters {
    () => {
        /// Adds the columns that the table lacks, as nullable, in the same commit as their rows.
        /// Without it, such a column is an error.
        pub fn evolve(mut self, evolve: bool) -> Self {
            self.settings.evolve = evolve;
            self
        }

        /// Closes a file at about this size: by default `delta.targetFileSize`, or 256 MiB.
        pub fn target_file_size(mut self, bytes: u64) -> Self {
            self.settings.target_file_size = Some(bytes);
            self
        }

        /// Closes a file at this many rows.
        pub fn max_rows_per_file(mut self, rows: u64) -> Self {
            self.settings.max_rows_per_file = Some(rows);
            self
        }

        /// Whether to log each file's bounds and null counts, which readers skip files by.
        /// They are on by default; the row count is logged in any case.
        pub fn statistics(mut self, statistics: bool) -> Self {
            self.settings.no_statistics = !statistics;
            self
        }
    };
}
pub(crate) use write_setters;
