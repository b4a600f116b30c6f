//! Runs Delta Lake file tasks into Arrow batches.
