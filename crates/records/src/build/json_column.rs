//! A column of JSON texts, kept as strings or as variants.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder};
use deltaic_format::variant::VariantColumn;
use deltaic_protocol::{DataType, Result};

use crate::rejects::excerpt;

pub(super) enum JsonColumn {
    Strings(StringBuilder),
    Variants(VariantColumn),
}

impl JsonColumn {
    pub fn new(data_type: &DataType) -> Self {
        match data_type {
            DataType::Variant => Self::Variants(VariantColumn::default()),
            _ => Self::Strings(StringBuilder::new()),
        }
    }

    /// Adds a value, or says why it cannot.
    pub fn push(&mut self, json: &str) -> std::result::Result<(), String> {
        match self {
            Self::Strings(column) => column.append_value(json),
            Self::Variants(column) => column
                .append_json(json)
                .map_err(|error| format!("{} cannot be a variant: {error}", excerpt(json)))?,
        }
        Ok(())
    }

    /// Adds a text that is not JSON.
    pub fn push_text(&mut self, text: &str) -> std::result::Result<(), String> {
        match self {
            Self::Strings(_) => self.push(text),
            Self::Variants(_) => self.push(&serde_json::Value::from(text).to_string()),
        }
    }

    pub fn push_null(&mut self) {
        match self {
            Self::Strings(column) => column.append_null(),
            Self::Variants(column) => column.append_null(),
        }
    }

    pub fn finish(self) -> Result<ArrayRef> {
        match self {
            Self::Strings(mut column) => Ok(Arc::new(column.finish())),
            Self::Variants(mut column) => column.finish(),
        }
    }
}
