//! Decodes the messages of one partition, in their order.

use arrow::json::LineDelimitedWriter;
use deltaic::{Messages, Result, Run};
use memchr::memmem;
use serde_json::Value;

use super::columns::{Column, Facts, extend_batch};
use super::schemas::{Schemas, Typed};
use crate::fetched::{Fetched, Message, Partition, as_text};
use crate::settings::Settings;

/// The most rows that are decoded together.
const BATCH_ROWS: usize = 8192;

/// What a message without a value does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tombstones {
    /// Nothing, since the records are new rows.
    Ignored,
    /// Nothing, since the changes say themselves when they are deletes.
    Redundant,
    /// It deletes the row of its key.
    Delete,
}

impl Tombstones {
    /// What holds until a change has shown its form. A tombstone has no position, so it cannot be
    /// put in order among changes.
    pub fn of(run: &Run) -> Self {
        match (run.applies_changes(), run.orders_changes()) {
            (false, _) => Self::Ignored,
            (true, true) => Self::Redundant,
            (true, false) => Self::Delete,
        }
    }

    /// What holds after a change. `has` says whether that has a field of some name.
    fn after(self, has: impl Fn(&str) -> bool) -> Self {
        match self {
            Self::Ignored => self,
            _ if has("__deleted") || (has("op") && (has("before") || has("after"))) => {
                Self::Redundant
            }
            _ => Self::Delete,
        }
    }
}

pub(super) struct Decoding<'a> {
    settings: &'a Settings,
    schemas: &'a Schemas,
    partition: Partition,
    tombstones: Tombstones,
    messages: Messages,
    /// Messages of one type that wait to be decoded together.
    waiting: Option<(Typed, Vec<Waiting<'a>>)>,
    /// The last JSON message, until it has been asked for its form.
    last_json: Option<&'a [u8]>,
    scratch: Vec<u8>,
}

struct Waiting<'a> {
    facts: Facts<'a>,
    value: &'a [u8],
    body: &'a [u8],
}

impl<'a> Decoding<'a> {
    pub fn new(
        settings: &'a Settings,
        schemas: &'a Schemas,
        partition: Partition,
        tombstones: Tombstones,
    ) -> Self {
        let topic = &settings.topics[partition.topic];
        Self {
            settings,
            schemas,
            partition,
            tombstones,
            messages: Messages::new(&format!("{topic}-{}", partition.number)),
            waiting: None,
            last_json: None,
            scratch: Vec::new(),
        }
    }

    /// Also returns what it has learnt of tombstones.
    pub fn run(mut self, fetched: &'a Fetched) -> Result<(Messages, Tombstones)> {
        for message in fetched.messages() {
            let Some(value) = message.value else {
                self.push_tombstone(message)?;
                continue;
            };
            match self.schemas.of_value(value) {
                Ok((Some(typed), body)) => {
                    self.push_typed(typed, Waiting { facts: self.facts(message), value, body })?
                }
                Ok((None, json)) => {
                    self.last_json = Some(json);
                    self.push_json(message, json)?;
                }
                Err(reason) => self.messages.reject(message.offset, value, reason),
            }
        }
        self.learn_form()?;
        Ok((self.messages, self.tombstones))
    }

