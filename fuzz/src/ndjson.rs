//! JSON records. Lines that `serde_json` reads as objects give a row each.

use deltaic_records::Format;
use serde_json::{Map, Value};

use crate::common::{check_records, run};

/// Panics if the property does not hold for this input.
pub fn check(text: &[u8]) {
    let Some(batch) = run(async |ctx| check_records(text, Format::Json, &ctx).await) else {
        return;
    };
    let lines = text.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    if let Ok(objects) =
        lines.map(serde_json::from_slice).collect::<Result<Vec<Map<String, Value>>, _>>()
    {
        assert_eq!(batch.num_rows(), objects.len());
    }
}
