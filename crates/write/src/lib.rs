//! The writer engine of deltaic: Arrow batches to data files.
