//! Finds the data files whose stored columns are no longer the table's.

use arrow::datatypes::{DataType, Field, Fields};
use deltaic_format::reader::ParquetFile;
use deltaic_log::Snapshot;
use deltaic_protocol::{Add, FIELD_ID_KEY, MappingMode, Result, TableConfig, keys, same_name};
use futures::{StreamExt, TryStreamExt, stream};

const FOOTERS_IN_FLIGHT: usize = 32;

/// How the columns of a file differ from the table's.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ColumnDifference {
    pub has_dropped_column: bool,
    pub has_other_type: bool,
}

/// Those of `files` whose difference from the table `matters`.
pub(crate) async fn differing(
    snapshot: &Snapshot,
    files: Vec<Add>,
    matters: fn(ColumnDifference) -> bool,
) -> Result<Vec<Add>> {
    let store = snapshot.store();
    let look = |file: Add| async move {
        let stored = store.file(&file.path, Some(file.size))?;
        let footer = ParquetFile::open(stored, store.context()).await?;
        Ok(matters(difference(footer.schema().fields(), snapshot.config())).then_some(file))
    };
    let looks = stream::iter(files).map(look).buffered(FOOTERS_IN_FLIGHT);
    looks.try_filter_map(|file| async { Ok(file) }).try_collect().await
}

fn difference(stored: &Fields, config: &TableConfig) -> ColumnDifference {
    let hidden = [keys::ROW_ID_COLUMN, keys::ROW_COMMIT_VERSION_COLUMN];
    let hidden = hidden.map(|key| config.properties().get(key));
    let shown = stored.iter().filter(|field| !hidden.contains(&Some(field.name())));
    let mut walk =
        ColumnComparison { mode: config.mapping_mode(), found: ColumnDifference::default() };
    walk.fields(&shown.cloned().collect(), config.physical_schema().fields());
    walk.found
}

struct ColumnComparison {
    mode: MappingMode,
    found: ColumnDifference,
}

impl ColumnComparison {
    fn fields(&mut self, stored: &Fields, wanted: &Fields) {
        for (place, field) in stored.iter().enumerate() {
            let in_place = wanted.get(place).filter(|own| self.is_same_column(field, own));
            match in_place.or_else(|| wanted.iter().find(|own| self.is_same_column(field, own))) {
                Some(own) => self.field(field, own),
                None => self.found.has_dropped_column = true,
            }
        }
    }

    fn field(&mut self, stored: &Field, wanted: &Field) {
        match (stored.data_type(), wanted.data_type()) {
            _ if deltaic_protocol::is_variant(wanted) => {}
            (DataType::Struct(stored), DataType::Struct(wanted)) => self.fields(stored, wanted),
            (DataType::List(stored), DataType::List(wanted)) => self.field(stored, wanted),
            (DataType::Map(stored, _), DataType::Map(wanted, _)) => {
                if let (DataType::Struct(stored), DataType::Struct(wanted)) =
                    (stored.data_type(), wanted.data_type())
                {
                    stored.iter().zip(wanted).for_each(|(stored, own)| self.field(stored, own));
                }
            }
            // Writers store a timestamp in several ways.
            (DataType::Timestamp(..), DataType::Timestamp(..)) => {}
            (stored, wanted) => self.found.has_other_type |= stored != wanted,
        }
    }

    fn is_same_column(&self, stored: &Field, wanted: &Field) -> bool {
        match self.mode {
            MappingMode::Id => {
                stored.metadata().get(FIELD_ID_KEY) == wanted.metadata().get(FIELD_ID_KEY)
            }
            MappingMode::Name | MappingMode::None => same_name(stored.name(), wanted.name()),
        }
    }
}
