//! Schema evolution: what a table's schema becomes when data brings new columns.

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
        for (position, field) in incoming.fields.iter().enumerate() {
            let in_place = self.fields.get(position).is_some_and(|own| own.name == field.name);
            match in_place.then_some(position).or_else(|| self.index_of(&field.name)) {
                Some(index) => {
                    let own = &mut self.fields[index].data_type;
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
