//! What the threads of one pass over the input share: what is known, and what they find out.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::TimeUnit;
use deltaic_protocol::columns::{CHANGE_TYPE, COMMIT_VERSION};
use deltaic_protocol::{
    ColumnPath, DataType, Error, Feature, Field, Result, Schema, TableConfig, err, remedy,
    same_name,
};
use deltaic_records::{Options, Target};

use super::shape::{DMS_OP, FLAT_DELETED, FLAT_LSN, FLAT_OP, Shapes};
use super::tables::{NAME_PARTS, Tables};
use crate::columns::{self, LINK, OP, SHAPE, is_hidden};
use crate::header::StateHeader;
use crate::spec::Changelog;
use crate::types::logical::{MICROSECOND, MILLISECOND, NANOSECOND, SECOND, covering};
use crate::types::undeclared::{Decimals, Spelling, Unit};

/// What messages have said about types. A pass that adds to it is done again.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Learned {
    /// From schemas in messages: new columns, and columns of the table that must be widened.
    pub declared: Schema,
    /// New columns whose values show that they are text.
    evident: Schema,
}

pub(super) struct Pass {
    pub changelog: Arc<Changelog>,
    /// The table's columns and those that the user declared.
    pub given: Schema,
    /// The same with what was learned.
    pub known: Schema,
    /// Whether columns may be added.
    pub may_add: bool,
    may_widen: bool,
    /// The names that lead to the op column, if one was named, and to each ordering column.
    pub op_path: Option<Vec<String>>,
    pub order_paths: Vec<Vec<String>>,
    pub options: Options,
    pub shapes: Shapes,
    pub tables: Tables,
    pub decimals: Decimals,
    planned: Learned,
    learned: Mutex<Learned>,
    failure: Mutex<Option<Error>>,
}

impl Pass {
    pub fn new(
        changelog: &Arc<Changelog>,
        table: Option<&TableConfig>,
        options: &Options,
        header: &StateHeader,
        learned: Learned,
        decimals: Option<Spelling>,
    ) -> Self {
        let own = table.map(|table| table.schema().clone()).unwrap_or_default();
        let given = own.merge(&options.schema.clone().unwrap_or_default());
        let mut known = given.merge(&learned.declared).merge(&learned.evident);
        for field in &mut known.fields {
            if let Some(wider) = learned.declared.field(&field.name) {
                field.data_type = wider.data_type.clone();
            }
        }
        let widens = table.is_some_and(|table| table.is_active(Feature::TypeWidening));
        Self {
            changelog: changelog.clone(),
            given,
            known,
            may_add: changelog.evolve || table.is_none(),
            may_widen: changelog.evolve && widens,
            op_path: changelog.op_column.as_deref().map(path_of),
            order_paths: changelog.order_by.iter().map(|name| path_of(name)).collect(),
            options: options.clone(),
            shapes: Shapes::default(),
            tables: Tables::new(&changelog.source_tables, &header.source_tables),
            decimals: Decimals::assuming(decimals),
            planned: learned.clone(),
            learned: Mutex::new(learned),
            failure: Mutex::default(),
        }
    }

    /// What the flat records are to fit.
    pub fn target(&self) -> Target {
        let mut schema = self.known.clone();
        let mut add =
            |name: String, data_type| schema.fields.push(Field::new(name, data_type, true));
        add(SHAPE.to_owned(), DataType::Integer);
        add(LINK.to_owned(), DataType::Long);
        for number in 0..self.order_paths.len() {
            add(columns::order(number), DataType::String);
        }
        for (number, key) in self.changelog.keys.iter().enumerate() {
            if let Some(data_type) = self.type_of(key) {
                add(columns::old_key(number), data_type.to_nullable());
            }
        }
        let Changelog { keys, order_by, op_column, .. } = &*self.changelog;
        let named = keys.iter().chain(order_by).chain(op_column).cloned();
        let hidden =
            schema.fields.iter().map(|field| field.name.clone()).filter(|own| is_hidden(own));
        let usual = [OP, FLAT_OP, FLAT_DELETED, FLAT_LSN, DMS_OP, CHANGE_TYPE, COMMIT_VERSION];
        let sources = NAME_PARTS.map(|part| [format!("__{part}"), format!("__source_{part}")]);
        let deciding = named.chain(hidden).chain(usual.map(str::to_owned)).chain(sources.concat());
        Target::new(Some(&schema), self.may_add).with_extra_columns().reading(deciding)
    }

