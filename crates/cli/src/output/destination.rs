//! Where rows are written: a file, or standard output.

use arrow::buffer::Buffer;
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
        match &mut self.file {
            Some(file) => file.write(bytes).await,
            None => self.print(&[&bytes]),
        }
    }

    /// Like [`send`](Self::send), and on standard output without a copy.
    pub async fn send_buffers(&mut self, buffers: &[Buffer]) -> Result<()> {
        let parts: Vec<_> = buffers.iter().map(Buffer::as_slice).collect();
        match &mut self.file {
            Some(file) => file.write(parts.concat()).await,
            None => self.print(&parts),
        }
    }

    fn print(&mut self, parts: &[&[u8]]) -> Result<()> {
        let is_read =
            self.session.print(|out| parts.iter().try_for_each(|part| out.write_all(part)));
        self.is_closed = !is_read?;
        if self.is_closed {
            return Err(Error::new(ErrorKind::Storage, "the output is closed"));
        }
        Ok(())
    }
}
