//! Where a writer of files goes on.
//!
//! Its epoch counts the records of all files. If the ledger has not counted as many, they came by a
//! pipe or were stored by format 1, and are the first records of the files in their order.

use deltaic_protocol::{Result, bail};
use deltaic_records::{Data, Passed, Place, Tail, TailOptions};

use super::folders::Folders;
use super::ledger::Ledger;
use super::opening::Opening;
use super::rotation::family_of;
use crate::ingest::counted::{counted_otherwise, counted_so_far};
use crate::ingest::run::Run;

/// The writer's ledger, and whether it has just been made from a count.
pub(super) async fn ledger(data: &Data, places: &[Place], run: &Run) -> Result<(Ledger, bool)> {
    let mut ledger = Ledger::open(run).await?;
    let landed = match counted_so_far(run)? {
        Some(landed) if landed.records != ledger.header.records => landed,
        None if run.own_position().is_some() => return counted_otherwise(run),
        _ => return Ok((ledger, false)),
    };
    let mut files = Vec::new();
    for place in places {
        files.extend(place.files().await?);
    }
    files.retain(|file| file.size > 0);
    let mut all = Tail::new(data.of_files(&files), run.context(), TailOptions::default())?;
    if all.pass(landed).await? != Passed::Same {
        bail!(
            InvalidInput,
            "the input does not begin with the {} records that this writer has landed, so it is \
             another input. Run it once on the same files as before, in their order, or give it a \
             writer id of its own",
            landed.records
        );
    }
    let mut opening = Opening { ledger: &mut ledger, folders: &mut Folders::default(), data, run };
    let mut left = landed.records;
    for file in &files {
        if left == 0 {
            break;
        }
        left -= opening.open_counted(file, left).await?;
    }
    ledger.header.records = landed.records;
    if let [sole] = &files[..] {
        ledger.header.sole_family = Some(family_of(&sole.id()).to_owned());
    }
    Ok((ledger, true))
}
