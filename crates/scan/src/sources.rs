//! Where each column of a scan comes from.

use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, FieldRef, Schema as ArrowSchema, SchemaRef};
use deltaic_format::reader::{MatchBy, ParquetFile, Projection};
use deltaic_protocol::calendar::Zone;
use deltaic_protocol::{
    DataType, Feature, Field, MappingMode, Result, Schema, TableConfig, bail, columns, is_variant,
    keys,
};

/// The columns that tell where a row is and which it is.
pub(crate) fn row_columns() -> [Field; 3] {
    [
        Field::new(columns::ROW_INDEX, DataType::Long, false),
        Field::new(columns::ROW_ID, DataType::Long, true),
        Field::new(columns::ROW_COMMIT_VERSION, DataType::Long, true),
    ]
}

/// The columns that the change feed adds.
pub(crate) fn change_columns() -> [Field; 3] {
    [
        Field::new(columns::CHANGE_TYPE, DataType::String, false),
        Field::new(columns::COMMIT_VERSION, DataType::Long, false),
        Field::new(columns::COMMIT_TIMESTAMP, DataType::Timestamp, false),
    ]
}

/// The source of a column's values. A number is a place among the stored columns.
pub(crate) enum ColumnOrigin {
    Stored(usize),
    /// The task's value of this partition column, which is in this zone if it names none.
    Partition(Field, Zone),
    RowIndex,
    RowId(Option<usize>),
    RowCommitVersion(Option<usize>),
    ChangeType(usize),
    CommitVersion,
    CommitTimestamp,
}

/// A list of columns, and what to read of a file to get them.
pub(crate) struct ColumnSources {
    pub schema: SchemaRef,
    pub origins: Vec<ColumnOrigin>,
    /// The stored columns, as the files name them.
    physical: SchemaRef,
    /// The stored columns, as the table names them.
    logical: SchemaRef,
    match_by: MatchBy,
}

impl ColumnSources {
    /// `available` is the table's schema followed by any of the columns above.
    pub fn new(
        config: &TableConfig,
        available: &Schema,
        names: &[String],
        nullable: bool,
    ) -> Result<Self> {
        let (mut fields, mut origins) = (Vec::new(), Vec::new());
        let (mut physical, mut logical) = (Vec::new(), Vec::new());
        let relax = |field: FieldRef| if nullable { all_nullable(&field) } else { field };
        let mut store = |stored: FieldRef, named: FieldRef| {
            physical.push(relax(stored));
            logical.push(relax(named));
            physical.len() - 1
        };
        let mut seen = vec![false; available.fields.len()];
        for (likely, name) in names.iter().enumerate() {
            // Looking at a name's own place first spares a wide table a search for each column.
            let place = match available.fields.get(likely) {
                Some(field) if field.name == *name => likely,
                _ => available.require(name)?,
            };
            let field = &available.fields[place];
            if std::mem::replace(&mut seen[place], true) {
                bail!(InvalidInput, "the column `{name}` is asked for twice");
            }
            let arrow = Arc::new(field.to_arrow());
            let optional =
                |name: &str| Arc::new(arrow.as_ref().clone().with_name(name).with_nullable(true));
            let mut materialized = |property: &str| {
                if !config.supports(Feature::RowTracking) {
                    bail!(InvalidInput, "`{name}` needs the property delta.enableRowTracking");
                }
                let stored = config.metadata().configuration.get(property);
                Ok(stored.map(|stored| store(optional(stored), optional(&field.name))))
            };
            origins.push(if place >= config.schema().fields.len() {
                match field.name.as_str() {
                    columns::ROW_INDEX => ColumnOrigin::RowIndex,
                    columns::ROW_ID => ColumnOrigin::RowId(materialized(keys::ROW_ID_COLUMN)?),
                    columns::ROW_COMMIT_VERSION => ColumnOrigin::RowCommitVersion(materialized(
                        keys::ROW_COMMIT_VERSION_COLUMN,
                    )?),
                    columns::CHANGE_TYPE => ColumnOrigin::ChangeType(store(
                        optional(&field.name),
                        optional(&field.name),
                    )),
                    columns::COMMIT_VERSION => ColumnOrigin::CommitVersion,
                    _ => ColumnOrigin::CommitTimestamp,
                }
            } else if config.partition_indices().contains(&place) {
                ColumnOrigin::Partition(field.clone(), config.partition_zone()?)
            } else {
                let stored = config.physical_schema().fields()[place].clone();
                ColumnOrigin::Stored(store(stored, arrow.clone()))
            });
            fields.push(relax(arrow));
        }
        let schema = |fields: Vec<FieldRef>| Arc::new(ArrowSchema::new(fields));
        let by_id = config.mapping_mode() == MappingMode::Id;
        Ok(Self {
            schema: schema(fields),
            origins,
            physical: schema(physical),
            logical: schema(logical),
            match_by: if by_id { MatchBy::FieldId } else { MatchBy::Name },
        })
    }

