//! Folds what is known of each piece of a file into the file's statistics.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Float64Type, Int64Type};
use deltaic_expr::{cast, struct_field};
use deltaic_protocol::{DataType, Feature, Result, StatsColumn, TableConfig, err};
use foldhash::HashMap;

use crate::Extreme;
use crate::json::{
    self, Document, MAX_VALUES, MIN_VALUES, NAN_COUNT, NULL_COUNT, NUM_RECORDS, TIGHT_BOUNDS,
};

/// What is known of one column in some rows of a file, such as a row group.
#[derive(Debug, Clone, Default)]
pub struct Chunk {
    /// The number of rows.
    pub rows: u64,
    /// The rows where the column, or a struct around it, is null.
    pub null_count: Option<u64>,
    /// No value is below this. Its absence voids the file's minimum, unless all rows are null.
    pub min: Option<Extreme>,
    /// No value is above this.
    pub max: Option<Extreme>,
    /// Whether a value is NaN. Engines disagree on where that sorts, so it voids both bounds.
    pub has_nan: bool,
}

impl Chunk {
    fn is_all_null(&self) -> bool {
        self.rows == 0 || self.null_count == Some(self.rows)
    }

    fn merge(&mut self, next: Self) {
        if self.is_all_null() {
            (self.min, self.max) = (next.min, next.max);
        } else if !next.is_all_null() {
            self.min = self.min.take().zip(next.min).map(|(own, next)| own.lesser(next));
            self.max = self.max.take().zip(next.max).map(|(own, next)| own.greater(next));
        }
        self.rows += next.rows;
        self.null_count = self.null_count.zip(next.null_count).map(|(a, b)| a + b);
        self.has_nan |= next.has_nan;
    }

    /// Looks at every value of an array of the canonical form of `data_type`.
    pub fn of(array: &ArrayRef, data_type: &DataType) -> Result<Self> {
        let mut has_nan = false;
        let range = match data_type {
            DataType::String => extremes(array.as_string::<i32>().iter().flatten(), |text| {
                Extreme::Text(text.to_owned())
            }),
            DataType::Decimal { .. } => {
                extremes(array.as_primitive::<Decimal128Type>().iter().flatten(), Extreme::Integer)
            }
            DataType::Float | DataType::Double => {
                let doubles = cast(array, &DataType::Double)?;
                let values = doubles.as_primitive::<Float64Type>().iter().flatten();
                has_nan = values.clone().any(f64::is_nan);
                let ends = values.clone().min_by(f64::total_cmp).zip(values.max_by(f64::total_cmp));
                ends.map(|(min, max)| (Extreme::Float(min), Extreme::Float(max)))
            }
            _ if json::has_bounds(data_type) => {
                let longs = arrow::compute::cast(array, &ArrowType::Int64)?;
                extremes(longs.as_primitive::<Int64Type>().iter().flatten(), |value| {
                    Extreme::Integer(value.into())
                })
            }
            _ => None,
        };
        let (min, max) = range.unzip();
        let null_count = Some(array.logical_null_count() as u64);
        Ok(Self { rows: array.len() as u64, null_count, min, max, has_nan })
    }
}

/// The least and the greatest of the values.
fn extremes<T: Ord + Copy>(
    mut values: impl Iterator<Item = T>,
    wrap: fn(T) -> Extreme,
) -> Option<(Extreme, Extreme)> {
    let first = values.next()?;
    let (min, max) = values.fold((first, first), |(min, max), next| (min.min(next), max.max(next)));
    Some((wrap(min), wrap(max)))
}

/// Gathers the statistics of one file. Clone a fresh one for each.
#[derive(Debug, Clone)]
pub struct Collector {
    columns: Arc<[StatsColumn]>,
    /// The places of the columns whose order is not that of their bytes, and which get no bounds.
    collated: Arc<[usize]>,
    /// The places of all columns, in the order in which they are written.
    order: Arc<[usize]>,
    prefix_length: usize,
    marks_tight: bool,
    rows: u64,
    folded: Vec<Chunk>,
}

impl Collector {
    /// Covers the columns that the table's properties choose.
    pub fn new(config: &TableConfig) -> Result<Self> {
        Self::with_columns(config, config.stats_columns()?)
    }

    /// Covers these columns; with none, only the rows are counted.
    pub fn with_columns(config: &TableConfig, columns: Vec<StatsColumn>) -> Result<Self> {
        let is_collated = |column: &StatsColumn| {
            column.data_type == DataType::String
                && config.resolve(&column.logical).is_ok_and(|it| it.field.collation().is_some())
        };
        Ok(Self {
            collated: (0..columns.len()).filter(|index| is_collated(&columns[*index])).collect(),
            order: grouped_by_struct(&columns).into(),
            prefix_length: config.properties().stats_string_prefix_length()?,
            marks_tight: config.supports(Feature::DeletionVectors),
            rows: 0,
            folded: vec![Chunk { null_count: Some(0), ..Chunk::default() }; columns.len()],
            columns: columns.into(),
        })
    }

