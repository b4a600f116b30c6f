//! Checks a table against the protocol.

use deltaic_maintain::verify::{Verification, VerifyOptions, verify};

use crate::builders::runs_when_awaited;
use crate::{Result, Table};

/// Checks a table when awaited: see [`Table::verify`].
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is awaited"]
pub struct Verify {
    table: Table,
    data: bool,
}

impl Table {
    /// Checks commits, checkpoints and checksums against the protocol and each other, and that the
    /// newest version's files exist with their sizes. It changes nothing.
    ///
    /// Damage is a finding, not an error. A table too damaged to [`open`](Self::open) can be
    /// checked through [`connect`](Self::connect).
    ///
    /// ```no_run
    /// # async fn example() -> deltaic::Result<()> {
    /// let table = deltaic::Table::connect("sales").await?;
    /// for finding in table.verify().data(true).await?.findings {
    ///     println!("{finding}");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn verify(&self) -> Verify {
        Verify { table: self.clone(), data: false }
    }
}

impl Verify {
    /// Also reads every row, to check statistics and deletion vectors.
    pub fn data(self, data: bool) -> Self {
        Self { data, ..self }
    }

    async fn run(self) -> Result<Verification> {
        let log = self.table.log();
        let options = VerifyOptions { data: self.data, catalog_tail: log.catalog_tail().await? };
        verify(log.store(), options).await
    }
}

runs_when_awaited!(Verify => Verification);
