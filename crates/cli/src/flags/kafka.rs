//! The flags of an `ingest` from Kafka. A build without it has them too, to say how to get it.

use std::path::PathBuf;

use clap::Args;
use deltaic::{Error, ErrorKind, Ingest, Result, Table};

use crate::parse;

const HEADING: &str = "Reading Kafka";

#[derive(Args, Default, PartialEq)]
#[group(skip)]
pub struct KafkaArgs {
    /// A property of librdkafka, such as security.protocol=SASL_SSL; may be repeated
    #[arg(long, value_name = "K=V", value_parser = parse::KeyValue, help_heading = HEADING)]
    kafka: Vec<(String, String)>,

    /// A file of such properties, one a line, which keeps secrets off the command line
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    kafka_config: Option<PathBuf>,

    /// The schema registry of Avro, Protobuf or JSON messages
    #[arg(long, value_name = "URL", help_heading = HEADING)]
    registry: Option<String>,

    /// The schema of messages that name none: FILE.avsc, FILE.proto or FILE.proto#Message
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    message_schema: Option<PathBuf>,

    /// Add columns such as _kafka_key, for any of key, headers, topic, partition, offset, timestamp
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = HEADING)]
    kafka_columns: Vec<String>,
}

impl KafkaArgs {
    pub fn check_unused(&self) -> Result<()> {
        if *self == Self::default() {
            return Ok(());
        }
        let message = "the flags for Kafka need a source such as kafka://HOST:PORT/TOPIC";
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    #[cfg(not(feature = "kafka"))]
    pub fn ingest(&self, _: &Table, _: &str) -> Result<Ingest> {
        let message = "this build has no Kafka client. Install one with `cargo install --locked --path \
                       crates/cli --features kafka`, or use the Python package, which has it";
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    #[cfg(feature = "kafka")]
    pub fn ingest(&self, table: &Table, address: &str) -> Result<Ingest> {
        use deltaic_kafka::Kafka;

        use super::set;

        let mut source = Kafka::new(address)?;
        for (name, value) in self.properties_in_file()?.iter().chain(&self.kafka) {
            source = source.kafka(name, value);
        }
        for column in &self.kafka_columns {
            source = source.column(column.parse()?);
        }
        source = set(source, self.registry.as_ref(), Kafka::registry);
        source = set(source, self.message_schema.as_ref(), Kafka::message_schema);
        Ok(table.ingest_from(source))
    }

    /// No error quotes a line, since it may hold a secret.
    #[cfg(feature = "kafka")]
    fn properties_in_file(&self) -> Result<Vec<(String, String)>> {
        let Some(path) = &self.kafka_config else { return Ok(Vec::new()) };
        let invalid =
            |cause: String| Error::new(ErrorKind::InvalidInput, cause).context(path.display());
        let text = std::fs::read_to_string(path).map_err(|cause| invalid(cause.to_string()))?;
        let mut properties = Vec::new();
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let Some((name, value)) = line.split_once('=') else {
                return Err(invalid(format!("line {number} is not NAME=VALUE")));
            };
            properties.push((name.trim().to_owned(), value.trim().to_owned()));
        }
        Ok(properties)
    }
}
