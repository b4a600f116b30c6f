//! The checks of one `expected/` folder: rows, metadata, changes, or a refusal.

use std::fs::File;
use std::path::Path;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use deltaic::{Context, ErrorKind, Snapshot, Table, Version};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::case::{Case, entries, read_json, strings};
use crate::compare::Rows;
use crate::{Outcome, Result};

/// What an `expected/` folder asks of the table.
#[derive(Default)]
struct Question {
    version: Option<Version>,
    timestamp_ms: Option<i64>,
    condition: Option<String>,
    columns: Option<Vec<String>>,
    changes: Option<(Version, Version)>,
}

impl Question {
    fn of(name: &str, expected: &Path) -> Result<Self> {
        let mut question = Self::default();
        if let Some((from, to)) =
            name.strip_prefix("changes_").and_then(|range| range.split_once('_'))
        {
            question.changes = Some((from.parse()?, to.parse()?));
        } else if name.starts_with("query_") {
            let query = read_json(&expected.join("query.json"))?;
            question.version = query["version"].as_u64();
            let timestamp = query["timestamp"].as_str().map(deltaic::text::parse_timestamp);
            question.timestamp_ms = timestamp.transpose()?;
            question.condition = query["where"].as_str().map(str::to_owned);
            question.columns = strings(&query["columns"]);
        } else if name != "latest" {
            question.version =
                Some(name.strip_prefix('v').ok_or("an unknown kind of check")?.parse()?);
        }
        Ok(question)
    }

    fn is_plain(&self) -> bool {
        self.changes.is_none() && self.condition.is_none() && self.columns.is_none()
    }
}

struct Check<'a> {
    case: &'a Case,
    expected: &'a Path,
    context: &'a Context,
    question: Question,
}

pub async fn all(case: &Case, expected: &Path, context: &Context) -> Vec<Outcome> {
    let name = expected.file_name().unwrap_or_default().to_string_lossy();
    let outcome = |kind: &str, result: Result<()>| Outcome {
        name: format!("{}/{name} {kind}", case.name),
        failure: result.err().map(|failure| failure.to_string()),
    };
    let check = match Question::of(&name, expected) {
        Ok(question) => Check { case, expected, context, question },
        Err(error) => return vec![outcome("layout", Err(error))],
    };
    let mut outcomes = Vec::new();
    if expected.join("error.json").exists() {
        outcomes.push(outcome("refusal", check.refusal().await));
    }
    if expected.join("table_version_metadata.json").exists() {
        outcomes.push(outcome("metadata", check.metadata().await));
    }
    if expected.join("table_content").exists() {
        outcomes.push(outcome("rows", check.rows().await));
        // A case's conditions and names of columns are in Spark's SQL.
        #[cfg(feature = "sql")]
        if check.question.condition.is_none() && check.question.columns.is_none() {
            outcomes.push(outcome("rows in DataFusion", check.provided_rows().await));
        }
    }
    if outcomes.is_empty() {
        outcomes.push(outcome("layout", Err("the folder expects nothing".into())));
    }
    outcomes
}

impl Check<'_> {
    /// A new handle, so that no check gains from what another has read.
    async fn table(&self) -> deltaic::Result<Table> {
        let location = self.case.root.join("delta");
        Table::at(location.to_string_lossy()).context(self.context.clone()).connect().await
    }

    async fn snapshot(&self) -> deltaic::Result<Snapshot> {
        let table = self.table().await?;
        match (self.question.version, self.question.timestamp_ms) {
            (Some(version), _) => table.snapshot_at(version).await,
            (_, Some(time)) => table.snapshot_as_of(time).await,
            _ => table.snapshot().await,
        }
    }

    async fn read(&self) -> deltaic::Result<(SchemaRef, Vec<RecordBatch>)> {
        let mut scan = match self.question.changes {
            Some((from, to)) => self.table().await?.changes(from..=to),
            None => self.snapshot().await?.scan(),
        };
        if let Some(condition) = &self.question.condition {
            scan = scan.filter(condition);
        }
        if let Some(columns) = &self.question.columns {
            scan = scan.columns(columns);
        }
        let batches = scan.variants_as_json(true).await?;
        Ok((batches.schema(), batches.into_vec().await?))
    }

    async fn describe(&self) -> deltaic::Result<Value> {
        let snapshot = self.snapshot().await?;
        let description = snapshot.describe().await?;
        let mut found = json!(description);
        found["transactions"] = json!(description.writers);
        found["domains"] = snapshot.domains().collect();
        Ok(found)
    }

    async fn rows(&self) -> Result<()> {
        let (schema, batches) = self.read().await?;
        self.compare(&schema, &batches)
    }

    #[cfg(feature = "sql")]
    async fn provided_rows(&self) -> Result<()> {
        use deltaic_datafusion::DeltaTable;
        use deltaic_datafusion::datafusion::prelude::SessionContext;

        let table = self.table().await?;
        let provider = match self.question.changes {
            Some((from, to)) => DeltaTable::changes(table, from, Some(to)).await?,
            None => DeltaTable::at(table, self.snapshot().await?)?,
        };
        let rows = SessionContext::new().read_table(provider.into())?;
        let (schema, counted) = (rows.schema().inner().clone(), rows.clone().count().await?);
        let batches = rows.collect().await?;
        if counted != batches.iter().map(RecordBatch::num_rows).sum::<usize>() {
            return Err(format!("count(*) gives {counted}, which is not the number of rows").into());
        }
        self.compare(&schema, &batches)
    }

    fn compare(&self, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
        let (mut expected_schema, mut expected) = (None, Vec::new());
        for path in entries(&self.expected.join("table_content"))? {
            if path.extension().is_some_and(|extension| extension == "parquet") {
                let reader =
                    ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.build()?;
                expected_schema = Some(reader.schema());
                expected.extend(reader.collect::<std::result::Result<Vec<_>, _>>()?);
            }
        }
        let expected_schema = expected_schema.ok_or("table_content holds no Parquet file")?;
        let rows = |schema: &Schema, batches| {
            let mut columns: Vec<_> =
                schema.fields().iter().map(|field| field.name().as_str()).collect();
            if self.question.changes.is_some() {
                columns.retain(|name| *name != "_commit_timestamp");
                columns.sort_unstable();
            }
            Rows::new(schema, batches, &columns, &self.case.json_columns)
        };
        rows(schema, batches)?.must_equal(&rows(&expected_schema, &expected)?)
    }

    async fn metadata(&self) -> Result<()> {
        let mut expected = read_json(&self.expected.join("table_version_metadata.json"))?;
        if let Some(domains) = expected.get_mut("domains").and_then(Value::as_object_mut) {
            // The protocol keeps its own domains from users.
            domains.retain(|name, _| !name.starts_with("delta."));
        }
        let found = self.describe().await?;
        let fields = expected.as_object().ok_or("the expected metadata is not an object")?;
        match fields.iter().find(|(name, value)| *name != "oracle" && found[name] != **value) {
            Some((name, value)) => Err(format!("{name} is {}, not {value}", found[name]).into()),
            None => Ok(()),
        }
    }

    async fn refusal(&self) -> Result<()> {
        let mut answers = vec![self.read().await.map(drop)];
        if self.question.is_plain() {
            answers.push(self.describe().await.map(drop));
        }
        answers.into_iter().try_for_each(|answer| match answer {
            Err(error) if error.kind() == ErrorKind::Internal => Err(error.into()),
            Err(_) => Ok(()),
            Ok(()) => Err("it was not refused".into()),
        })
    }
}
