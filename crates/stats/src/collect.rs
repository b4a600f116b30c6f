//! Folds what is known of each piece of a file into the file's statistics.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Float64Type, Int64Type};
use deltaic_expr::{cast, struct_field};
use deltaic_protocol::{DataType, Feature, Result, Scalar, StatsColumn, TableConfig, err};

use crate::json::{
    self, Document, MAX_VALUES, MIN_VALUES, NAN_COUNT, NULL_COUNT, NUM_RECORDS, TIGHT_BOUNDS,
};

/// The least or greatest value of a column.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub enum Extreme {
    /// An integer, a boolean as 0 or 1, an unscaled decimal, the days of a date, or the microseconds of a timestamp.
    Integer(i128),
    /// A float or a double.
    Float(f64),
    /// A string.
    Text(String),
}

impl Extreme {
    /// `None` for null, and for the types that have no bounds in the log.
    pub fn from_scalar(value: Scalar) -> Option<Self> {
        Some(match value {
            Scalar::Boolean(value) => Self::Integer(value.into()),
            Scalar::Byte(value) => Self::Integer(value.into()),
            Scalar::Short(value) => Self::Integer(value.into()),
            Scalar::Integer(value) | Scalar::Date(value) => Self::Integer(value.into()),
            Scalar::Long(value) | Scalar::Timestamp(value) | Scalar::TimestampNtz(value) => {
                Self::Integer(value.into())
            }
            Scalar::Decimal { value, .. } => Self::Integer(value),
            Scalar::Float(value) => Self::Float(value.into()),
            Scalar::Double(value) => Self::Float(value),
            Scalar::String(text) => Self::Text(text),
            Scalar::Null | Scalar::Binary(_) => return None,
        })
    }

    /// Like `<`, but -0.0 is below 0.0, so that a bound is a value that the file has.
    fn is_below(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(own), Self::Float(other)) => own.total_cmp(other).is_lt(),
            _ => self < other,
        }
    }
}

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
            self.min =
                self.min.take().zip(next.min).map(|(a, b)| if b.is_below(&a) { b } else { a });
            self.max =
                self.max.take().zip(next.max).map(|(a, b)| if a.is_below(&b) { b } else { a });
        }
        self.rows += next.rows;
        self.null_count = self.null_count.zip(next.null_count).map(|(a, b)| a + b);
        self.has_nan |= next.has_nan;
    }

    /// Looks at every value of an array of the canonical form of `data_type`.
    pub fn of(array: &ArrayRef, data_type: &DataType) -> Result<Self> {
        fn extremes<T: PartialOrd + Copy>(
            values: impl Iterator<Item = T>,
            wrap: fn(T) -> Extreme,
        ) -> Option<(Extreme, Extreme)> {
            let widen = |(min, max): (T, T), (next, _)| {
                (if next < min { next } else { min }, if next > max { next } else { max })
            };
            values
                .map(|value| (value, value))
                .reduce(widen)
                .map(|(min, max)| (wrap(min), wrap(max)))
        }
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
        Ok(Self {
            rows: array.len() as u64,
            null_count: Some(array.logical_null_count() as u64),
            min,
            max,
            has_nan,
        })
    }
}

/// Gathers the statistics of one file. Clone a fresh one for each.
#[derive(Debug, Clone)]
pub struct Collector {
    columns: Arc<[StatsColumn]>,
    /// The places of the columns whose order is not that of their bytes, and which get no bounds.
    collated: Arc<[usize]>,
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
        let has_collation = |index: &usize| {
            columns[*index].data_type == DataType::String
                && config
                    .resolve(&columns[*index].logical)
                    .is_ok_and(|column| column.field.collation().is_some())
        };
        Ok(Self {
            collated: (0..columns.len()).filter(has_collation).collect(),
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
        chunk.has_nan |= [&chunk.min, &chunk.max]
            .iter()
            .any(|bound| matches!(bound, Some(Extreme::Float(x)) if x.is_nan()));
        if self.collated.contains(&column) {
            (chunk.min, chunk.max) = (None, None);
        }
        self.folded[column].merge(chunk);
    }

    /// Counts a batch with physical names, and folds each of its columns.
    pub fn update(&mut self, batch: &RecordBatch) -> Result<()> {
        let root: ArrayRef = Arc::new(StructArray::from(batch.clone()));
        for (index, column) in self
            .columns
            .clone()
            .iter()
            .enumerate()
            .filter(|(_, column)| column.data_type != DataType::Void)
        {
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
        let mut known: Vec<_> = self
            .columns
            .iter()
            .zip(&self.folded)
            .filter(|(_, chunk)| chunk.rows == self.rows)
            .collect();
        // The fields of a struct must be adjacent, wherever in the list they were.
        let first_with = |prefix: &[String]| {
            self.columns.iter().position(|column| column.physical.parts().starts_with(prefix))
        };
        if known.iter().any(|(column, _)| column.physical.parts().len() > 1) {
            known.sort_by_cached_key(|(column, _)| {
                let parts = column.physical.parts();
                (1..=parts.len()).map(|length| first_with(&parts[..length])).collect::<Vec<_>>()
            });
        }
        let mut document = Document::new();
        document.set(NUM_RECORDS, &self.rows.to_string());
        for section in
            [MIN_VALUES, MAX_VALUES, NULL_COUNT].into_iter().filter(|_| !known.is_empty())
        {
            document.section(section);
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
        let is_min = section == MIN_VALUES;
        let bound = match if is_min { &chunk.min } else { &chunk.max } {
            _ if section == NULL_COUNT => return chunk.null_count.map(|count| count.to_string()),
            _ if chunk.has_nan || chunk.is_all_null() => return None,
            Some(Extreme::Text(text)) if is_min => {
                Extreme::Text(text.chars().take(self.prefix_length).collect())
            }
            Some(Extreme::Text(text)) => Extreme::Text(upper_bound(text, self.prefix_length)?),
            other => other.clone()?,
        };
        json::render(&bound, data_type)
    }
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
