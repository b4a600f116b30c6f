//! Turns a store's failure into an error that names the file and the remedy, and no secret.
//!
//! The original is never attached as a source: it quotes signed URLs, and replies that echo tokens.

use std::sync::Arc;

use deltaic_protocol::{Error, ErrorKind, err};
use object_store::Error as StoreError;
use url::Url;

use crate::location;
use crate::options::WriteRefusal;
use crate::xml::element;

const MAX_CAUSE_BYTES: usize = 600;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Read,
    Write,
    Create,
    /// A write in parts.
    Upload,
    List,
    Delete,
    Abort,
}

impl Operation {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write | Self::Create | Self::Upload => "write",
            Self::List => "list",
            Self::Delete => "delete",
            Self::Abort => "abort the upload of",
        }
    }

    fn permission(self, scheme: &str) -> &'static str {
        let (s3, gcs, azure) = match self {
            Self::Read => (
                "s3:GetObject, and s3:ListBucket, without which a missing file is denied too",
                "storage.objects.get",
                "blobs/read (`r` in a SAS)",
            ),
            Self::Upload => (
                "s3:PutObject",
                "storage.multipartUploads.create, and storage.objects.create",
                "blobs/write (`w` in a SAS)",
            ),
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
            "s3" | "r2" => s3,
            "gs" => gcs,
            "az" | "azure" | "abfs" | "wasb" | "wasbs" => azure,
            _ => self.verb(),
        }
    }
}

/// Reports the failures of one bucket.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub bucket: Arc<str>,
    /// Explains a denied write by a catalog's refusal, where there was one.
    pub write_refusal: Option<WriteRefusal>,
}

impl Reporter {
    pub fn new(url: &Url) -> Self {
        Self { bucket: location::bucket(url).into(), write_refusal: None }
    }

    pub fn report(&self, operation: Operation, path: &str, error: &StoreError) -> Error {
        let file = format!("{}/{path}", self.bucket);
        let verb = operation.verb();
        // The errors of a credential provider and of the HTTP layer travel through the store.
        if let Some(ours) = causes(error).find_map(|cause| cause.downcast_ref::<Error>()) {
            if operation == Operation::Create && ours.status() == Some(501) {
                return no_conditional_put(&file, &ours.to_string());
            }
            return ours.clone().context(format_args!("cannot {verb} {file}"));
        }
        let mut text = error.to_string();
        let cause = root_cause(error);
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
        // Listings and bulk deletes give no typed error. A key may hold any word, but not `<`.
        let status = |code: &str| text.contains(&format!("status code: {code}"));
        let code = element(&text, "Code").unwrap_or_default();
        let denied = status("401")
            || status("403")
            || text.contains("code: AccessDenied")
            || matches!(code, "ExpiredToken" | "InvalidToken")
            || matches!(
                error,
                StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. }
            );
        let cause = summarize(&text);
        match error {
            _ if matches!(code, "NoSuchBucket" | "ContainerNotFound") => {
                err!(
                    InvalidInput,
                    "the bucket {} does not exist: check its name, or create it",
                    self.bucket
                )
            }
            StoreError::NotFound { .. } if operation == Operation::Read => {
                err!(NotFound, "the file {file} does not exist")
            }
            _ if denied => {
                self.denial(operation, &cause).context(format_args!("cannot {verb} {file}"))
            }
            StoreError::NotImplemented { .. } | StoreError::NotSupported { .. }
                if operation == Operation::Create =>
            {
                no_conditional_put(&file, &cause)
            }
            _ => err!(Storage, "cannot {verb} {file}: {cause}"),
        }
    }

    fn denial(&self, operation: Operation, cause: &str) -> Error {
        if !matches!(operation, Operation::Read | Operation::List)
            && let Some(refusal) = self.write_refusal.as_ref().and_then(|refusal| refusal())
        {
            let refusal = refusal.with_kind(ErrorKind::PermissionDenied);
            return refusal.context("the catalog gave credentials only for reading");
        }
        let permission = operation.permission(self.bucket.split(':').next().unwrap_or_default());
        err!(
            PermissionDenied,
            "access denied ({cause}). The credentials must be valid and have the permission \
             {permission}"
        )
    }
}

fn no_conditional_put(file: &str, cause: &str) -> Error {
    err!(
        Unsupported,
        "cannot write {file}: the store has no conditional put, and without it one commit could \
         overwrite another ({cause})"
    )
}

/// `error`, its source, and so on.
pub(crate) fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |cause| cause.source())
}

pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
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
