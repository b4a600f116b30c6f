//! `deltaic._native`: the library's calls as blocking Python methods.
//!
//! The Python package around it has the public names, defaults and documentation. It passes its
//! keywords on as it got them, in typed dictionaries, and rows by the Arrow PyCapsule interface.

mod capsule;
mod commit;
mod connect;
mod distributed;
mod errors;
mod feed;
mod ingest;
mod input;
mod json;
mod keywords;
mod objects;
mod options;
mod runtime;
mod scan;
mod sharing;
mod sink;
mod snapshot;
mod table;
mod warnings;
mod write;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::capsule::Rows;
    #[pymodule_export]
    use crate::distributed::Steps;
    #[pymodule_export]
    use crate::input::Input;
    #[pymodule_export]
    use crate::scan::{Reader, Scan};
    #[pymodule_export]
    use crate::sharing::{SharedTable, SharingClient};
    #[pymodule_export]
    use crate::sink::Sink;
    #[pymodule_export]
    use crate::snapshot::Snapshot;
    #[pymodule_export]
    use crate::table::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn parse_timestamp(text: &str) -> PyResult<i64> {
        deltaic::text::parse_timestamp(text).map_err(crate::errors::exception)
    }

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| deltaic_cli::run(arguments))
    }
}
