//! The text that has been read and not yet handed on.

use std::io::{self, Read};

use deltaic_protocol::{Result, bail};

use super::bytes::{Reader, io_error};
use super::lines;
use crate::limits::{BLOCK_BYTES, MAX_RECORD_BYTES};

/// How much of a text's start is looked at to learn its layout, unless its first lines are longer.
const HEAD_BYTES: usize = 64 << 10;

pub(super) struct Window {
    reader: Reader,
    pub bytes: Vec<u8>,
    /// The line of its first byte.
    pub line: u64,
    pub ended: bool,
    /// Take what one read brings rather than waiting for a full block.
    prompt: bool,
    block_bytes: usize,
    /// Where a prompt read lands.
    scratch: Vec<u8>,
    /// All was taken up to a CR, so an LF that comes next is the rest of that line end.
    after_return: bool,
}

impl Window {
    pub fn new(reader: Reader, size: Option<u64>, prompt: bool) -> Self {
        let block_bytes = size.map_or(BLOCK_BYTES, |size| {
            (size.saturating_add(1).min(BLOCK_BYTES as u64) as usize).max(4096)
        });
        Self {
            reader,
            bytes: Vec::new(),
            line: 1,
            ended: false,
            // An input of known size has nothing to wait for, and reads the same however it is asked.
            prompt: prompt && size.is_none(),
            block_bytes,
            scratch: Vec::new(),
            after_return: false,
        }
    }

    pub fn fill(&mut self) -> Result<()> {
        if self.bytes.len() > MAX_RECORD_BYTES {
            bail!(
                LimitExceeded,
                "line {}: a record is longer than {} MiB; perhaps a quote or a bracket is never closed",
                self.line,
                MAX_RECORD_BYTES >> 20,
            );
        }
        // Growing by what is there keeps the search for the end of a huge record linear.
        let wanted = self.block_bytes.max(self.bytes.len());
        let wanted = wanted.min(MAX_RECORD_BYTES + 1 - self.bytes.len());
        if self.prompt {
            self.scratch.resize(wanted, 0);
            let count = read_some(&mut self.reader, &mut self.scratch)?;
            self.bytes.extend_from_slice(&self.scratch[..count]);
            self.ended = count == 0;
        } else {
            let mut end = self.bytes.len();
            self.bytes.resize(end + wanted, 0);
            while end < self.bytes.len() && !self.ended {
                let count = read_some(&mut self.reader, &mut self.bytes[end..])?;
                end += count;
                self.ended = count == 0;
            }
            self.bytes.truncate(end);
        }
        if std::mem::take(&mut self.after_return) && self.bytes.starts_with(b"\n") {
            self.bytes.remove(0);
        }
        Ok(())
    }

    /// Reads until `enough` says so of what is there, or the text ends.
    pub fn fill_until(&mut self, enough: impl Fn(&[u8]) -> bool) -> Result<()> {
        while !self.ended && !enough(&self.bytes) {
            self.fill()?;
        }
        Ok(())
    }

    /// Reads until there are `count` whole lines that are not blank, or the text ends.
    pub fn fill_lines(&mut self, count: usize) -> Result<()> {
        self.fill_until(|bytes| lines::filled_ends(bytes).take(count).count() == count)
    }

    pub fn take(&mut self, length: usize) -> Vec<u8> {
        let mut rest = Vec::new();
        if !self.ended && !self.prompt {
            rest.reserve_exact(self.bytes.len() - length + self.block_bytes);
        }
        rest.extend_from_slice(&self.bytes[length..]);
        self.bytes.truncate(length);
        self.line += lines::count(&self.bytes);
        self.after_return = rest.is_empty() && self.bytes.ends_with(b"\r");
        std::mem::replace(&mut self.bytes, rest)
    }

    pub fn skip_lines(&mut self, count: usize) -> Result<()> {
        let wanted = self.line.saturating_add(count as u64);
        while self.line < wanted && !(self.ended && self.bytes.is_empty()) {
            match lines::ends(&self.bytes).take((wanted - self.line) as usize).last() {
                Some(end) => drop(self.take(end)),
                None if self.ended => self.bytes.clear(),
                None => self.fill()?,
            }
        }
        Ok(())
    }

    /// The whole lines at the start, and a short text in full.
    pub fn head(&self) -> &[u8] {
        let second_line_end = lines::filled_ends(&self.bytes).nth(1);
        let most = second_line_end.map_or(usize::MAX, |end| HEAD_BYTES.max(end));
        match self.bytes.get(..most) {
            None if self.ended => &self.bytes,
            head => {
                let head = head.unwrap_or(&self.bytes);
                &head[..lines::last_end(head)]
            }
        }
    }
}

fn read_some(reader: &mut Reader, buffer: &mut [u8]) -> Result<usize> {
    loop {
        match reader.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map_err(io_error),
        }
    }
}
