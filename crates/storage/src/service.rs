//! The remote stores and their URL schemes.

use deltaic_protocol::{Result, bail};
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    S3,
    Azure,
    Gcs,
    WebHdfs,
}

impl Service {
    pub const ALL: [Self; 4] = [Self::S3, Self::Azure, Self::Gcs, Self::WebHdfs];

    /// The service behind `url`, or `None` for local disk.
    pub fn of(url: &Url) -> Result<Option<Self>> {
        Self::of_scheme(url.scheme())
    }

    pub fn of_scheme(scheme: &str) -> Result<Option<Self>> {
        Ok(Some(match scheme {
            "file" => return Ok(None),
            "s3" | "s3a" | "s3n" | "r2" => Self::S3,
            "az" | "azure" | "abfs" | "abfss" | "wasb" | "wasbs" => Self::Azure,
            "gs" => Self::Gcs,
            "webhdfs" | "swebhdfs" => Self::WebHdfs,
            "hdfs" => bail!(
                Unsupported,
                "`hdfs` URLs are not supported: use `webhdfs://` with the name node's HTTP port"
            ),
            "dbfs" => bail!(
                Unsupported,
                "only Databricks can read `dbfs` URLs: use the URL of the bucket behind the mount"
            ),
            catalog @ ("uc" | "glue") => bail!(
                Unsupported,
                "this build of deltaic has no `{catalog}` names: turn on the Cargo feature `{}`",
                if catalog == "uc" { "unity" } else { "glue" }
            ),
            other => bail!(
                Unsupported,
                "`{other}` URLs are not supported: use a path, or a `file`, `s3`, `gs`, `az`, \
                 `abfss`, `webhdfs` or `swebhdfs` URL"
            ),
        }))
    }

    pub fn feature(self) -> &'static str {
        match self {
            Self::S3 => "aws",
            Self::Azure => "azure",
            Self::Gcs => "gcp",
            Self::WebHdfs => "webhdfs",
        }
    }

    /// How its options and, in capitals, its environment variables begin.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::S3 => "aws_",
            Self::Azure => "azure_",
            Self::Gcs => "google_",
            Self::WebHdfs => "webhdfs_",
        }
    }
}
