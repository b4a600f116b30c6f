//! Amazon S3 and stores that speak its protocol.
//!
//! `identity` decides whose credentials to use, with `profile` for the files in `~/.aws`, and `sdk`
//! has the AWS SDK fetch them. `bucket` opens the store, `region` finds where it is, and `client`
//! makes signed calls to other services.

mod bucket;
mod client;
mod identity;
mod profile;
mod region;
mod sdk;
#[cfg(test)]
mod tests;

pub(crate) use self::bucket::open;
pub use self::client::AwsClient;
#[cfg(feature = "gcp")]
pub(crate) use self::client::Signer;

const REGION: &str = "aws_region";
const ENDPOINT: &str = "aws_endpoint";
const S3_ENDPOINT: &str = "aws_endpoint_url_s3";
const STS_ENDPOINT: &str = "aws_endpoint_url_sts";
const FIPS: &str = "aws_use_fips_endpoint";
const DUAL_STACK: &str = "aws_use_dualstack_endpoint";

/// What the hosts of a region end in.
fn domain(region: &str) -> &'static str {
    if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" }
}
