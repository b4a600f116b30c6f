//! An epoch whose files are stored, and which any process can commit.

use std::sync::Arc;

use deltaic_land::{CommitOptions, Fixed, Landing, Staged, Start, TableLog};
use deltaic_protocol::{Action, Result, TableConfig};
use deltaic_write::Written;
use serde::{Deserialize, Serialize};

use crate::write::{Draft, Settings, WriteReport, Writing};

/// The first half of a two-phase commit. It is stored data: fields may be added, with a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PreparedEpoch {
    pub change: Staged,
    /// The counts to report once it is committed.
    pub report: WriteReport,
    /// Only of an append, which can be fitted to a table that has changed since.
    pub written_for: Option<WrittenFor>,
}

/// The table that an append's files were written for, as its protocol and metadata actions.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct WrittenFor {
    /// `None` if the append creates the table.
    pub before: Option<Arc<TableConfig>>,
    pub after: Arc<TableConfig>,
    pub may_add_columns: bool,
}

impl PreparedEpoch {
    /// `landing` has the epoch.
    pub async fn of_draft(log: &TableLog, draft: Draft, landing: Landing) -> Result<Self> {
        let (transaction, report) = Writing::appending(&draft);
        let base = if draft.base.is_some() { log.known() } else { None };
        let landing = Landing { files: draft.files(), ..landing };
        let change = landing.prepare(log, base.as_ref(), &mut Fixed(transaction)).await?;
        let may_add_columns = draft.settings.evolve;
        let written_for = WrittenFor { before: draft.base, after: draft.config, may_add_columns };
        Ok(Self { change, report, written_for: Some(written_for) })
    }

    /// Its files are never deleted here: a copy of it may have been committed, or may yet be.
    pub async fn commit(&self, log: &TableLog, options: CommitOptions) -> Result<WriteReport> {
        let landing = self.change.landing(options);
        let Some(written_for) = &self.written_for else {
            let outcome = landing.run(log, &mut Fixed(self.change.transaction.clone())).await?;
            return Ok(self.report.clone().after(&outcome));
        };
        let landing = Landing { start: Start::Latest, ..landing };
        Writing::of_draft(log, self.draft(written_for), None).land(landing).await
    }

    fn draft(&self, written_for: &WrittenFor) -> Draft {
        let WrittenFor { before, after, may_add_columns } = written_for.clone();
        let (rows, bytes) = (self.report.rows_written, self.report.bytes_written);
        let mut written = Written { rows, bytes, ..Written::default() };
        for action in self.change.transaction.actions.clone() {
            if let Action::Add(add) = action {
                written.adds.push(add);
            }
        }
        let settings = Settings {
            evolve: may_add_columns,
            partition_by: Some(after.partition_columns().to_vec()).filter(|by| !by.is_empty()),
            ..Settings::default()
        };
        Draft {
            written,
            rejected: self.report.rows_rejected,
            ..Draft::empty(settings, before, after)
        }
    }
}
