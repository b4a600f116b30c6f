//! The AWS Glue Data Catalog, which knows only where a table is.

use std::path::PathBuf;

use deltaic_protocol::{Error, Result, bail, err, remedy};
use deltaic_storage::{AwsClient, Context, StorageOptions};
use serde_json::{Value, json};

use super::{Located, name_parts};

/// What Spark appends to a location that Hive must not look into.
const PLACEHOLDER: &str = "-__PLACEHOLDER__";

/// The folder inside a Delta table that is registered for engines that read only lists of files.
const MANIFESTS: &str = "/_symlink_format_manifest";

/// The parameters in which Athena, Spark and Glue's crawlers note a table's format.
const FORMAT_PARAMETERS: [&str; 3] = ["table_type", "spark.sql.sources.provider", "classification"];

pub(super) async fn locate(
    name: &str,
    options: &StorageOptions,
    context: &Context,
) -> Result<Located> {
    let [database, table] = name_parts(name, "glue://database.table")?;
    let mut call = json!({ "DatabaseName": database, "Name": table });
    if let Some(account) = options.get("glue_catalog_id") {
        call["CatalogId"] = account.into();
    }
    let headers =
        [("x-amz-target", "AWSGlue.GetTable"), ("content-type", "application/x-amz-json-1.1")];
    let glue = AwsClient::new("glue", options.get("glue_endpoint"), options, context)?;
    let reply = glue.post(&headers, call.to_string().into()).await.map_err(refusal)?;
    let reply: Value = serde_json::from_slice(&reply).unwrap_or_default();
    let location = location(&reply["Table"])?;
    let located = Located::from_catalog(location, options)?;
    // Such a path was on the cluster that registered it, so a write must not make it here.
    if local_path(location).is_some_and(|path| !path.is_dir()) {
        bail!(
            Unsupported,
            "Glue has the location `{location}`, which is neither in a store nor a folder of this \
             machine: register the table by the URL of its bucket"
        );
    }
    Ok(located)
}

fn local_path(location: &str) -> Option<PathBuf> {
    match url::Url::parse(location) {
        Ok(url) if url.scheme() == "file" => url.to_file_path().ok(),
        Ok(_) => None,
        Err(_) => Some(location.into()),
    }
}

fn location(table: &Value) -> Result<&str> {
    let storage = &table["StorageDescriptor"];
    let places = [&storage["SerdeInfo"]["Parameters"]["path"], &storage["Location"]];
    let place = places.into_iter().filter_map(Value::as_str).find(|place| !place.is_empty());
    let place =
        place.ok_or_else(|| err!(Unsupported, "Glue has no location for it; is it a view?"))?;
    if let Some(root) = place.trim_end_matches('/').strip_suffix(MANIFESTS) {
        return Ok(root);
    }
    // Writing would put a Delta log among another format's files, or among lists of files.
    let input_format = storage["InputFormat"].as_str();
    if input_format.is_some_and(|format| format.contains("Symlink")) || place.contains(MANIFESTS) {
        bail!(
            Unsupported,
            "Glue has only lists of this table's files, at {place}: use the location of the table \
             that they were made from"
        );
    }
    let formats = FORMAT_PARAMETERS.iter().filter_map(|name| table["Parameters"][name].as_str());
    let formats: Vec<_> = formats.chain(input_format).filter(|f| !f.is_empty()).collect();
    if let Some(other) = formats.first()
        && !formats.iter().any(|format| format.to_ascii_lowercase().contains("delta"))
    {
        bail!(
            Unsupported,
            "Glue has this table as `{other}`, not Delta; if {place} holds a `_delta_log`, set the \
             table's parameter `table_type` to `DELTA`"
        );
    }
    Ok(place.strip_suffix(PLACEHOLDER).unwrap_or(place))
}

fn refusal(error: Error) -> Error {
    let Some(status @ 400..) = error.status() else { return error };
    let reply: Value = serde_json::from_str(error.body().unwrap_or_default()).unwrap_or_default();
    let code = reply["__type"].as_str().unwrap_or_default();
    // Later lines of a signature's refusal repeat the request.
    let message = reply["Message"].as_str().or(reply["message"].as_str()).unwrap_or_default();
    let cause = format!("{code} {}", message.lines().next().unwrap_or_default());
    let is_denied = ["AccessDenied", "UnrecognizedClient", "Signature", "ExpiredToken"];
    let error = if code.contains("EntityNotFound") {
        err!(
            NotFound,
            "Glue has no such table; check the name, the region and {}",
            remedy!(option("glue_catalog_id", ..))
        )
    } else if status == 403 || is_denied.iter().any(|text| code.contains(text)) {
        err!(
            PermissionDenied,
            "Glue denied access ({cause}). The credentials must be valid and have the permission \
             glue:GetTable"
        )
    } else {
        err!(Request, "Glue refused with status {status}: {cause}")
    };
    error.with_reply(status, cause)
}

#[cfg(test)]
mod tests {
    use deltaic_protocol::ErrorKind;

    use super::*;

    #[test]
    fn sparks_placeholder_is_never_the_location() {
        let mut table = json!({
            "Parameters": { "spark.sql.sources.provider": "delta" },
            "StorageDescriptor": {
                "Location": "s3://b/t-__PLACEHOLDER__",
                "InputFormat": "org.apache.hadoop.mapred.SequenceFileInputFormat",
            },
        });
        assert_eq!(location(&table).unwrap(), "s3://b/t");
        table["StorageDescriptor"]["SerdeInfo"] =
            json!({ "Parameters": { "path": "s3://b/real" } });
        assert_eq!(location(&table).unwrap(), "s3://b/real");
    }

    #[test]
    fn a_denial_names_the_permission_and_repeats_no_token() {
        let message = "No match.\n\nx-amz-security-token:hidden";
        let reply = json!({ "__type": "InvalidSignatureException", "message": message });
        let error = refusal(err!(Request, "{reply}").with_reply(400, reply.to_string()));
        assert_eq!(error.kind(), ErrorKind::PermissionDenied);
        let shown = format!("{error} {:?}", error.body());
        assert!(shown.contains("glue:GetTable") && !shown.contains("hidden"), "{shown}");
    }
}
