//! Rewrites JSON messages as flat records: the row's values, and hidden columns for all else.

use std::fmt::Write;
use std::rc::Rc;

use deltaic_protocol::columns::COMMIT_VERSION;
use deltaic_protocol::{DataType, remedy, same_name};
use deltaic_records::{Json, JsonBlock, Members, Misfit};
use hashbrown::HashMap;

use super::message::{Form, Message, Opener, member};
use super::pass::Pass;
use super::shape::{Kind, Mention, Producer, Shape};
use super::tables::dotted;
use crate::columns::{self, LINK, SHAPE};
use crate::types::declared;
use crate::types::logical::{Logical, row_fields};
use crate::types::placeholder::is_placeholder;
use crate::types::undeclared::{self, Unit};

pub(super) fn rewrite(block: &mut JsonBlock<'_>, pass: &Pass) {
    let mut opener = Opener::default();
    let mut writer = Writer::new(pass);
    block.rewrite(|record, out| match opener.open(record, pass)? {
        Some(message) if writer.admits(&message) => writer.write(&message, out),
        _ => Ok(()),
    });
}

/// What is known of a name in a row.
struct NamedColumn<'p> {
    name: String,
    key: Option<usize>,
    orders: bool,
    /// Whether the table or the user's declaration has it.
    is_given: bool,
    data_type: Option<&'p DataType>,
    unit: Unit,
}

type RowTypes = Rc<HashMap<String, Logical>>;

