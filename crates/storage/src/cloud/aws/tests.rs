//! Which identity wins, and where its requests would go. The environment is a map here, and
//! nothing opens a socket.

use std::path::Path;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use deltaic_protocol::Result;
use object_store::StaticCredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};

use super::identity::Identity;
use super::region::RegionFinder;
use super::*;
use crate::credentials::Secret;
use crate::service::Service;
use crate::settings::Settings;
use crate::{Context, StorageOptions};

const CONFIG: &str = "\
\u{feff}# comment
[default]
region = eu-west-1
s3 =
  region = not-ours
[profile admin]
role_arn = arn:admin
source_profile = work
[profile from-variables]
  role_arn = arn:from-variables
  credential_source = Environment
[profile orphan]
role_arn = arn:orphan
source_profile = gone
[profile pod-and-store]
role_arn = arn:pod
web_identity_token_file = TOKEN
endpoint_url = http://store
[profile local]
services = minio
[services minio]
s3 =
  endpoint_url = http://s3
[profile browser]
sso_session = corp
[profile circle]
role_arn = arn:circle
source_profile = ring
[profile ring]
role_arn = arn:ring
source_profile = circle
";

const CREDENTIALS: &str = "[default]\r\naws_access_key_id = D\r\naws_secret_access_key = s\r\n\
                           [work]\naws_access_key_id=W\naws_secret_access_key=s\naws_session_token=t=";

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn choose_in(home: &Path, options: Pairs, variables: Pairs) -> Result<(Identity, Settings)> {
    let token = home.join("token");
    std::fs::create_dir(home.join(".aws")).unwrap();
    std::fs::write(&token, "the-token").unwrap();
    std::fs::write(home.join(".aws/config"), CONFIG.replace("TOKEN", token.to_str().unwrap()))
        .unwrap();
    std::fs::write(home.join(".aws/credentials"), CREDENTIALS).unwrap();
    let usual = [("HOME", home.to_str().unwrap()), ("AWS_EC2_METADATA_DISABLED", "true")];
    let variables = usual.iter().chain(variables).map(|(k, v)| (k.to_string(), v.to_string()));
    let options: StorageOptions = options.iter().copied().collect();
    let mut settings = Settings::new(Service::S3, &options, variables.collect())?;
    Ok((Identity::choose(&mut settings)?, settings))
}

fn choose(options: Pairs, variables: Pairs) -> Result<(String, Settings)> {
    let (identity, settings) = choose_in(tempfile::tempdir().unwrap().path(), options, variables)?;
    Ok((describe(&identity), settings))
}

/// Stands in for the network. It says of every request that the bucket is in `eu-north-1`, unless it
/// is signed for there.
#[derive(Clone, Debug, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>);

#[async_trait]
impl HttpService for Recorder {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.0.lock().unwrap().push(request.uri().to_string());
        let is_right = format!("{:?}", request.headers()).contains("/eu-north-1/s3/");
        let reply = http::Response::builder().status(if is_right { 200 } else { 301 });
        Ok(reply.header("x-amz-bucket-region", "eu-north-1").body(String::new().into()).unwrap())
    }
}

fn describe(identity: &Identity) -> String {
    match identity {
        Identity::Keys(keys) => match &keys.secret {
            Secret::Aws { key_id, session_token, .. } => format!("{key_id} {session_token:?}"),
            _ => unreachable!(),
        },
        Identity::Provider(_) => "provider".into(),
        Identity::Fetched(chain) => {
            let sources = ["aws_access_key_id", "aws_role_arn", "aws_profile"];
            let source = sources.into_iter().find_map(|name| chain.get(name)).unwrap_or("machine");
            let roles = chain.roles.iter().map(|role| format!(" > {}", role.arn));
            let sts = chain.get(STS_ENDPOINT).map(|url| format!(" at {url}"));
            [source.to_owned()].into_iter().chain(roles).chain(sts).collect()
        }
    }
}

