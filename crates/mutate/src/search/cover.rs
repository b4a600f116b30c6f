//! The span of a source's keys, as a condition that rules out files.

use arrow::array::ArrayRef;
use deltaic_expr::Expr;
use deltaic_protocol::{DataType, Result, Scalar};
use serde::{Deserialize, Serialize};

use super::ranges::KeyRanges;
use crate::bind::{Key, Program, Rows, Uses};
use crate::job::Job;

/// More ranges skip more files, and cost more to test against each file's statistics.
const MAX_RANGES: usize = 32;

/// For each key of a program that statistics can judge, ranges that hold all its source values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cover(Vec<Option<KeyCover>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct KeyCover {
    data_type: DataType,
    ranges: Vec<(Scalar, Scalar)>,
    has_null: bool,
}

impl Cover {
    /// None for a source with no rows.
    pub async fn of(job: &Job) -> Result<Option<Self>> {
        if job.source.rows() == 0 {
            return Ok(None);
        }
        let mut all: Vec<_> = job.program.keys.iter().map(ranges_for).collect::<Result<_>>()?;
        let judged = job.program.keys.iter().zip(&all).filter(|(_, ranges)| ranges.is_some());
        let columns = Uses::all(judged.map(|(key, _)| &key.source.uses)).source();
        let blocks = if columns.is_empty() { &[] } else { &job.source.blocks[..] };
        for block in blocks {
            let batch = block.read(&job.store, &columns).await?;
            let program = job.program.clone();
            let add = move || {
                let rows = Rows::of_source(&batch)?;
                for (key, ranges) in program.keys.iter().zip(&mut all) {
                    if let Some(ranges) = ranges {
                        ranges.add(&key.source.evaluate(&rows)?)?;
                    }
                }
                Ok(all)
            };
            all = job.compute(add).await?;
        }
        Self::from_ranges(&job.program, all).map(Some)
    }

    /// The cover of several sources together.
    pub fn union<'a>(program: &Program, covers: &[&'a Cover]) -> Result<Option<Self>> {
        if covers.is_empty() {
            return Ok(None);
        }
        let mut all = Vec::new();
        for (number, key) in program.keys.iter().enumerate() {
            let data_type = key.source.data_type();
            // The table may have changed a key's type since a part was staged.
            let part_of = |cover: &&'a Cover| {
                cover.0.get(number)?.as_ref().filter(|part| part.data_type == *data_type)
            };
            let parts: Option<Vec<_>> = covers.iter().map(part_of).collect();
            let (Some(mut ranges), Some(parts)) = (ranges_for(key)?, parts) else {
                all.push(None);
                continue;
            };
            for part in parts {
                ranges.has_null |= part.has_null;
                for (low, high) in &part.ranges {
                    ranges.add_range(low.to_array(data_type, 1), high.to_array(data_type, 1))?;
                }
            }
            all.push(Some(ranges));
        }
        Self::from_ranges(program, all).map(Some)
    }

    /// Conditions that every target row with a match satisfies.
    pub fn conditions<'a>(&'a self, program: &'a Program) -> impl Iterator<Item = Expr> + 'a {
        program.keys.iter().zip(&self.0).filter_map(|(key, cover)| {
            let column = key.column.as_ref()?;
            let cover = cover.as_ref()?;
            Some(cover.condition(column, key.null_safe))
        })
    }

    fn from_ranges(program: &Program, all: Vec<Option<KeyRanges>>) -> Result<Self> {
        let covers = program.keys.iter().zip(all).map(|(key, ranges)| {
            ranges.map(|ranges| KeyCover::new(key.source.data_type().clone(), &ranges)).transpose()
        });
        covers.collect::<Result<_>>().map(Self)
    }
}

impl KeyCover {
    fn new(data_type: DataType, ranges: &KeyRanges) -> Result<Self> {
        let (lows, highs) = ranges.ends()?;
        let range = |at| Ok((Scalar::from_array(&lows, at)?, Scalar::from_array(&highs, at)?));
        let has_null = ranges.has_null;
        Ok(Self { data_type, ranges: (0..lows.len()).map(range).collect::<Result<_>>()?, has_null })
    }

    fn condition(&self, column: &Expr, null_safe: bool) -> Expr {
        let within = |(low, high): &(Scalar, Scalar)| {
            column.clone().between(Expr::literal(low.clone()), Expr::literal(high.clone()))
        };
        let null = (null_safe && self.has_null).then(|| column.clone().is_null());
        Expr::any(self.ranges.iter().map(within).chain(null))
    }
}

/// A condition that holds where `column` has one of `values`, if statistics can judge their type.
pub fn covering(column: &Expr, values: &ArrayRef) -> Result<Option<Expr>> {
    if !KeyRanges::supports(values.data_type()) {
        return Ok(None);
    }
    let mut ranges = KeyRanges::new(values.data_type().clone(), MAX_RANGES)?;
    ranges.add(values)?;
    let cover = KeyCover::new(DataType::from_arrow(values.data_type())?, &ranges)?;
    Ok(Some(cover.condition(column, true)))
}

fn ranges_for(key: &Key) -> Result<Option<KeyRanges>> {
    let data_type = key.source.data_type().to_arrow();
    if key.column.is_none() || !KeyRanges::supports(&data_type) {
        return Ok(None);
    }
    KeyRanges::new(data_type, MAX_RANGES).map(Some)
}