/// Holds what it has worked out for one block, by the text that it was worked out from.
struct Writer<'p, 'a> {
    pass: &'p Pass,
    order_names: Vec<String>,
    columns: HashMap<&'a str, Rc<NamedColumn<'p>>>,
    tables: HashMap<[&'a str; 3], bool>,
    last_schema: Option<(&'a str, RowTypes)>,
    shapes: HashMap<Vec<u8>, i32>,
    /// The columns of the record that is being written, each with whether it is unchanged.
    mentions: Vec<(Rc<NamedColumn<'p>>, bool)>,
    signature: Vec<u8>,
}

impl<'p, 'a> Writer<'p, 'a> {
    fn new(pass: &'p Pass) -> Self {
        Self {
            pass,
            order_names: (0..pass.order_paths.len()).map(columns::order).collect(),
            columns: HashMap::new(),
            tables: HashMap::new(),
            last_schema: None,
            shapes: HashMap::new(),
            mentions: Vec::new(),
            signature: Vec::new(),
        }
    }

    fn admits(&mut self, message: &Message<'_, 'a>) -> bool {
        let parts = message.table();
        let raw = parts.map(|part| part.map_or("", Json::raw));
        let ask = || self.pass.tables.admits(&dotted(parts.map(|part| part.map(Json::text))));
        *self.tables.entry(raw).or_insert_with(ask)
    }

    fn write(&mut self, message: &Message<'_, 'a>, out: &mut String) -> Result<(), Misfit> {
        let types = self.types_of(message)?;
        self.mentions.clear();
        out.push('{');
        let has_old_row = self.push_row(message, types.as_ref(), out)?;
        self.push_orders(message, out);
        if let Some(before) = message.before {
            self.push_old_key(&before.members(), message, types.as_ref(), out)?;
        }
        if message.producer.is_debezium()
            && let Some(lsn) = message.lsn()
        {
            out.extend(["\"", LINK, "\":", lsn.raw(), ","]);
        }
        let shape = self.shape_number(message, has_old_row);
        write!(out, "\"{SHAPE}\":{shape}}}").expect("a string takes any write");
        Ok(())
    }

    /// Returns whether a delete shows more of its row than the key.
    fn push_row(
        &mut self,
        message: &Message<'_, 'a>,
        types: Option<&RowTypes>,
        out: &mut String,
    ) -> Result<bool, Misfit> {
        let mut has_key = message.kind == Kind::Truncate;
        let mut has_old_row = false;
        for (name, value) in message.row.fields() {
            let column = self.column(name);
            if message.op_column.is_some_and(|op| same_name(op, &column.name)) {
                continue;
            }
            if is_added(message, &column) {
                if column.name == COMMIT_VERSION {
                    out.extend([name.raw(), ":", value.raw(), ","]);
                }
                continue;
            }
            has_key |= column.key.is_some();
            if !message.kind.sets() && column.key.is_none() {
                has_old_row |= !is_filler(value) && !message.producer.adds(&column.name);
                // The rest of a deleted row may be fillers, which need not fit their columns.
                if !column.orders && column.name != COMMIT_VERSION {
                    continue;
                }
            }
            let is_unchanged = is_placeholder(value);
            if message.producer.is_debezium() && !self.has_place_for(&column) {
                if value.is_null() || is_unchanged {
                    continue;
                }
                let reason = concat!(
                    "the column is not in the table: pass ",
                    remedy!(evolve(true)),
                    " to add new columns"
                );
                return Err(misfit(&column, reason.to_owned()));
            }
            if is_unchanged && column.key.is_some() {
                let reason = "the key is too large for PostgreSQL to repeat it in an update; set \
                              the source table's REPLICA IDENTITY to FULL";
                return Err(misfit(&column, reason.to_owned()));
            }
            if !is_unchanged {
                out.extend([name.raw(), ":"]);
                self.push_value(value, &column, message, types, out)?;
                out.push(',');
            }
            self.mentions.push((column, is_unchanged));
        }
        if !has_key {
            let names: Vec<_> = message.row.fields().map(|(name, _)| name.text()).collect();
            let key = &self.pass.changelog.keys[0];
            let reason =
                format!("the change has no key column `{key}` among ({})", names.join(", "));
            return Err(Misfit { column: None, reason });
        }
        Ok(has_old_row)
    }

    fn has_place_for(&self, column: &NamedColumn<'_>) -> bool {
        column.is_given || column.orders || self.pass.may_add || self.pass.options.rescue.is_some()
    }

    fn push_value(
        &self,
        value: Json<'a>,
        column: &NamedColumn<'_>,
        message: &Message<'_, 'a>,
        types: Option<&RowTypes>,
        out: &mut String,
    ) -> Result<(), Misfit> {
        let NamedColumn { name, data_type, unit, .. } = column;
        let pushed = match types.and_then(|types| types.get(name)) {
            Some(logical) => declared::push(value, logical, *data_type, out),
            None if message.producer.is_debezium() => {
                if data_type.is_none()
                    && self.pass.may_add
                    && let Some(evident) = undeclared::evident_type(value)
                {
                    self.pass.see(name, evident);
                }
                undeclared::push(value, *data_type, *unit, &self.pass.decimals, out)
            }
            None => {
                out.push_str(value.raw());
                Ok(())
            }
        };
        pushed.map_err(|reason| misfit(column, reason))
    }

    /// The ordering columns that are not in the row.
    fn push_orders(&self, message: &Message<'_, 'a>, out: &mut String) {
        let orders = self.pass.changelog.order_by.iter().zip(&self.pass.order_paths);
        for (number, (name, path)) in orders.enumerate() {
            if self.mentions.iter().any(|(own, _)| own.orders && same_name(&own.name, name)) {
                continue;
            }
            let Some(value) = message.find(name, path).filter(|value| !value.is_null()) else {
                continue;
            };
            out.extend(["\"", &self.order_names[number], "\":"]);
            let text = value.raw();
            match text.contains(['e', 'E']).then(|| text.parse::<f64>()) {
                Some(Ok(number)) => out.extend(["\"", &number.to_string(), "\""]),
                _ if value.is_number() => out.extend(["\"", text, "\""]),
                _ => out.push_str(text),
            }
            out.push(',');
        }
    }

    /// The key that an update moves its row away from, if it does.
    fn push_old_key(
        &mut self,
        before: &Members<'a>,
        message: &Message<'_, 'a>,
        types: Option<&RowTypes>,
        out: &mut String,
    ) -> Result<(), Misfit> {
        let mut moves = false;
        for key in &self.pass.changelog.keys {
            // A part of a key names no row.
            let Some(old) = member(before, key) else { return Ok(()) };
            moves |= member(message.row, key).map(Json::raw) != Some(old.raw());
        }
        if !moves {
            return Ok(());
        }
        for (name, value) in before.fields() {
            let column = self.column(name);
            if let Some(number) = column.key {
                out.extend(["\"", &columns::old_key(number), "\":"]);
                self.push_value(value, &column, message, types, out)?;
                out.push(',');
            }
        }
        Ok(())
    }

    fn column(&mut self, name: Json<'a>) -> Rc<NamedColumn<'p>> {
        let pass = self.pass;
        let describe = || {
            let name = name.text().into_owned();
            Rc::new(NamedColumn {
                key: pass.changelog.key_number(&name),
                orders: pass.changelog.orders_by(&name),
                is_given: pass.given.field(&name).is_some(),
                data_type: pass.type_of(&name),
                unit: pass.unit_of(&name),
                name,
            })
        };
        self.columns.entry(name.raw()).or_insert_with(describe).clone()
    }

    fn types_of(&mut self, message: &Message<'_, 'a>) -> Result<Option<RowTypes>, Misfit> {
        let Some(schema) = message.schema else { return Ok(None) };
        if let Some((_, types)) = self.last_schema.as_ref().filter(|last| last.0 == schema.raw()) {
            return Ok(Some(types.clone()));
        }
        let is_envelope = message.form == Form::Envelope;
        let fields =
            row_fields(schema, is_envelope).map_err(|reason| Misfit { column: None, reason })?;
        for (name, logical) in &fields {
            let is_op = message.op_column.is_some_and(|op| same_name(op, name));
            if is_envelope || !is_op && !message.producer.adds(name) {
                self.pass.declare(name, logical.data_type());
            }
        }
        let types: RowTypes = Rc::new(fields.into_iter().collect());
        self.last_schema = Some((schema.raw(), types.clone()));
        Ok(Some(types))
    }

    fn shape_number(&mut self, message: &Message<'_, 'a>, has_old_row: bool) -> i32 {
        let Message { kind, producer, .. } = *message;
        self.signature.clear();
        self.signature.extend([kind as u8, producer as u8, has_old_row.into()]);
        for (column, is_unchanged) in &self.mentions {
            self.signature.extend(column.name.as_bytes());
            // Neither byte occurs in UTF-8.
            self.signature.push(if *is_unchanged { 0xfe } else { 0xff });
        }
        let mention = |(column, is_unchanged): &(Rc<NamedColumn>, bool)| Mention {
            name: column.name.clone(),
            is_unchanged: *is_unchanged,
        };
        *self.shapes.entry_ref(&self.signature[..]).or_insert_with(|| {
            let columns = self.mentions.iter().map(mention).collect();
            self.pass.shapes.number(Shape { kind, producer, columns, has_old_row })
        })
    }
}

/// Whether the producer has put the column into the row, and the table does not want it.
fn is_added(message: &Message<'_, '_>, column: &NamedColumn<'_>) -> bool {
    let is_flat = message.form == Form::Flat && message.producer != Producer::Other;
    is_flat && !column.is_given && column.key.is_none() && message.producer.adds(&column.name)
}

/// Whether a connector may have made the value up for a NOT NULL column of a deleted row.
fn is_filler(value: Json<'_>) -> bool {
    let text = value.text();
    matches!(&*text, "null" | "" | "false" | "AA==" | "[]" | "{}")
        || text.starts_with("1970-01-01")
        || text.starts_with("00:00:00")
        || text.parse::<f64>() == Ok(0.0)
}

fn misfit(column: &NamedColumn<'_>, reason: String) -> Misfit {
    Misfit { column: Some(column.name.clone()), reason }
}