const KEYS: Pairs =
    &[("AWS_ACCESS_KEY_ID", "E"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_SESSION_TOKEN", "e")];
const POD: Pairs = &[("AWS_ROLE_ARN", "arn:pod"), ("AWS_WEB_IDENTITY_TOKEN_FILE", "/eks")];

#[test]
fn options_win_over_variables_and_variables_over_profiles() {
    let cases: [(Pairs, Pairs, &str); 11] = [
        (&[], &[], "default"),
        (&[], KEYS, "E Some(\"e\")"),
        (&[], POD, "arn:pod"),
        (&[("access_key_id", "O"), ("AWS_SECRET_ACCESS_KEY", "s")], KEYS, "O None"),
        (&[("aws_profile", "work")], KEYS, "work"),
        (&[("aws_profile", "from-variables")], KEYS, "E > arn:from-variables"),
        (&[("container_credentials_full_uri", "http://localhost")], KEYS, "machine"),
        (&[("aws_role_arn", "arn")], KEYS, "E > arn"),
        (&[("AWS_S3_ASSUME_ROLE_ARN", "arn")], POD, "arn:pod > arn"),
        (&[("aws_role_arn", "arn:pod")], POD, "arn:pod"),
        (&[("aws_role_arn", "arn"), ("web_identity_token_file", "/own")], POD, "arn"),
    ];
    for (options, variables, expected) in cases {
        assert_eq!(choose(options, variables).unwrap().0, expected, "{options:?} {variables:?}");
    }
}

#[test]
fn the_stores_endpoint_is_asked_for_a_role_only_with_keys_that_it_would_see_anyway() {
    let options = [("aws_endpoint", "http://store"), ("aws_role_arn", "arn")];
    let cases: [(Pairs, &str); 4] = [
        (KEYS, "E > arn at http://store"),
        (&[("AWS_PROFILE", "admin")], "admin > arn at http://store"),
        (POD, "arn:pod > arn"),
        (&[("HOME", "/nowhere")], "default > arn"),
    ];
    for (variables, expected) in cases {
        assert_eq!(choose(&options, variables).unwrap().0, expected);
    }
}

#[test]
fn region_and_endpoint_follow_the_same_order() {
    let setting = |name, options, variables| choose(options, variables).unwrap().1.take(name);
    assert_eq!(setting(REGION, &[], &[]).unwrap(), "eu-west-1");
    assert_eq!(setting(REGION, &[], &[("AWS_DEFAULT_REGION", "v")]).unwrap(), "v");
    assert_eq!(setting(REGION, &[("region", "o")], &[("AWS_REGION", "v")]).unwrap(), "o");
    assert_eq!(setting(REGION, &[("default_region", "o")], &[("AWS_REGION", "v")]).unwrap(), "o");
    let (option, variable) = (&[("endpoint", "http://o/")], &[("AWS_ENDPOINT_URL_S3", "http://v")]);
    assert_eq!(setting(ENDPOINT, option, variable).unwrap(), "http://o");
    assert_eq!(setting(S3_ENDPOINT, option, variable), None);
    assert_eq!(setting(S3_ENDPOINT, &[("profile", "local")], &[]).unwrap(), "http://s3");
}

#[test]
fn unusable_settings_are_refused_with_the_reason() {
    let cases: [(Pairs, &str); 9] = [
        (&[("profile", "absent")], "`absent` is in neither"),
        (&[("profile", "orphan")], "`gone` is in neither"),
        (&[("profile", "browser")], "needs `sso_account_id`"),
        (&[("profile", "circle")], "form a loop"),
        (&[("aws_access_key_id", "K")], "give both"),
        (&[("region", "a"), ("aws_region", "b")], "two values"),
        (&[("region", "example.com/")], "not a valid region"),
        (&[("endpoint", "localhost:9000")], "must be a URL"),
        (&[("aws_session_token", "a\nb")], "line break"),
    ];
    for (options, expected) in cases {
        let error = choose(options, &[]).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_token_goes_to_amazon_and_not_to_the_stores_endpoint_wherever_that_is_set() {
    let profile = ("AWS_PROFILE", "pod-and-store");
    let cases: [(Pairs, Pairs, &str); 4] = [
        (&[], &[profile], "https://sts.us-east-1.amazonaws.com/"),
        (&[("aws_endpoint", "http://store")], &[profile], "https://sts.us-east-1.amazonaws.com/"),
        (&[], &[profile, ("AWS_ENDPOINT_URL", "http://s")], "https://sts.us-east-1.amazonaws.com/"),
        (
            &[("aws_use_fips_endpoint", "1")],
            &[profile],
            "https://sts-fips.us-east-1.amazonaws.com/",
        ),
    ];
    for (options, variables, expected) in cases {
        let (home, recorder) = (tempfile::tempdir().unwrap(), Recorder::default());
        let (identity, settings) = choose_in(home.path(), options, variables).unwrap();
        let Identity::Fetched(chain) = identity else { panic!("{options:?}") };
        let client = HttpClient::new(recorder.clone());
        let provider = chain.through(client.clone(), client, &settings, &Context::default());
        provider.unwrap()().await.unwrap_err();
        assert_eq!(*recorder.0.lock().unwrap(), [expected]);
    }
}

/// "Amazon S3 endpoints and quotas", and "Directory bucket naming rules".
#[test]
fn amazons_endpoint_follows_from_the_region_the_settings_and_the_buckets_name() {
    let endpoint = |bucket, options, variables| {
        let mut settings = choose(options, variables).unwrap().1;
        bucket::choose_amazons_endpoint(bucket, &mut settings).unwrap();
        settings.take(S3_ENDPOINT).or(settings.take("aws_s3_express")).unwrap()
    };
    let fips = [("AWS_USE_FIPS_ENDPOINT", "true"), ("AWS_REGION", "us-west-2")];
    assert_eq!(endpoint("b", &[], &[]), "https://s3.eu-west-1.amazonaws.com");
    assert_eq!(endpoint("b", &[], &fips), "https://b.s3-fips.us-west-2.amazonaws.com");
    let options = [("region", "cn-north-1"), ("AWS_S3_ADDRESSING_STYLE", "virtual")];
    assert_eq!(endpoint("b", &options, &[]), "https://b.s3.cn-north-1.amazonaws.com.cn");
    assert_eq!(endpoint("b--euw1-az1--x-s3", &[], &[]), "true");
}

/// `x-amz-bucket-region`, in the S3 API's "HeadBucket".
#[tokio::test]
async fn a_bucket_in_another_region_costs_one_more_request_once() {
    let keys = || AwsCredential { key_id: "id".into(), secret_key: "key".into(), token: None };
    let recorder = Recorder::default();
    let credentials = Arc::new(StaticCredentialProvider::new(keys()));
    let client = RegionFinder::around(HttpClient::new(recorder.clone()), "us-east-1", credentials);
    let url = |region| format!("https://s3.{region}.amazonaws.com/b/s3.us-east-1.amazonaws.com");
    let mut request = http::Request::get(url("us-east-1")).body(Vec::new().into()).unwrap();
    AwsAuthorizer::new(&keys(), "s3", "us-east-1").try_authorize(&mut request, None).unwrap();
    for _ in 0..2 {
        assert_eq!(client.execute(request.clone()).await.unwrap().status(), 200);
    }
    assert_eq!(*recorder.0.lock().unwrap(), ["us-east-1", "eu-north-1", "eu-north-1"].map(url));
}
