//! Which identity wins. The environment is a map here, and no request is made.

use deltaic_protocol::Result;

use super::identity::Identity;
use super::*;
use crate::StorageOptions;
use crate::credentials::Secret;
use crate::service::Service;
use crate::settings::Settings;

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

fn choose(options: Pairs, variables: Pairs) -> Result<(String, Settings)> {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".aws")).unwrap();
    std::fs::write(home.path().join(".aws/config"), CONFIG).unwrap();
    std::fs::write(home.path().join(".aws/credentials"), CREDENTIALS).unwrap();
    let home = [("HOME", home.path().to_str().unwrap())];
    let variables = home.iter().chain(variables).map(|(k, v)| (k.to_string(), v.to_string()));
    let options: StorageOptions = options.iter().copied().collect();
    let mut settings = Settings::new(Service::S3, &options, variables.collect())?;
    Ok((describe(&Identity::choose(&mut settings)?), settings))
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
