//! Folders named `name=value`. Spark, Hive, DuckDB and pyarrow keep a partition's columns there,
//! and leave them out of its files.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field as ArrowField, Schema as ArrowSchema};
use deltaic_protocol::{DataType, Result, Scalar, Schema, bail, parse_partition_directory, remedy};

use crate::options::Settings;
use crate::value::number::plain_integer;
use crate::value::time::{instant, plain_date, plain_timestamp};

/// The columns that the path of one file gives its rows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Folders(Arc<[Folder]>);

#[derive(Debug)]
pub(crate) struct Folder {
    pub name: String,
    text: Option<String>,
    /// What a new column makes of it, given the folders of this name of all files.
    value: Scalar,
}

type ValueParser = fn(&str, &Settings) -> Option<Scalar>;

/// A column has the first type that takes all of its folders.
const READERS: [ValueParser; 4] = [
    |text, _| plain_integer(text.as_bytes()).map(Scalar::Long),
    |text, _| plain_date(text.as_bytes()).map(Scalar::Date),
    |text, settings| match plain_timestamp(text.as_bytes())? {
        (clock, Some(offset)) => Some(Scalar::Timestamp(clock - offset)),
        (clock, None) => instant(clock, settings.zone.as_ref()).ok().map(Scalar::Timestamp),
    },
    |text, _| Some(Scalar::String(text.to_owned())),
];

impl Folders {
    /// The folders of each of an input's parts. A part that is no file has no path.
    pub fn of_files(paths: &[Option<PathBuf>], settings: &Settings) -> Result<Vec<Self>> {
        let of_file = |path: &Option<PathBuf>| match path {
            Some(path) if !settings.options.no_folder_columns => in_path(path, settings),
            _ => Ok(Vec::new()),
        };
        let mut files = paths.iter().map(of_file).collect::<Result<Vec<_>>>()?;
        let mut all: Vec<&mut Folder> = files.iter_mut().flatten().collect();
        all.sort_by_cached_key(|folder| folder.name.to_lowercase());
        for column in all.chunk_by_mut(|one, next| one.is_named(&next.name)) {
            let values = READERS.iter().find_map(|read| {
                let values = column.iter().map(|folder| match &folder.text {
                    Some(text) => read(text, settings),
                    None => Some(Scalar::Null),
                });
                values.collect::<Option<Vec<_>>>()
            });
            for (folder, value) in column.iter_mut().zip(values.unwrap_or_default()) {
                folder.value = value;
            }
        }
        for (folders, path) in files.iter_mut().zip(paths) {
            if let (Some(name), Some(path)) = (&settings.options.file_column, path) {
                let text = path.to_string_lossy().into_owned();
                let value = Scalar::String(text.clone());
                folders.push(Folder { name: name.clone(), text: Some(text), value });
            }
        }
        Ok(files.into_iter().map(|folders| Self(folders.into())).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Folder> {
        self.0.iter()
    }

    /// The batch with the columns that only the folders have. `settled` are those of known types.
    pub fn added_to(&self, batch: &RecordBatch, settled: &Schema) -> Result<RecordBatch> {
        let own = batch.schema_ref().fields();
        let mut fields = own.to_vec();
        let mut columns = batch.columns().to_vec();
        for folder in self.iter() {
            if !own.iter().any(|field| folder.is_named(field.name())) {
                let column = folder.value_for(settled).to_array(&DataType::Void, batch.num_rows());
                fields.push(ArrowField::new(&folder.name, column.data_type().clone(), true).into());
                columns.push(column);
            }
        }
        if columns.len() == own.len() {
            return Ok(batch.clone());
        }
        Ok(RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), columns)?)
    }
}

impl Folder {
    pub fn is_named(&self, name: &str) -> bool {
        deltaic_protocol::same_name(&self.name, name)
    }

    /// Its value for a column that may be settled. What is not of that type yet is left as text.
    fn value_for(&self, settled: &Schema) -> Scalar {
        let (Some(text), Some(field)) = (&self.text, settled.field(&self.name)) else {
            return self.value.clone();
        };
        match text.parse() {
            // A folder's zeros, as in `month=01`, only make names sort.
            Ok(number) if field.data_type.to_arrow().is_integer() => Scalar::Long(number),
            _ if field.data_type == self.value.data_type() => self.value.clone(),
            _ => Scalar::String(text.clone()),
        }
    }

    /// Its value as JSON, to be read with records that are text.
    pub fn json(&self, settled: &Schema) -> String {
        match self.value_for(settled) {
            Scalar::Long(number) => number.to_string(),
            _ => serde_json::Value::from(self.text.as_deref()).to_string(),
        }
    }
}

fn in_path(path: &Path, settings: &Settings) -> Result<Vec<Folder>> {
    let mut names = Vec::new();
    for component in path.parent().into_iter().flat_map(Path::components) {
        match component {
            Component::Normal(name) => names.push(name.to_str().unwrap_or_default()),
            Component::ParentDir => _ = names.pop(),
            _ => {}
        }
    }
    let mut folders: Vec<Folder> = Vec::new();
    for (name, text) in names.into_iter().filter_map(parse_partition_directory) {
        // DuckDB spells a null so.
        let text = text.filter(|text| text != "NULL" && !settings.options.nulls.contains(text));
        match folders.iter().find(|folder| folder.is_named(&name)) {
            None => folders.push(Folder { name, text, value: Scalar::Null }),
            Some(outer) if outer.text == text => {}
            Some(_) => bail!(
                InvalidInput,
                "{}: two of its folders give the column `{name}` a value. Name the file by a path \
                 that starts below one of them, or pass {}",
                path.display(),
                remedy!(folder_columns(false))
            ),
        }
    }
    Ok(folders)
}
