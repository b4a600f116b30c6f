//! Says what a scan reads, and starts it.

use std::fmt;
use std::ops::{RangeBounds, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::datatypes::SchemaRef;
use deltaic_expr::Expr;
use deltaic_land::Scanned;
use deltaic_protocol::TableConfig;
use deltaic_scan::{FileTask, ScanOptions, Scanner};
use deltaic_storage::TableStore;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::Batches;
use super::changes;
use super::range::VersionRange;
use crate::builders::runs_when_awaited;
use crate::{Context, Predicate, Result, Snapshot, Table, Version};

/// A read of rows, which starts when it is awaited and gives [`Batches`].
///
/// ```
/// # use deltaic::{Data, Table};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> deltaic::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let table = Table::connect(folder.path().to_string_lossy()).await?;
/// table.write(Data::csv("id,city\n1,Oslo\n2,Lima\n3,Oslo\n")).await?;
///
/// let scan = table.scan().columns(["id"]).filter("city = 'Oslo'");
/// let batches = scan.await?.into_vec().await?;
/// assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a scan does nothing until it is awaited"]
pub struct Scan {
    origin: ScanSubject,
    options: ScanOptions,
    filters: Vec<String>,
}

#[derive(Clone)]
enum ScanSubject {
    Latest(Table),
    Snapshot(Snapshot),
    Changes(Table, VersionRange),
    /// The files that some versions added.
    Appends(Table, RangeInclusive<Version>),
    #[cfg(feature = "sharing")]
    Shared(Context, ReadShared),
}

/// Starts a scan of a table on a Sharing server.
#[cfg(feature = "sharing")]
type ReadShared =
    Arc<dyn Fn(ScanOptions) -> futures::future::BoxFuture<'static, Result<Batches>> + Send + Sync>;

impl Table {
    /// Reads the newest version.
    pub fn scan(&self) -> Scan {
        Scan::new(ScanSubject::Latest(self.clone()))
    }

    /// Reads the rows that changed in a range of versions, oldest first.
    ///
    /// The table's columns are followed by `_change_type` (`insert`, `delete`, `update_preimage` or
    /// `update_postimage`), `_commit_version` and `_commit_timestamp`. A range that ends after the
    /// newest version stops there.
    ///
    /// # Errors
    /// Before any row is returned, if `delta.enableChangeDataFeed` was off in any of the versions,
    /// or a column of one of them is dropped later in the range.
    pub fn changes(&self, versions: impl RangeBounds<Version>) -> Scan {
        Scan::new(ScanSubject::Changes(self.clone(), VersionRange::new(versions)))
    }

    /// Reads the rows that versions added which removed none.
    pub(crate) fn appends(&self, versions: RangeInclusive<Version>) -> Scan {
        Scan::new(ScanSubject::Appends(self.clone(), versions))
    }
}

impl Snapshot {
    /// Reads this version.
    pub fn scan(&self) -> Scan {
        Scan::new(ScanSubject::Snapshot(self.clone()))
    }
}

/// The files of a scan of a table in a store.
pub(super) struct Listing {
    pub store: TableStore,
    pub config: Arc<TableConfig>,
    pub version: Version,
    pub options: ScanOptions,
    pub files: BoxStream<'static, Result<FileTask>>,
    /// How many files the log's statistics have ruled out so far.
    pub skipped: Arc<AtomicU64>,
    /// Only where the scan is of the table's present.
    pub scanned: Option<Scanned>,
}

impl Scan {
    /// The name by which [`columns`](Self::columns) asks for each row's stable id, on a table with
    /// row tracking.
    pub const ROW_ID: &str = deltaic_protocol::columns::ROW_ID;

    /// The name by which [`columns`](Self::columns) asks for the version that last changed each
    /// row, on a table with row tracking.
    pub const ROW_COMMIT_VERSION: &str = deltaic_protocol::columns::ROW_COMMIT_VERSION;

    #[cfg(feature = "sharing")]
    pub(crate) fn shared(context: Context, read: ReadShared) -> Self {
        Self::new(ScanSubject::Shared(context, read))
    }

    fn new(origin: ScanSubject) -> Self {
        Self { origin, options: ScanOptions::default(), filters: Vec::new() }
    }

    /// Returns only these columns, in this order. Names may be in any letter case. With none, the
    /// batches only count rows.
    ///
    /// What is not the name of a column is SQL, such as `address.city` or `payload:kind::string`,
    /// and gives a column that is named as it is written.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Returns only the rows of which a Spark SQL condition is true. Several filters must all hold.
    ///
    /// Partitions, files, row groups and pages that cannot hold such a row are not read.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.filters.push(condition.into());
        self
    }

    /// Like [`filter`](Self::filter), for a condition that is made of values.
    pub fn matching(mut self, predicate: Predicate) -> Self {
        self.options.predicate = Some(match self.options.predicate.take() {
            Some(earlier) => earlier.and(predicate.0),
            None => predicate.0,
        });
        self
    }

    /// The schema of its batches if it reads `snapshot`. It takes no request.
    pub fn schema_at(&self, snapshot: &Snapshot) -> Result<SchemaRef> {
        let snapshot = snapshot.inner();
        self.resolved_options(snapshot.store().context())?.schema(snapshot.config())
    }

    /// Stops after this many rows.
    pub fn limit(mut self, rows: u64) -> Self {
        self.options.limit = Some(rows);
        self
    }

    /// Returns variants as JSON text instead of their binary form. Such a field has the metadata
    /// `delta.type = variant`.
    pub fn variants_as_json(mut self, as_json: bool) -> Self {
        self.options.variant_json = as_json;
        self
    }

    /// Returns columns of strings as views (`Utf8View`), which are faster to decode.
    pub fn string_views(mut self, as_views: bool) -> Self {
        self.options.string_views = as_views;
        self
    }

    /// Makes every column nullable, so that files which break a NOT NULL can still be read.
    pub fn all_nullable(mut self, nullable: bool) -> Self {
        self.options.all_nullable = nullable;
        self
    }

    /// The options, with the filters parsed and the current time in them fixed.
    fn resolved_options(&self, context: &Context) -> Result<ScanOptions> {
        let mut conditions =
            self.filters.iter().map(|sql| Expr::parse(sql)).collect::<Result<Vec<_>>>()?;
        conditions.extend(self.options.predicate.clone());
        let all = conditions.into_iter().reduce(Expr::and);
        Ok(ScanOptions {
            predicate: all.map(|all| all.at_time(context.now_ms())),
            changes: matches!(self.origin, ScanSubject::Changes(..)),
            ..self.options.clone()
        })
    }

    pub(super) async fn list(&self) -> Result<Listing> {
        let (snapshot, tasks) = match &self.origin {
            ScanSubject::Latest(table) => (table.log().latest().await?, None),
            ScanSubject::Snapshot(snapshot) => (snapshot.inner().clone(), None),
            ScanSubject::Changes(table, versions) => {
                let (last, tasks) = changes::list(table.log(), *versions).await?;
                (last, Some(tasks))
            }
            ScanSubject::Appends(table, versions) => {
                let (last, tasks) = changes::list_appends(table.log(), versions.clone()).await?;
                (last, Some(tasks))
            }
            #[cfg(feature = "sharing")]
            ScanSubject::Shared(..) => deltaic_protocol::bail!(
                Unsupported,
                "a shared table cannot be planned, since its tasks would hold signed URLs; use its manifest"
            ),
        };
        let options = self.resolved_options(snapshot.store().context())?;
        let skipped = Arc::<AtomicU64>::default();
        let files = match tasks {
            Some(tasks) => stream::iter(tasks.into_iter().flatten()).map(Ok).boxed(),
            None => {
                let adds = match options.condition_on(snapshot.config()) {
                    Some(condition) => snapshot.files_counting(Some(&condition), skipped.clone()),
                    None => snapshot.files(None),
                };
                adds.map_ok(|adds| stream::iter(adds).map(|add| Ok(add.into())))
                    .try_flatten()
                    .boxed()
            }
        };
        let is_of_present = match &self.origin {
            ScanSubject::Latest(_) => true,
            ScanSubject::Snapshot(snapshot) => snapshot.was_newest(),
            _ => false,
        };
        Ok(Listing {
            store: snapshot.store().clone(),
            config: snapshot.config().clone(),
            version: snapshot.version(),
            scanned: is_of_present.then(|| Scanned { snapshot, filter: options.predicate.clone() }),
            options,
            files,
            skipped,
        })
    }

    async fn run(self) -> Result<Batches> {
        #[cfg(feature = "sharing")]
        if let ScanSubject::Shared(context, read) = &self.origin {
            return read(self.resolved_options(context)?).await;
        }
        self.list().await?.read()
    }
}

impl Listing {
    pub(super) fn read(self) -> Result<Batches> {
        let context = self.store.context().clone();
        let scanner = Scanner::new(Arc::new(self.store), context, self.config, self.options)?;
        let mut batches = Batches::new(scanner, self.files, self.version, self.skipped);
        batches.scanned = self.scanned;
        Ok(batches)
    }
}

runs_when_awaited!(Scan => Batches);

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut scan = f.debug_struct("Scan");
        scan.field("columns", &self.options.columns).field("filters", &self.filters);
        scan.finish_non_exhaustive()
    }
}
