//! Object stores, credentials and the execution context of deltaic.
