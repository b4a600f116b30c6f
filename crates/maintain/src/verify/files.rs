//! Checks that the newest version's files are there, as the log describes them.

use std::collections::{HashMap, HashSet};

use deltaic_log::{Snapshot, if_found};
use deltaic_protocol::{Add, FileId, LogPath, Result, Version};
use deltaic_storage::TableStore;
use futures::{StreamExt, TryStreamExt, stream};

use super::report::{Place, Rule, Verification};
use super::rows::RowChecker;
use super::state::TableState;

const LOOKS_IN_FLIGHT: usize = 32;

/// A stored vector has a length before it and a checksum after it.
const VECTOR_FRAME_BYTES: u64 = 8;

pub(super) async fn check_files(
    snapshot: &Snapshot,
    state: Option<&TableState>,
    data: bool,
    report: &mut Verification,
) -> Result<()> {
    let store = snapshot.store();
    let rows = data.then(|| RowChecker::new(snapshot)).transpose()?;
    let in_flight = if data { store.context().threads() + 1 } else { LOOKS_IN_FLIGHT };
    let added_in = |add: &Add| {
        state.and_then(|state| state.find(add)).map_or(snapshot.version(), |file| file.added_in)
    };
    let mut row_ids = Vec::new();
    let mut batches = snapshot.files(None);
    while let Some(batch) = batches.try_next().await? {
        if snapshot.config().assigns_row_ids() {
            row_ids.extend(batch.iter().filter_map(RowIdRange::of));
        }
        let checks: Vec<_> =
            batch.iter().map(|add| check_file(store, add, added_in(add), rows.as_ref())).collect();
        let mut checked = stream::iter(checks).buffered(in_flight);
        while let Some(found) = checked.try_next().await? {
            report.merge(found);
        }
    }
    report_overlaps(snapshot, row_ids, added_in, report).await
}

/// The row ids of one file. Only a hash of its path is held, as a table may have millions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowIdRange {
    first: i64,
    end: i64,
    file: FileId,
}

impl RowIdRange {
    fn of(add: &Add) -> Option<Self> {
        let first = add.base_row_id?;
        let rows = add.num_records().filter(|rows| *rows > 0)?;
        Some(Self { first, end: first.saturating_add_unsigned(rows), file: add.id() })
    }
}

async fn report_overlaps(
    snapshot: &Snapshot,
    mut row_ids: Vec<RowIdRange>,
    added_in: impl Fn(&Add) -> Version,
    report: &mut Verification,
) -> Result<()> {
    row_ids.sort_unstable();
    let overlaps = || row_ids.windows(2).filter(|pair| pair[0].end > pair[1].first);
    let at_fault: HashSet<_> = overlaps().flatten().map(|range| range.file).collect();
    let mut named = HashMap::new();
    let mut batches = snapshot.files(None);
    while named.len() < at_fault.len()
        && let Some(batch) = batches.try_next().await?
    {
        let batch = batch.iter().filter(|add| at_fault.contains(&add.id()));
        named.extend(batch.map(|add| (add.id(), (add.path.to_string(), added_in(add)))));
    }
    for pair in overlaps() {
        if let (Some((earlier, _)), Some((later, version))) =
            (named.get(&pair[0].file), named.get(&pair[1].file))
        {
            let message = format!("its row id {} is one of {earlier} too", pair[1].first);
            report.add(Place { version: *version, file: later }, Rule::RowTracking, message);
        }
    }
    Ok(())
}

async fn check_file(
    store: &TableStore,
    add: &Add,
    version: Version,
    rows: Option<&RowChecker>,
) -> Result<Verification> {
    let mut report = Verification { files: 1, ..Verification::default() };
    let at = Place { version, file: &add.path.to_string() };
    match report.read(at, Rule::MissingFile, size_of(store, &add.path).await)? {
        Some(None) => report.add(at, Rule::MissingFile, "the data file does not exist"),
        Some(Some(size)) if size != add.size => {
            let message = format!("it has {size} bytes, but the log says {}", add.size);
            report.add(at, Rule::FileSize, message);
        }
        _ => {}
    }
    if let Some(vector) = &add.deletion_vector
        && let Some(Some(path)) = report.read(at, Rule::DeletionVector, vector.path())?
    {
        let end = u64::from(vector.offset.unwrap_or(1))
            + u64::from(vector.size_in_bytes)
            + VECTOR_FRAME_BYTES;
        let at = Place { version, file: &path.to_string() };
        match report.read(at, Rule::MissingFile, size_of(store, &path).await)? {
            Some(None) => {
                let message = format!("the deletion vector of {} does not exist", add.path);
                report.add(at, Rule::MissingFile, message);
            }
            Some(Some(size)) if size < end => {
                let message =
                    format!("it has {size} bytes, but the vector of {} ends at {end}", add.path);
                report.add(at, Rule::FileSize, message);
            }
            _ => {}
        }
    }
    if let Some(rows) = rows
        && report.is_sound()
    {
        rows.check(at, add, &mut report).await?;
    }
    Ok(report)
}

async fn size_of(store: &TableStore, path: &LogPath) -> Result<Option<u64>> {
    if_found(store.file(path, None)?.size().await)
}