    /// Has the stored strings decoded as views, but for those of the columns in `kept`.
    pub fn with_views_except(mut self, kept: &[String]) -> Self {
        let owned = |schema: &SchemaRef| schema.fields().to_vec();
        let (mut fields, mut physical, mut logical) =
            (owned(&self.schema), owned(&self.physical), owned(&self.logical));
        for (field, origin) in fields.iter_mut().zip(&self.origins) {
            if let ColumnOrigin::Stored(place) = *origin
                && !kept.contains(field.name())
            {
                *field = as_view(field);
                physical[place] = as_view(&physical[place]);
                logical[place] = as_view(&logical[place]);
            }
        }
        [self.schema, self.physical, self.logical] =
            [fields, physical, logical].map(|fields| Arc::new(ArrowSchema::new(fields)));
        self
    }

    /// The stored columns of `file`, under their logical names.
    pub fn project(&self, file: &ParquetFile) -> Result<Projection> {
        Ok(file.project(self.physical.clone(), self.match_by)?.renamed(self.logical.clone()))
    }

    /// The one column as a dictionary, if this is one stored string column.
    pub fn project_dictionary(&self, file: &ParquetFile) -> Option<Projection> {
        let [ColumnOrigin::Stored(_)] = self.origins[..] else { return None };
        let field = self.physical.field(0);
        if field.data_type() != &ArrowType::Utf8 {
            return None;
        }
        let keyed = ArrowType::Dictionary(ArrowType::Int32.into(), ArrowType::Utf8.into());
        let target = ArrowSchema::new(vec![field.clone().with_data_type(keyed)]);
        file.project(Arc::new(target), self.match_by).ok()
    }
}

/// The field with views in place of strings, if it is one of strings.
pub(crate) fn as_view(field: &FieldRef) -> FieldRef {
    match field.data_type() {
        ArrowType::Utf8 => Arc::new(field.as_ref().clone().with_data_type(ArrowType::Utf8View)),
        _ => field.clone(),
    }
}

/// Lifts every NOT NULL, except those that Arrow and variants require.
fn all_nullable(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        same if is_variant(field) => same.clone(),
        ArrowType::Struct(children) => {
            ArrowType::Struct(children.iter().map(all_nullable).collect())
        }
        ArrowType::List(element) => ArrowType::List(all_nullable(element)),
        ArrowType::Map(entries, sorted) => {
            let mut entries = entries.as_ref().clone();
            if let ArrowType::Struct(pair) = entries.data_type() {
                let key = all_nullable(&pair[0]).as_ref().clone().with_nullable(false);
                let pair = [Arc::new(key), all_nullable(&pair[1])];
                entries.set_data_type(ArrowType::Struct(pair.into()));
            }
            ArrowType::Map(Arc::new(entries), *sorted)
        }
        same => same.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type).with_nullable(true))
}
