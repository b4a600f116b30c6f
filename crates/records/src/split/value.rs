//! Single JSON values, for code that looks into one record at a time.

use std::borrow::Cow;

use super::json::{self, Items};
use super::{Cell, Kind};

/// A JSON value whose syntax has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a> {
    text: &'a str,
    cell: Cell,
}

impl<'a> Json<'a> {
    /// The one value that `text` holds, if it is valid.
    pub fn parse(text: &'a str) -> Option<Self> {
        json::whole_value(text, 0).map(|cell| Self { text, cell })
    }

    /// Whether it is `null`.
    pub fn is_null(self) -> bool {
        self.cell.is_null()
    }

    /// Whether it is a number.
    pub fn is_number(self) -> bool {
        self.cell.kind == Kind::Number
    }

    /// Whether it is a string.
    pub fn is_string(self) -> bool {
        self.cell.kind.is_string()
    }

    /// Whether it is an object.
    pub fn is_object(self) -> bool {
        self.cell.kind == Kind::Object
    }

    /// Whether it is an array.
    pub fn is_array(self) -> bool {
        self.cell.kind == Kind::Array
    }

    /// The value as it was written.
    #[inline]
    pub fn raw(self) -> &'a str {
        self.cell.json(self.text)
    }

    /// What a string says, or any other value as it was written.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        self.cell.text(self.text)
    }

    /// The fields of an object or the elements of an array. Any other value has none.
    pub fn members(self) -> Members<'a> {
        let mut members = Members::default();
        members.read(self);
        members
    }
}

/// What is directly in an object or an array. It can be filled again and again.
#[derive(Default)]
pub struct Members<'a> {
    pub(crate) text: &'a str,
    pub(crate) items: Items,
}

impl<'a> Members<'a> {
    /// Replaces these members with those of `value`.
    pub fn read(&mut self, value: Json<'a>) {
        self.text = value.text;
        json::list_items(value.text, value.cell, &mut self.items);
    }

    /// The names and values of an object.
    pub fn fields(&self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> + '_ {
        self.items.keys.iter().map(|&cell| Json { text: self.text, cell }).zip(self.values())
    }

    /// The elements of an array, or the values of an object.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Json<'a>> + '_ {
        self.items.values.iter().map(|&cell| Json { text: self.text, cell })
    }

    /// The value of the field that is written exactly so.
    #[inline]
    pub fn get(&self, name: &str) -> Option<Json<'a>> {
        let at = self.items.keys.iter().position(|key| key.bytes(self.text) == name.as_bytes())?;
        Some(Json { text: self.text, cell: self.items.values[at] })
    }
}
