//! Deletion vectors. The rows that are read survive being written to a file and read again.

use deltaic_format::deletion_vector::{VectorFile, read};
use deltaic_protocol::DeletionVector;
use deltaic_storage::TableStore;

use crate::common::{accepted, run};

/// Panics if the property does not hold for this input.
pub fn check(input: &[u8]) {
    let Some((&cardinality, bytes)) = input.split_first() else { return };
    run(async |ctx| {
        let store = TableStore::in_memory(&ctx);
        let inline = DeletionVector::inline(bytes, cardinality.into());
        let Some(rows) = accepted(read(&store, &inline).await) else { return };
        let mut file = VectorFile::new(&ctx);
        let stored = file.push(&rows).unwrap();
        file.write(&store).await.unwrap();
        assert!(read(&store, &stored).await.unwrap().iter().eq(&rows));
    });
}
