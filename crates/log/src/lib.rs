//! The Delta Lake log: listing, replay, snapshots and checkpoints.
