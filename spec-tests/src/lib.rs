//! Checks deltaic against tables that other engines wrote.
