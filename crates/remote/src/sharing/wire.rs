//! The lines of a reply, in the `parquet` and the `delta` format alike.

use deltaic_protocol::{DeletionVector, Metadata, PartitionValues, Protocol, Version};
use serde::Deserialize;
use serde_json::{Map, Value};

/// One line. Unknown actions and fields are ignored, as the protocol asks.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Line {
    pub protocol: Option<ProtocolLine>,
    pub meta_data: Option<MetadataLine>,
    pub file: Option<FileLine>,
    pub add: Option<FileLine>,
    pub remove: Option<FileLine>,
    #[serde(alias = "cdc")]
    pub cdf: Option<FileLine>,
    pub end_stream_action: Option<EndStream>,
    error_message: Option<String>,
    error_code: Option<Value>,
    message: Option<String>,
    error: Option<Value>,
}

impl Line {
    /// A failure after the status was sent: in the end action, or as the body of a refusal.
    pub fn error_message(&self) -> Option<&str> {
        let at_end = self.end_stream_action.as_ref().and_then(|end| end.error_message.as_deref());
        let as_refusal =
            || self.error_code.as_ref().map(|_| self.message.as_deref().unwrap_or("no reason"));
        let of_gateway = self.error.as_ref().map(|e| e["message"].as_str().or(e.as_str()));
        let of_gateway = of_gateway.map(|message| message.unwrap_or("no reason"));
        at_end.or(self.error_message.as_deref()).or_else(as_refusal).or(of_gateway)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct EndStream {
    pub refresh_token: Option<String>,
    pub next_page_token: Option<String>,
    error_message: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProtocolLine {
    pub delta_protocol: Option<Protocol>,
    /// The version of the Sharing protocol, in the `parquet` format.
    pub min_reader_version: Option<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MetadataLine {
    pub delta_metadata: Option<Metadata>,
    pub version: Option<Version>,
    pub access_modes: Option<Vec<String>>,
    pub size: Option<u64>,
    pub num_files: Option<u64>,
    /// In the `parquet` format, the fields of the metadata itself.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// A file in either format, and also the Delta action that the `delta` format wraps.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileLine {
    pub id: Option<String>,
    #[serde(alias = "path")]
    pub url: Option<String>,
    pub size: Option<u64>,
    pub partition_values: Option<PartitionValues>,
    pub stats: Option<String>,
    pub version: Option<Version>,
    pub timestamp: Option<i64>,
    pub expiration_timestamp: Option<i64>,
    pub deletion_vector_file_id: Option<String>,
    pub deletion_vector: Option<DeletionVector>,
    pub data_change: Option<bool>,
    pub base_row_id: Option<i64>,
    pub default_row_commit_version: Option<i64>,
    pub delta_single_action: Option<Box<SingleAction>>,
}

#[derive(Deserialize)]
pub(super) struct SingleAction {
    pub add: Option<FileLine>,
    pub remove: Option<FileLine>,
    pub cdc: Option<FileLine>,
}
