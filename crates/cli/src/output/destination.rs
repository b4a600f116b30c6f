//! Where rows are written: a file, or standard output.

use deltaic::{Error, ErrorKind, OutputFile, Result};

use crate::session::Session;

pub struct Destination<'a> {
    pub session: &'a Session,
    /// `None` is standard output.
    pub file: Option<OutputFile>,
    /// Whether the reader of standard output has gone.
    pub is_closed: bool,
}

impl Destination<'_> {
    /// Fails once nobody reads the output, so that the scan stops.
    pub async fn send(&mut self, bytes: Vec<u8>) -> Result<()> {
        if let Some(file) = &mut self.file {
            return file.write(bytes).await;
        }
        self.is_closed = !self.session.print(|out| out.write_all(&bytes))?;
        if self.is_closed {
            return Err(Error::new(ErrorKind::Storage, "the output is closed"));
        }
        Ok(())
    }
}
