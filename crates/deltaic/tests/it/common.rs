//! Tables to test on.

use std::sync::Arc;

use deltaic::Table;
use deltaic::object_store::ObjectStore;
use deltaic::object_store::memory::InMemory;

/// A table in memory that the first write creates.
pub async fn new_table() -> Table {
    table_in(Arc::new(InMemory::new())).await
}

/// A new handle on the one table of `store`, as another process would have.
pub async fn table_in(store: Arc<dyn ObjectStore>) -> Table {
    Table::at("memory:///table").store(store).connect().await.unwrap()
}
