//! The `storage_options` that only deltalake has, for programs that come from there.

use deltaic_protocol::{Result, bail, remedy};

use crate::StorageOptions;

enum Meaning {
    /// Our option of this name, with this value.
    Ours(&'static str, String),
    /// It asks for what deltaic always does.
    Needless,
    /// It does not apply here, for this reason.
    Refused(&'static str),
}

const NO_LOCK: &str = "deltaic commits by a conditional put, and cannot see a lock in DynamoDB. \
                       Remove the option once no writer of the table relies on that lock";

const ONE_POLICY: &str = concat!(
    "deltaic has one policy for retries, whose limits are ",
    remedy!(option("retry_timeout", ..)),
    " and ",
    remedy!(option("max_retries", ..))
);

/// `None` for a name that is not deltalake's alone.
fn meaning(name: &str, value: &str) -> Option<Meaning> {
    let ours = |name| Meaning::Ours(name, value.to_owned());
    Some(match name {
        "aws_iam_role_arn" | "aws_s3_assume_role_arn" => ours("aws_role_arn"),
        "aws_iam_role_session_name" | "aws_s3_role_session_name" => ours("aws_role_session_name"),
        "aws_storage_allow_http" | "azure_storage_allow_http" | "azure_storage_use_http" => {
            ours("allow_http")
        }
        "certificate_path" => ours("ca_bundle"),
        "aws_s3_pool_idle_timeout_seconds" => {
            Meaning::Ours("pool_idle_timeout", format!("{value}s"))
        }
        "aws_s3_addressing_style" => match value.to_ascii_lowercase().as_str() {
            "virtual" => Meaning::Ours("aws_virtual_hosted_style_request", "true".into()),
            "path" | "auto" => Meaning::Needless,
            _ => Meaning::Refused("its value is not `path`, `virtual` or `auto`"),
        },
        "allow_unsafe_rename"
        | "aws_s3_allow_unsafe_rename"
        | "mount_allow_unsafe_rename"
        | "aws_force_credential_load" => Meaning::Needless,
        "aws_s3_locking_provider" if matches!(value, "" | "none") => Meaning::Needless,
        "aws_s3_locking_provider" => Meaning::Refused(NO_LOCK),
        _ if name.starts_with("delta_dynamo_") || name.ends_with("_dynamodb") => {
            Meaning::Refused(NO_LOCK)
        }
        _ if name.ends_with("conditional_put") && value.starts_with("dynamo") => {
            Meaning::Refused(NO_LOCK)
        }
        "aws_s3_get_internal_server_error_retries" => Meaning::Refused(ONE_POLICY),
        _ if name.starts_with("backoff_config.") => Meaning::Refused(ONE_POLICY),
        "object_store_concurrency_limit" | "concurrency_limit" => {
            Meaning::Refused("each operation bounds its own requests in flight")
        }
        "aws_ec2_metadata_timeout" | "aws_sts_pool_idle_timeout_seconds" => {
            Meaning::Refused("the sources of credentials have no time limits of their own to set")
        }
        _ => return None,
    })
}

/// `options` with deltalake's names replaced by ours.
pub(crate) fn translated(options: &StorageOptions) -> Result<StorageOptions> {
    let mut translated = options.clone();
    for (name, value) in options.iter() {
        match meaning(name, value.trim()) {
            None => continue,
            Some(Meaning::Needless) => {}
            Some(Meaning::Ours(ours, value)) => {
                if translated.get(ours).is_some_and(|other| other.trim() != value) {
                    bail!(InvalidInput, "the option `{ours}` has two values, one as `{name}`");
                }
                translated.set(ours, value);
            }
            Some(Meaning::Refused(reason)) => {
                bail!(InvalidInput, "deltalake's option `{name}` does not apply: {reason}")
            }
        }
        translated.remove(name);
    }
    Ok(translated)
}