    /// The columns that it covers.
    pub fn columns(&self) -> &[StatsColumn] {
        &self.columns
    }

    /// Counts rows of the file. A column whose chunks do not add up to them all gets no statistics.
    pub fn add_rows(&mut self, rows: u64) {
        self.rows += rows;
    }

    /// Takes in more rows of the column at that index of [`Collector::columns`].
    pub fn fold(&mut self, column: usize, mut chunk: Chunk) {
        let is_nan =
            |bound: &Option<Extreme>| matches!(bound, Some(Extreme::Float(x)) if x.is_nan());
        chunk.has_nan |= is_nan(&chunk.min) || is_nan(&chunk.max);
        if self.collated.contains(&column) {
            (chunk.min, chunk.max) = (None, None);
        }
        self.folded[column].merge(chunk);
    }

    /// Counts a batch with physical names, and folds each of its columns.
    pub fn update(&mut self, batch: &RecordBatch) -> Result<()> {
        let root: ArrayRef = Arc::new(StructArray::from(batch.clone()));
        for (index, column) in self.columns.clone().iter().enumerate() {
            if column.data_type == DataType::Void {
                continue;
            }
            let missing = || err!(Internal, "a batch lacks the column {}", column.logical);
            let leaf = column.physical.parts().iter().try_fold(root.clone(), |parent, name| {
                struct_field(&parent, name).ok_or_else(missing)?
            })?;
            self.fold(index, Chunk::of(&leaf, &column.data_type)?);
        }
        self.add_rows(batch.num_rows() as u64);
        Ok(())
    }

    /// The `stats` of the file's add action.
    pub fn finish(&self) -> String {
        let all = self.order.iter().map(|index| (&self.columns[*index], &self.folded[*index]));
        let known: Vec<_> = all.filter(|(_, chunk)| chunk.rows == self.rows).collect();
        let mut document = Document::new();
        document.set(NUM_RECORDS, &self.rows.to_string());
        for section in [MIN_VALUES, MAX_VALUES, NULL_COUNT] {
            if !known.is_empty() {
                document.section(section);
            }
            for (column, chunk) in &known {
                if let Some(value) = self.render(section, chunk, &column.data_type) {
                    document.set_in(section, &column.physical, &value);
                }
            }
        }
        for (column, chunk) in &known {
            if json::has_nan(&column.data_type) && !chunk.has_nan && chunk.max.is_some() {
                document.set_in(NAN_COUNT, &column.physical, "0");
            }
        }
        if self.marks_tight {
            document.set(TIGHT_BOUNDS, "true");
        }
        document.finish()
    }

    fn render(&self, section: &str, chunk: &Chunk, data_type: &DataType) -> Option<String> {
        if section == NULL_COUNT {
            return chunk.null_count.map(|count| count.to_string());
        }
        if chunk.has_nan || chunk.is_all_null() {
            return None;
        }
        let is_min = section == MIN_VALUES;
        let exact = if is_min { &chunk.min } else { &chunk.max };
        let bound = match exact.as_ref()? {
            Extreme::Text(text) if is_min => {
                Extreme::Text(text.chars().take(self.prefix_length).collect())
            }
            Extreme::Text(text) => Extreme::Text(upper_bound(text, self.prefix_length)?),
            number => number.clone(),
        };
        json::render(&bound, data_type)
    }
}

/// The places of the columns, with the fields of each struct moved up to the first of them, since
/// they share one object in the JSON.
fn grouped_by_struct(columns: &[StatsColumn]) -> Vec<usize> {
    let mut first_places: HashMap<&[String], usize> = HashMap::default();
    let mut keys: Vec<Vec<usize>> = Vec::new();
    for (place, column) in columns.iter().enumerate() {
        let parts = column.physical.parts();
        let prefixes = (1..=parts.len()).map(|length| &parts[..length]);
        keys.push(prefixes.map(|prefix| *first_places.entry(prefix).or_insert(place)).collect());
    }
    let mut places: Vec<_> = (0..columns.len()).collect();
    places.sort_by_key(|place| &keys[*place]);
    places
}

/// Cuts a maximum to `length` characters, and ends it with one above the first that was cut.
fn upper_bound(text: &str, length: usize) -> Option<String> {
    let mut tail = text.char_indices().skip(length).peekable();
    if tail.peek().is_none() {
        return Some(text.to_owned());
    }
    let (at, cut) = tail.take(length.max(1)).find(|(_, cut)| *cut < char::MAX)?;
    Some(format!("{}{}", &text[..at], if cut < '\u{7f}' { '\u{7f}' } else { char::MAX }))
}