    pub fn type_of(&self, column: &str) -> Option<&DataType> {
        Some(&self.known.field(column)?.data_type).filter(|known| **known != DataType::Void)
    }

    pub fn unit_of(&self, column: &str) -> Unit {
        let nanos = |unit| match unit {
            TimeUnit::Second => SECOND,
            TimeUnit::Millisecond => MILLISECOND,
            TimeUnit::Microsecond => MICROSECOND,
            TimeUnit::Nanosecond => NANOSECOND,
        };
        let own = self.options.epoch_units.iter().rfind(|(name, _)| same_name(name, column));
        match (own, self.options.epoch_unit) {
            (Some((_, unit)), _) => Unit::Own(nanos(*unit)),
            (None, Some(unit)) => Unit::General(nanos(unit)),
            (None, None) => Unit::Unknown,
        }
    }

    /// The op column that a flat row's form has, given which names the row `has` exactly.
    pub fn usual_op_column(&self, has: impl Fn(&str) -> bool) -> Result<Option<&'static str>> {
        let is_foreign = |name: &&str| has(name) && self.given.field(name).is_none();
        let usual = [FLAT_OP, FLAT_DELETED, CHANGE_TYPE].into_iter().find(|name| has(name));
        if let Some(name) = usual.or_else(|| [DMS_OP].into_iter().find(is_foreign)) {
            return Ok(Some(name));
        }
        // Taking deletes for upserts would bring rows back.
        match ["op", "OP"].into_iter().find(is_foreign) {
            Some(name) => Err(err!(
                InvalidInput,
                "the changes have a column `{name}` that the table lacks; name the op column with {}, or drop it",
                remedy!(op_column(..))
            )),
            None => Ok(None),
        }
    }

    /// Takes in a column's type from a message's schema.
    pub fn declare(&self, name: &str, data_type: DataType) {
        if self.options.schema.as_ref().is_some_and(|by_user| by_user.field(name).is_some()) {
            return;
        }
        let own = self.given.field(name).filter(|own| own.data_type != DataType::Void);
        let is_wanted = match own {
            Some(own) => self.may_widen && own.data_type.widens_to(&data_type),
            None => self.may_add,
        };
        if !is_wanted {
            return;
        }
        let declared = &mut self.lock().declared;
        match declared.index_of(name) {
            Some(at) => {
                let earlier = &mut declared.fields[at].data_type;
                *earlier = covering(earlier, &data_type);
            }
            None => declared.fields.push(Field::new(name, data_type, true)),
        }
    }

    /// Takes in the type that the value of a new column shows.
    pub fn see(&self, name: &str, data_type: DataType) {
        let evident = &mut self.lock().evident;
        if evident.field(name).is_none() {
            evident.fields.push(Field::new(name, data_type, true));
        }
    }

    pub fn learned(&self) -> Learned {
        self.lock().clone()
    }

    /// Whether it has learned something that its own target lacks.
    pub fn is_outdated(&self) -> bool {
        *self.lock() != self.planned
    }

    /// Notes a fault of the whole input, which no rejects file may take.
    pub fn fail(&self, error: Error) {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
    }

    pub fn check(&self) -> Result<()> {
        self.tables.check()?;
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).clone().map_or(Ok(()), Err)
    }

    fn lock(&self) -> MutexGuard<'_, Learned> {
        self.learned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn path_of(name: &str) -> Vec<String> {
    match ColumnPath::parse(name) {
        Ok(path) => path.parts().to_vec(),
        Err(_) => vec![name.to_owned()],
    }
}
