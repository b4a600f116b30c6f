//! Types that a program knows, and that its records lost when they became JSON.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use deltaic_protocol::{DataType, Result};

/// The types of new columns and fields, by their paths. Clones share them, so a stream can add
/// those of its later records.
#[derive(Clone, Debug, Default)]
pub struct TypeHints(Arc<Mutex<HashMap<Vec<String>, DataType>>>);

impl TypeHints {
    /// Says what the scalars at `path` are, also within arrays, by the name of a type.
    pub fn set(&self, path: &[String], data_type: &str) -> Result<()> {
        self.lock().insert(folded(path), DataType::from_name(data_type)?);
        Ok(())
    }

    pub(crate) fn get(&self, path: &[String]) -> Option<DataType> {
        self.lock().get(&folded(path)).cloned()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Vec<String>, DataType>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartialEq for TypeHints {
    fn eq(&self, other: &Self) -> bool {
        let own = self.lock().clone();
        own == *other.lock()
    }
}

fn folded(path: &[String]) -> Vec<String> {
    path.iter().map(|name| name.to_lowercase()).collect()
}