    fn facts(&self, message: Message<'a>) -> Facts<'a> {
        let wants_key = self.settings.columns.contains(&Column::Key);
        Facts {
            topic: &self.settings.topics[self.partition.topic],
            partition: self.partition.number,
            offset: message.offset,
            time_ms: message.time_ms,
            key: if wants_key { message.key.map(|key| self.key_text(key)) } else { None },
            headers: message.headers,
        }
    }

    fn key_text(&self, key: &[u8]) -> String {
        as_text(self.key_as_json(key).as_deref().unwrap_or(key))
    }

    /// `None` unless the key names a schema of the registry, and fits it.
    fn key_as_json(&self, key: &[u8]) -> Option<Vec<u8>> {
        let (typed, body) = self.schemas.of_framed(key)?.ok()?;
        let Some(typed) = typed else { return Some(body.to_vec()) };
        let mut writer = LineDelimitedWriter::new(Vec::new());
        writer.write(&typed.decode(&[body]).ok()?).ok()?;
        Some(writer.into_inner().trim_ascii().to_vec())
    }

    fn push_json(&mut self, message: Message<'a>, json: &[u8]) -> Result<()> {
        self.decode_waiting()?;
        if self.settings.columns.is_empty() {
            self.messages.push_json(message.offset, json);
        } else {
            self.scratch.clear();
            self.facts(message).extend_json(json, &self.settings.columns, &mut self.scratch);
            self.messages.push_json(message.offset, &self.scratch);
        }
        Ok(())
    }

    fn push_tombstone(&mut self, message: Message<'a>) -> Result<()> {
        if self.tombstones != Tombstones::Ignored {
            self.learn_form()?;
        }
        if self.tombstones != Tombstones::Delete {
            return Ok(());
        }
        let key = message.key.unwrap_or_default();
        let Ok(Value::Object(mut row)) = serde_json::from_str(&self.key_text(key)) else {
            let reason =
                "the tombstone's key is not a record, so it does not say which row to delete";
            self.messages.reject(message.offset, key, reason);
            return Ok(());
        };
        // Kafka Connect may wrap a key with its schema.
        if row.contains_key("schema")
            && let Some(Value::Object(inner)) = row.get("payload")
        {
            row = inner.clone();
        }
        row.insert("__deleted".to_owned(), "true".into());
        self.push_json(message, Value::Object(row).to_string().as_bytes())
    }

    /// Lets the messages so far decide what a tombstone does.
    fn learn_form(&mut self) -> Result<()> {
        if let Some(json) = self.last_json.take() {
            self.tombstones = self.tombstones.after(|name| has_key(json, name));
        }
        self.decode_waiting()
    }

    fn push_typed(&mut self, typed: Typed, message: Waiting<'a>) -> Result<()> {
        match &mut self.waiting {
            Some((theirs, batch)) if theirs.is_same(&typed) && batch.len() < BATCH_ROWS => {
                batch.push(message)
            }
            _ => {
                self.decode_waiting()?;
                self.waiting = Some((typed, vec![message]));
            }
        }
        Ok(())
    }

    fn decode_waiting(&mut self) -> Result<()> {
        let Some((typed, waiting)) = self.waiting.take() else { return Ok(()) };
        self.decode(&typed, &waiting)
    }

    /// A bad message spoils all that are decoded with it, so it is found by halving.
    fn decode(&mut self, typed: &Typed, waiting: &[Waiting<'a>]) -> Result<()> {
        let bodies: Vec<_> = waiting.iter().map(|message| message.body).collect();
        match (typed.decode(&bodies), waiting) {
            (Ok(batch), _) => {
                self.tombstones =
                    self.tombstones.after(|name| batch.column_by_name(name).is_some());
                let facts: Vec<_> = waiting.iter().map(|message| &message.facts).collect();
                let offsets: Vec<_> = facts.iter().map(|facts| facts.offset).collect();
                let batch = extend_batch(batch, &self.settings.columns, &facts)?;
                self.messages.push_batch(&offsets, batch)
            }
            (Err(reason), [only]) => {
                self.messages.reject(only.facts.offset, only.value, reason);
                Ok(())
            }
            (Err(_), _) => {
                let (first, second) = waiting.split_at(waiting.len() / 2);
                self.decode(typed, first)?;
                self.decode(typed, second)
            }
        }
    }
}

/// Whether an object at any depth has this key: Kafka Connect may wrap a change in a `payload`.
fn has_key(json: &[u8], name: &str) -> bool {
    let quoted = format!("\"{name}\"");
    memmem::find_iter(json, &quoted)
        .any(|at| json[at + quoted.len()..].trim_ascii_start().starts_with(b":"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_reads_like_a_key_of_an_envelope_does_not_silence_tombstones() {
        let after = |json: &str| Tombstones::Delete.after(|name| has_key(json.as_bytes(), name));
        assert!(after(r#"{"id":1,"op":"scan","when":"after"}"#) == Tombstones::Delete);
        assert!(after(r#"{"payload":{"op":"c","after" :{"id":1}}}"#) == Tombstones::Redundant);
    }
}
