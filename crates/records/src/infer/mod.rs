//! Inference: what the values of an input say about its schema.
//!
//! [`shape`] gathers evidence block by block. Evidence only adds up, so the schema does not depend
//! on where blocks were cut. [`plan`] weighs it against the table, in a [`walk`] over the columns that
//! applies the rules of [`scalar`].

mod batches;
pub(crate) mod catch_all;
pub(crate) mod plan;
mod scalar;
pub(crate) mod shape;
pub(crate) mod walk;

use arrow::datatypes::SchemaRef;
use deltaic_protocol::{Field, Result, Schema};

use self::shape::{BlockText, Guide, Shape};
use crate::options::Settings;
use crate::read::Piece;
use crate::split::decoded::Decoded;

/// All that has been seen of an input.
#[derive(Clone, Debug, Default)]
pub(crate) struct Evidence {
    /// The columns of its text.
    pub text: Shape,
    /// The different schemas of its Arrow batches.
    pub arrow: Vec<SchemaRef>,
}

impl Evidence {
    /// Looks at a piece.
    pub fn of(piece: &Piece, guide: Guide<'_>, settings: &Settings) -> Result<Self> {
        match piece {
            Piece::Rows(rows) => Ok(Self { arrow: vec![rows.batch.schema()], ..Self::default() }),
            Piece::Text(block) => {
                guide.check_header(&block.origin)?;
                let decoded = Decoded::new(block, guide.schema).0;
                let records = decoded.records(settings)?;
                let input = BlockText { block, text: &decoded.text, settings };
                Ok(Self { text: Shape::of_records(input, &records, guide)?, arrow: Vec::new() })
            }
        }
    }

    pub fn add(&mut self, other: Self) -> Result<()> {
        other.arrow.into_iter().for_each(|schema| self.add_schema(schema));
        self.text.add(other.text)
    }

    pub fn add_schema(&mut self, schema: SchemaRef) {
        if !self.arrow.contains(&schema) {
            self.arrow.push(schema);
        }
    }
}

fn is_computed(field: &Field) -> bool {
    field.generation_expression().is_some() || field.identity().is_some()
}

/// The schema with everything in it allowed to be null.
pub(crate) fn nullable(schema: &Schema) -> Schema {
    Schema::new(schema.fields.iter().map(|field| Field {
        data_type: field.data_type.to_nullable(),
        nullable: true,
        ..field.clone()
    }))
}
