//! The library, used as a program would use it.

mod common;
mod optimize;
