//! Files, folders, globs and URLs. Each record lands once, whenever its file comes and however it grows.
//!
//! A listing is held against the `ledger`, and `opening` looks into each file that is new or has
//! changed. A local file that keeps growing stays open as a log, until it is rotated or falls quiet.

mod folders;
mod gathered;
mod ledger;
mod opening;
mod resume;
mod rotation;
mod watch;

use async_trait::async_trait;
use deltaic_protocol::Result;
use deltaic_records::{Data, Place};

use self::watch::Watch;
use super::run::Run;
use super::source::{Delivery, Source};

pub(super) struct FileSource {
    /// Until it is opened.
    input: Option<(Data, Vec<Place>)>,
    watch: Option<Watch>,
}

impl FileSource {
    pub fn new(data: Data, places: Vec<Place>) -> Self {
        Self { input: Some((data, places)), watch: None }
    }
}

#[async_trait]
impl Source for FileSource {
    async fn next(&mut self, run: &Run) -> Result<Option<Delivery>> {
        if let Some((data, places)) = self.input.take() {
            run.check_starts_at_beginning()?;
            let (ledger, has_migrated) = resume::ledger(&data, &places, run).await?;
            let watch = self.watch.insert(Watch::new(data, places, ledger, run));
            if has_migrated {
                return watch.deliver(run).await.map(Some);
            }
        }
        match &mut self.watch {
            Some(watch) => watch.next(run).await,
            None => Ok(None),
        }
    }
}
