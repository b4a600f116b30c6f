//! Tells the forms of a JSON message apart, and finds the row in each.

use std::borrow::Cow;

use deltaic_protocol::same_name;
use deltaic_records::{Json, Members, Misfit};

use super::pass::Pass;
use super::shape::{FLAT_LSN, Kind, Producer};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Debezium's `before` and `after`.
    Envelope,
    /// The `data` and `metadata` that AWS DMS sends to a stream.
    Dms,
    /// The row itself, perhaps with columns that say more.
    Flat,
}

/// A message that changes rows.
pub(super) struct Message<'m, 'a> {
    pub form: Form,
    pub kind: Kind,
    pub producer: Producer,
    pub row: &'m Members<'a>,
    /// The row before an update, if the message has it.
    pub before: Option<Json<'a>>,
    /// Kafka Connect's schema of `body`.
    pub schema: Option<Json<'a>>,
    /// A column of `row` that is no part of it.
    pub op_column: Option<&'m str>,
    record: &'m Members<'a>,
    /// The record, or its `payload`.
    body: &'m Members<'a>,
    /// Debezium's `source`, or the `metadata` of AWS DMS.
    source: Option<&'m Members<'a>>,
}

/// Room for the parts of one message after another.
#[derive(Default)]
pub(super) struct Opener<'a> {
    payload: Members<'a>,
    row: Members<'a>,
    source: Members<'a>,
}

impl<'a> Opener<'a> {
    /// `None` for a tombstone, a heartbeat and the like.
    pub fn open<'m>(
        &'m mut self,
        record: &'m Members<'a>,
        pass: &'m Pass,
    ) -> Result<Option<Message<'m, 'a>>, Misfit> {
        let mut body = record;
        let mut schema = None;
        if let Some(payload) = payload_of(record, pass) {
            if payload.is_null() {
                return Ok(None);
            }
            self.payload.read(payload);
            body = &self.payload;
            schema = record.get("schema").filter(|schema| schema.is_object());
        }
        let mut message = Message {
            form: Form::Flat,
            kind: Kind::Upsert,
            producer: Producer::Other,
            row: body,
            before: None,
            schema,
            op_column: None,
            record,
            body,
            source: None,
        };
        let named = pass.changelog.op_column.as_deref().zip(pass.op_path.as_deref());
        let op = match named {
            Some((name, path)) => message.find(name, path),
            None => body.get("op"),
        };
        let object = |name| body.get(name).filter(|value| value.is_object());

        let kind = if op.is_some_and(|op| is_envelope(body, op, pass)) {
            let name = named.map_or("op", |(name, _)| name);
            let Some(kind) = Kind::parse(text(op).as_deref(), name, true)? else { return Ok(None) };
            let image = if kind.sets() { "after" } else { "before" };
            match object(image) {
                Some(row) => self.row.read(row),
                None if kind == Kind::Truncate => self.row = Members::default(),
                None => return Err(no_image(image)),
            }
            if let Some(source) = object("source") {
                self.source.read(source);
                message.source = Some(&self.source);
            }
            message.form = Form::Envelope;
            message.producer = Producer::Debezium;
            message.row = &self.row;
            if kind.sets() {
                message.before = object("before");
            }
            Some(kind)
        } else if let Some(metadata) = object("metadata").filter(|own| is_dms(body, *own, pass)) {
            self.source.read(metadata);
            self.row = object("data").map(Json::members).unwrap_or_default();
            message.form = Form::Dms;
            message.row = &self.row;
            message.source = Some(&self.source);
            let kind =
                Kind::parse(text(self.source.get("operation")).as_deref(), "operation", false);
            let is_data = text(self.source.get("record-type")).as_deref() == Some("data");
            if is_data { kind? } else { kind.ok().flatten() }
        } else if is_notice(body, pass) {
            None
        } else {
            message.open_flat(op, pass)?
        };
        message.producer = match (message.producer, schema) {
            (_, Some(_)) => Producer::Debezium,
            (Producer::Debezium, None) => Producer::UntypedDebezium,
            (other, None) => other,
        };
        Ok(kind.map(|kind| Message { kind, ..message }))
    }
}

impl<'m, 'a> Message<'m, 'a> {
    fn open_flat(
        &mut self,
        named_op: Option<Json<'a>>,
        pass: &'m Pass,
    ) -> Result<Option<Kind>, Misfit> {
        let usual = pass.usual_op_column(|name| self.row.get(name).is_some());
        self.producer = Producer::of_op_column(usual.clone().unwrap_or_default());
        let (name, op) = match (&pass.changelog.op_column, usual) {
            (Some(name), _) => (name.as_str(), named_op),
            (None, Ok(Some(name))) => (name, self.row.get(name)),
            (None, Ok(None)) => return Ok(Some(Kind::Upsert)),
            (None, Err(error)) => {
                pass.fail(error);
                return Ok(None);
            }
        };
        if pass.changelog.op_column.is_some() || pass.given.field(name).is_none() {
            self.op_column = Some(name);
        }
        Kind::parse(text(op).as_deref(), name, self.producer.is_debezium())
    }

