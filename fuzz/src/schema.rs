//! The schema string. What is read is written so that it reads the same, and has Arrow types.

use deltaic_protocol::Schema;

use crate::common::accepted;

/// Panics if the property does not hold for this input.
pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Some(schema) = accepted(Schema::parse(text)) else { return };
    assert_eq!(Schema::parse(&schema.to_schema_string()).unwrap(), schema);
    if accepted(schema.validate()).is_some() {
        let arrow = schema.to_arrow();
        assert_eq!(Schema::from_arrow(&arrow).unwrap().to_arrow(), arrow);
    }
}
