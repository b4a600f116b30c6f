//! Arrow's extension types: marks on a field that change what its stored values mean.

use arrow::datatypes::{DataType as Arrow, Field as ArrowField};

use crate::{Error, err, remedy};

const NAME_KEY: &str = "ARROW:extension:name";

/// What the values of a marked field are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension<'a> {
    /// Variants, perhaps shredded.
    Variant,
    /// JSON text.
    Json,
    /// UUIDs of 16 bytes each.
    Uuid,
    /// Booleans of one byte each.
    Bool8,
    /// Geometries or geographies, as well-known binary.
    Wkb,
    /// Something for which Delta has no type, by its name.
    Foreign(&'a str),
}

impl<'a> Extension<'a> {
    /// The mark of a field, if it has one.
    pub fn of(field: &'a ArrowField) -> Option<Self> {
        Some(match (field.extension_type_name()?, field.data_type()) {
            ("arrow.parquet.variant" | "parquet.variant", _) => Self::Variant,
            ("arrow.json", _) => Self::Json,
            ("arrow.uuid", Arrow::FixedSizeBinary(16)) => Self::Uuid,
            ("arrow.bool8", Arrow::Int8) => Self::Bool8,
            ("geoarrow.wkb", _) => Self::Wkb,
            (name, _) => Self::Foreign(name),
        })
    }

    /// Its name in a field's metadata.
    pub fn name(self) -> &'a str {
        match self {
            Self::Variant => "arrow.parquet.variant",
            Self::Json => "arrow.json",
            Self::Uuid => "arrow.uuid",
            Self::Bool8 => "arrow.bool8",
            Self::Wkb => "geoarrow.wkb",
            Self::Foreign(name) => name,
        }
    }

    /// The field with this mark.
    pub fn mark(self, mut field: ArrowField) -> ArrowField {
        field.metadata_mut().insert(NAME_KEY.to_owned(), self.name().to_owned());
        field
    }

    /// The error for values of this type, whose meaning a table would not keep.
    pub fn refusal(self, stored: &Arrow) -> Error {
        err!(
            InvalidInput,
            "Delta has no type for {}; convert it first, or declare the column with {} to take the \
             {stored} values that store it",
            self.name(),
            remedy!(schema(..))
        )
    }
}

/// Whether an Arrow field is marked as a variant.
pub fn is_variant(field: &ArrowField) -> bool {
    Extension::of(field) == Some(Extension::Variant)
}