    /// A value anywhere in the message, by its whole `name` or by the `path` that it spells.
    pub fn find(&self, name: &str, path: &[String]) -> Option<Json<'a>> {
        if let (Form::Envelope, Some(source), [first, field]) = (self.form, self.source, path)
            && first == "source"
        {
            return member(source, field);
        }
        let within = |top: &Members<'a>| {
            let (first, rest) = path.split_first()?;
            let step = |value: Json<'a>, name: &String| member(&value.members(), name);
            member(top, name).or_else(|| rest.iter().try_fold(member(top, first)?, step))
        };
        [self.body, self.record, self.row].into_iter().find_map(within)
    }

    /// The database, schema and table that it comes from.
    pub fn table(&self) -> [Option<Json<'a>>; 3] {
        let parts = match (self.form, self.source) {
            (Form::Envelope, Some(source)) => {
                super::tables::NAME_PARTS.map(|part| source.get(part))
            }
            (Form::Dms, Some(source)) => {
                [None, source.get("schema-name"), source.get("table-name")]
            }
            (Form::Flat, _) if self.producer.is_debezium() => [
                ("__db", "__source_db"),
                ("__schema", "__source_schema"),
                ("__table", "__source_table"),
            ]
            .map(|(short, long)| self.row.get(short).or_else(|| self.row.get(long))),
            _ => [None; 3],
        };
        parts.map(|part| part.filter(|part| part.is_string()))
    }

    /// Its place in PostgreSQL's log, which the two messages of a key change share.
    pub fn lsn(&self) -> Option<Json<'a>> {
        let lsn = match self.form {
            Form::Envelope => self.source?.get("lsn"),
            Form::Flat => self.row.get(FLAT_LSN).or_else(|| self.row.get("__source_lsn")),
            Form::Dms => None,
        };
        lsn.filter(|lsn| lsn.raw().parse::<i64>().is_ok_and(|lsn| lsn >= 0))
    }
}

/// A field in any letter case.
pub(super) fn member<'a>(object: &Members<'a>, name: &str) -> Option<Json<'a>> {
    let alike = || object.fields().find(|(own, _)| same_name(&own.text(), name));
    object.get(name).or_else(|| Some(alike()?.1))
}

fn text(value: Option<Json<'_>>) -> Option<Cow<'_, str>> {
    value.filter(|value| !value.is_null()).map(Json::text)
}

fn has_key(object: &Members<'_>, pass: &Pass) -> bool {
    pass.changelog.keys.iter().any(|key| member(object, key).is_some())
}

/// What Kafka Connect has wrapped, unless the record is a row with such a column.
fn payload_of<'a>(record: &Members<'a>, pass: &Pass) -> Option<Json<'a>> {
    let payload = record.get("payload").filter(|own| own.is_object() || own.is_null())?;
    let is_bare = record.fields().all(|(name, _)| matches!(&*name.text(), "schema" | "payload"));
    let is_no_row = pass.given.field("payload").is_none() && !has_key(record, pass);
    (is_bare || is_no_row).then_some(payload)
}

fn is_envelope(body: &Members<'_>, op: Json<'_>, pass: &Pass) -> bool {
    let is_image = |name: &str| {
        body.get(name).is_some_and(|image| image.is_object() || image.is_null())
            && (pass.given.field(name).is_none() || !has_key(body, pass))
    };
    let has_no_row = || {
        matches!(&*op.text(), "t" | "m") && body.get("source").is_some_and(|own| own.is_object())
    };
    is_image("after") || is_image("before") || has_no_row()
}

fn is_dms(body: &Members<'_>, metadata: Json<'_>, pass: &Pass) -> bool {
    !has_key(body, pass) && metadata.members().get("record-type").is_some()
}

/// Whether it is Debezium's notice of a transaction, a schema change or a heartbeat.
fn is_notice(body: &Members<'_>, pass: &Pass) -> bool {
    let has = |name| body.get(name).is_some();
    let is_transaction = has("status") && has("event_count") && has("data_collections");
    let is_heartbeat = body.values().len() == 1 && has("ts_ms");
    is_transaction || ((is_heartbeat || has("ddl") && has("source")) && !has_key(body, pass))
}

fn no_image(image: &str) -> Misfit {
    let reason =
        format!("the change has no `{image}`, so it names no row; have the connector send it");
    Misfit { column: None, reason }
}
