//! What a stream of changes keeps beside its marks. It is stored data: fields may only be added.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use deltaic_protocol::{Field, Result, bail, err, remedy, same_name};
use serde::{Deserialize, Serialize};

use crate::key;
use crate::spec::Changelog;
use crate::types::undeclared::Spelling;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct StateHeader {
    /// What the marks mean, once there are any.
    pub order: Option<Order>,
    /// The names that the bits of a mark stand for.
    pub columns: Vec<String>,
    /// How each key column is encoded in the marks.
    pub key_spellings: Vec<String>,
    pub soft_delete: Option<String>,
    /// The changes so far, where row history has nothing else to go by.
    pub arrivals: u64,
    pub source_tables: BTreeSet<String>,
    pub decimals: Option<Spelling>,
    pub last_deleted: Option<DeletedRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Order {
    pub keys: Vec<String>,
    /// None stands for the order of arrival.
    pub by: Vec<String>,
    pub keeps_history: bool,
}

/// The row that the last change deleted. The next may turn out to have moved it to another key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeletedRow {
    pub link: i64,
    /// An Arrow stream, as Base64.
    cells: String,
}

impl StateHeader {
    /// Whether an input is read the same under both.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.arrivals == other.arrivals
            && self.source_tables == other.source_tables
            && self.decimals == other.decimals
    }

    /// The header for changes that have this `order`, unless they do not go with the earlier ones.
    pub fn continued(&self, changelog: &Changelog, order: Option<Order>) -> Result<Self> {
        let anew = concat!("or start a new stream of changes with ", remedy!(stream(..)));
        if let (Some(earlier), Some(order)) = (&self.order, &order)
            && !earlier.is_same(order)
        {
            bail!(
                InvalidInput,
                "earlier changes were applied {earlier}, and cannot be compared with these, which \
                 are {order}; apply them as before, {anew}"
            );
        }
        if let Some(flag) = &self.soft_delete
            && !changelog.soft_delete.as_ref().is_some_and(|own| same_name(own, flag))
        {
            bail!(
                InvalidInput,
                "earlier changes marked their deletes in the column `{flag}`; pass {}, {anew}",
                remedy!(soft_delete = flag)
            );
        }
        let soft_delete = changelog.soft_delete.clone();
        Ok(Self { order: self.order.clone().or(order), soft_delete, ..self.clone() })
    }

    /// Refuses keys whose marks would no longer be found, so that an old change could win.
    pub fn note_key_types(&mut self, keys: &[Field]) -> Result<()> {
        for (number, field) in keys.iter().enumerate() {
            let spelling = key::spelling(&field.data_type);
            match self.key_spellings.get(number) {
                None => self.key_spellings.push(spelling),
                Some(earlier) if *earlier == spelling => {}
                Some(_) => bail!(
                    InvalidInput,
                    "the key `{}` has become a {}, so these changes cannot be put in order with \
                     earlier ones; once none of those can come again, start a new stream of \
                     changes with {}",
                    field.name,
                    field.data_type,
                    remedy!(stream(..))
                ),
            }
        }
        Ok(())
    }

    pub fn to_json(&self) -> Result<serde_json::Value> {
        serde_json::to_value(self).map_err(|cause| err!(Internal, "{cause}"))
    }

    /// The bit that stands for a column in marks.
    pub fn bit_of(&mut self, column: &str) -> usize {
        self.columns.iter().position(|name| same_name(name, column)).unwrap_or_else(|| {
            self.columns.push(column.to_owned());
            self.columns.len() - 1
        })
    }
}

impl Order {
    fn is_same(&self, other: &Self) -> bool {
        let same = |one: &[String], other: &[String]| {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| same_name(a, b))
        };
        let sources =
            |order: &Self| order.by.iter().map(|name| in_source(name)).collect::<Vec<_>>();
        same(&self.keys, &other.keys)
            && same(&sources(self), &sources(other))
            && self.keeps_history == other.keeps_history
    }
}

/// One name for a field of Debezium's `source` in all forms of message.
fn in_source(name: &str) -> String {
    let prefixes = ["payload.source.", "__source_", "__"];
    let field = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
    field.map_or_else(|| name.to_owned(), |field| format!("source.{field}"))
}

impl std::fmt::Display for Order {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let by = if self.by.is_empty() { "arrival".to_owned() } else { self.by.join(", ") };
        let history = if self.keeps_history { "with" } else { "without" };
        write!(f, "by the key ({}) in the order of ({by}) {history} history", self.keys.join(", "))
    }
}

impl DeletedRow {
    pub fn new(link: i64, row: &RecordBatch) -> Result<Self> {
        let mut writer = StreamWriter::try_new(Vec::new(), row.schema_ref())?;
        writer.write(row)?;
        Ok(Self { link, cells: STANDARD.encode(writer.into_inner()?) })
    }

    pub fn row(&self) -> Result<RecordBatch> {
        let decoded = || {
            let bytes = STANDARD.decode(&self.cells).ok()?;
            StreamReader::try_new(&bytes[..], None).ok()?.next()?.ok()
        };
        let row = decoded().filter(|row| row.num_rows() == 1);
        row.ok_or_else(|| err!(Corrupt, "the deleted row in the changes' writer state is damaged"))
    }
}
