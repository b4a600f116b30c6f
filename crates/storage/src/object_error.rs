//! Turns a store's failure into an error that names the file and the remedy, and no secret.
//!
//! The original is never attached as a source: it quotes signed URLs, and replies that echo tokens.

use std::sync::Arc;

use deltaic_protocol::{Error, err};
use object_store::Error as StoreError;
use url::Url;

use crate::location;

const MAX_CAUSE_BYTES: usize = 600;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Read,
    Write,
    Create,
    List,
    Delete,
    Abort,
}

impl Operation {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write | Self::Create => "write",
            Self::List => "list",
            Self::Delete => "delete",
            Self::Abort => "abort the upload of",
        }
    }

    fn permission(self, scheme: &str) -> &'static str {
        let (s3, gcs, azure) = match self {
            Self::Read => ("s3:GetObject", "storage.objects.get", "blobs/read (`r` in a SAS)"),
            Self::Write | Self::Create => {
                ("s3:PutObject", "storage.objects.create", "blobs/write (`w` in a SAS)")
            }
            Self::List => ("s3:ListBucket", "storage.objects.list", "blobs/read (`l` in a SAS)"),
            Self::Delete => {
                ("s3:DeleteObject", "storage.objects.delete", "blobs/delete (`d` in a SAS)")
            }
            Self::Abort => {
                ("s3:AbortMultipartUpload", "storage.multipartUploads.abort", "blobs/write")
            }
        };
        match scheme {
            "s3" => s3,
            "gs" => gcs,
            "az" | "azure" | "abfs" | "wasb" | "wasbs" => azure,
            _ => self.verb(),
        }
    }
}

/// Reports the failures of one bucket.
#[derive(Clone)]
pub(crate) struct Reporter(Arc<str>);

impl Reporter {
    pub fn new(url: &Url) -> Self {
        Self(location::bucket(url).into())
    }

    pub fn bucket(&self) -> &str {
        &self.0
    }

    pub fn report(&self, operation: Operation, path: &str, error: &StoreError) -> Error {
        let file = format!("{}/{path}", self.0);
        let verb = operation.verb();
        let chain = || std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
        // A credential provider's error travels through the store.
        if let Some(ours) = chain().find_map(|cause| cause.downcast_ref::<Error>()) {
            return ours.clone().context(format_args!("cannot {verb} {file}"));
        }
        let mut text = error.to_string();
        let cause = chain().last().map(ToString::to_string).unwrap_or_default();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
        // Listings and bulk deletes give no typed error.
        let status = |code: &str| text.contains(&format!("status code: {code}"));
        let denied = status("401")
            || status("403")
            || ["code: AccessDenied", "ExpiredToken", "InvalidToken"]
                .iter()
                .any(|c| text.contains(c));
        let cause = summarize(&text);
        match error {
            _ if text.contains("NoSuchBucket") || text.contains("ContainerNotFound") => {
                err!(InvalidInput, "the bucket {} does not exist: create it first", self.0)
            }
            StoreError::NotFound { .. } if operation == Operation::Read => {
                err!(NotFound, "the file {file} does not exist")
            }
            _ if denied
                || matches!(
                    error,
                    StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. }
                ) =>
            {
                let permission = operation.permission(self.0.split(':').next().unwrap_or_default());
                err!(
                    PermissionDenied,
                    "cannot {verb} {file}: access denied ({cause}). The credentials must be valid \
                     and have the permission {permission}"
                )
            }
            _ if operation == Operation::Create
                && (status("501")
                    || matches!(
                        error,
                        StoreError::NotImplemented { .. } | StoreError::NotSupported { .. }
                    )) =>
            {
                err!(
                    Unsupported,
                    "cannot write {file}: the store has no conditional put, and without it one \
                     commit could overwrite another ({cause})"
                )
            }
            _ => err!(Storage, "cannot {verb} {file}: {cause}"),
        }
    }
}

/// The gist of a failure: the code and message of an XML reply, or else the text without queries.
pub(crate) fn summarize(text: &str) -> String {
    let gist = match (element(text, "Code"), element(text, "Message")) {
        (Some(code), Some(message)) => {
            format!("{code}: {}", message.lines().next().unwrap_or_default())
        }
        (Some(code), None) => code.to_owned(),
        _ => text.to_owned(),
    };
    let words = gist.split_whitespace().map(|word| match word.split_once('?') {
        Some((unsigned, _)) if unsigned.contains('/') => unsigned,
        _ => word,
    });
    let mut summary = words.collect::<Vec<_>>().join(" ");
    summary.truncate(summary.floor_char_boundary(MAX_CAUSE_BYTES));
    summary.trim_end_matches([':', '.']).to_owned()
}

/// The text of the first `<name>` in `xml`.
pub(crate) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    Some(rest.split_once(&format!("</{name}>"))?.0)
}
