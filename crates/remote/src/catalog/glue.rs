//! The AWS Glue Data Catalog, which knows only where a table is.

use deltaic_protocol::{Result, bail, err};
use deltaic_storage::{AwsClient, Context, StorageOptions};
use serde_json::{Value, json};

use super::{Located, name_parts};

/// What Spark appends to a location that Hive must not look into.
const PLACEHOLDER: &str = "-__PLACEHOLDER__";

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
    let (status, reply) = glue.post(&headers, call.to_string().into()).await?;
    let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
    if status != 200 {
        return Err(refusal(status, &reply));
    }
    Ok(Located::at(location(&reply["Table"])?, options))
}

fn location(table: &Value) -> Result<&str> {
    let storage = &table["StorageDescriptor"];
    let formats = FORMAT_PARAMETERS.iter().filter_map(|name| table["Parameters"][name].as_str());
    let formats: Vec<_> =
        formats.chain(storage["InputFormat"].as_str()).filter(|f| !f.is_empty()).collect();
    // Writing would put a Delta log among another format's files.
    if let Some(other) = formats.first()
        && !formats.iter().any(|format| format.to_ascii_lowercase().contains("delta"))
    {
        bail!(
            Unsupported,
            "Glue has this table as `{other}`, not Delta; if it is Delta, set its parameter `table_type` to `DELTA`"
        );
    }
    let places = [&storage["SerdeInfo"]["Parameters"]["path"], &storage["Location"]];
    let place = places.into_iter().filter_map(Value::as_str).find(|place| !place.is_empty());
    let place =
        place.ok_or_else(|| err!(Unsupported, "Glue has no location for it; is it a view?"))?;
    Ok(place.strip_suffix(PLACEHOLDER).unwrap_or(place))
}

fn refusal(status: u16, reply: &Value) -> deltaic_protocol::Error {
    let code = reply["__type"].as_str().unwrap_or_default();
    // Later lines of a signature's refusal repeat the session token.
    let message = reply["Message"].as_str().or(reply["message"].as_str()).unwrap_or_default();
    let cause = format!("{code} {}", message.lines().next().unwrap_or_default());
    let is_denied = ["AccessDenied", "UnrecognizedClient", "Signature", "ExpiredToken"];
    let error = if code.contains("EntityNotFound") {
        err!(NotFound, "Glue has no such table; check the name, the region and `glue_catalog_id`")
    } else if status == 403 || is_denied.iter().any(|text| code.contains(text)) {
        err!(
            PermissionDenied,
            "Glue denied access ({cause}). The credentials must be valid and have the permission glue:GetTable"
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
        let error =
            refusal(400, &json!({ "__type": "InvalidSignatureException", "message": message }));
        assert_eq!(error.kind(), ErrorKind::PermissionDenied);
        let shown = format!("{error} {:?}", error.body());
        assert!(shown.contains("glue:GetTable") && !shown.contains("hidden"), "{shown}");
    }
}
