//! Schema evolution: what a table's schema becomes when data brings new columns.

use std::collections::HashMap;

use super::{ColumnPath, DataType, Field, Schema};

impl Schema {
    /// This schema with the fields that only `incoming` has appended as nullable, at any depth.
    ///
    /// An established type stays, with its nullability and metadata; only void gives way. Whether
    /// the incoming values fit is for the writer to find.
    pub fn merge(&self, incoming: &Schema) -> Schema {
        let mut merged = self.clone();
        merged.absorb(incoming, &ColumnPath::default(), &mut Vec::new());
        merged
    }

    /// The columns that [`merge`](Self::merge) would add or give a type.
    pub fn new_columns(&self, incoming: &Schema) -> Vec<ColumnPath> {
        let mut added = Vec::new();
        self.clone().absorb(incoming, &ColumnPath::default(), &mut added);
        added
    }

    fn absorb(&mut self, incoming: &Schema, path: &ColumnPath, added: &mut Vec<ColumnPath>) {
        // Most data has the table's columns in their order, and needs no index.
        let mut by_name = None;
        for (position, field) in incoming.fields.iter().enumerate() {
            let end = self.fields.len();
            let index = if position < end && self.fields[position].name == field.name {
                position
            } else {
                let by_name = by_name.get_or_insert_with(|| self.positions_by_lowercase_name());
                *by_name.entry(field.name.to_lowercase()).or_insert(end)
            };
            match self.fields.get_mut(index) {
                Some(Field { data_type: own, .. }) => {
                    if own.is_nested() || *own == DataType::Void {
                        own.absorb(&field.data_type, &path.child(&field.name), added);
                    }
                }
                None => {
                    added.push(path.child(&field.name));
                    let data_type = field.data_type.to_nullable();
                    self.fields.push(Field { data_type, nullable: true, ..field.clone() });
                }
            }
        }
    }

    fn positions_by_lowercase_name(&self) -> HashMap<String, usize> {
        self.fields.iter().map(|field| field.name.to_lowercase()).zip(0..).collect()
    }
}

impl DataType {
    fn absorb(&mut self, incoming: &DataType, path: &ColumnPath, added: &mut Vec<ColumnPath>) {
        match (self, incoming) {
            (_, Self::Void) => {}
            (own @ Self::Void, _) => {
                added.push(path.clone());
                *own = incoming.to_nullable();
            }
            (Self::Struct(own), Self::Struct(incoming)) => own.absorb(incoming, path, added),
            (Self::Array { element, .. }, Self::Array { element: incoming, .. }) => {
                element.absorb(incoming, &path.child("element"), added);
            }
            (Self::Map { key, value, .. }, Self::Map { key: new_key, value: new_value, .. }) => {
                key.absorb(new_key, &path.child("key"), added);
                value.absorb(new_value, &path.child("value"), added);
            }
            _ => {}
        }
    }

    /// This type with everything inside it allowed to be null.
    pub fn to_nullable(&self) -> DataType {
        match self {
            _ if self.is_user_defined() => self.clone(),
            Self::Struct(schema) => Self::Struct(Schema::new(schema.fields.iter().map(|field| {
                Field { data_type: field.data_type.to_nullable(), nullable: true, ..field.clone() }
            }))),
            Self::Array { element, .. } => Self::array(element.to_nullable()),
            Self::Map { key, value, .. } => Self::map(key.to_nullable(), value.to_nullable()),
            other => other.clone(),
        }
    }
}
