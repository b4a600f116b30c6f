//! Plain files as a table: the rows and types that writing them to a new table would give.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use deltaic::{Batches, Context, Data, DataOptions, Error, ErrorKind, Result, StorageOptions};
use futures::{TryStreamExt, stream};

use crate::errors::{from_engine, into_engine};

/// Whether a location that gave `error` when it was opened as a table may be one of files.
pub(super) fn may_be_files(location: &str, error: &Error) -> bool {
    error.kind() == ErrorKind::NotFound || std::path::Path::new(location).is_file()
}

pub(super) async fn open(
    location: &str,
    options: &StorageOptions,
    context: &Context,
) -> Result<Arc<dyn TableProvider>> {
    let files = FileSet {
        location: location.to_owned(),
        options: options.clone(),
        context: context.clone(),
    };
    let schema = files.read().await?.schema();
    let partition = Arc::new(FilesPartition { files, schema: schema.clone() });
    Ok(Arc::new(StreamingTable::try_new(schema, vec![partition]).map_err(from_engine)?))
}

#[derive(Clone, Debug)]
struct FileSet {
    location: String,
    options: StorageOptions,
    context: Context,
}

impl FileSet {
    async fn read(&self) -> Result<Batches> {
        let options = DataOptions::new().storage(self.options.clone()).truncate_nanos(true);
        Data::file(&self.location).options(options).read(&self.context).await
    }
}

#[derive(Debug)]
struct FilesPartition {
    files: FileSet,
    schema: SchemaRef,
}

impl PartitionStream for FilesPartition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (files, planned) = (self.files.clone(), self.schema.clone());
        let batches = stream::once(async move {
            let batches = files.read().await?;
            if batches.schema() != planned {
                let message = "the files changed while the statement ran; run it again";
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            Ok(batches)
        });
        let batches = batches.try_flatten().map_err(into_engine);
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
