//! Which identity wins. The environment is a map here, and no request is made.

use super::*;
use crate::StorageOptions;
use crate::credentials::Secret;
use crate::service::Service;

const CONFIG: &str = "\
# comment
[default]
region = eu-west-1
s3 =
  region = not-ours
[profile admin]
role_arn = arn:admin
source_profile = work
[profile pod]
role_arn = arn:pod
web_identity_token_file = /token
[profile tool]
credential_process = helper --json
[profile browser]
sso_session = corp
[profile circle]
role_arn = arn:circle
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
    Ok((describe(&complete(&mut settings)?), settings))
}

fn describe(identity: &Identity) -> String {
    match identity {
        Identity::Keys(keys) => match &keys.secret {
            Secret::Aws { key_id, session_token, .. } => format!("{key_id} {session_token:?}"),
            _ => unreachable!(),
        },
        Identity::Assumed { source, .. } => format!("role from {}", describe(source)),
        Identity::Web { token_file, .. } => format!("web {token_file}"),
        Identity::Process(command) => command.clone(),
        Identity::Provider(_) => "provider".into(),
        Identity::Machine => "machine".into(),
    }
}

#[test]
fn options_win_over_variables_and_variables_over_profiles() {
    let keys =
        [("AWS_ACCESS_KEY_ID", "E"), ("AWS_SECRET_ACCESS_KEY", "s"), ("AWS_SESSION_TOKEN", "e")];
    let web = [("AWS_ROLE_ARN", "arn"), ("AWS_WEB_IDENTITY_TOKEN_FILE", "/eks")];
    let cases: [(Pairs, Pairs, &str); 10] = [
        (&[], &[], "D None"),
        (&[], &[("HOME", "/nowhere")], "machine"),
        (&[], &keys, "E Some(\"e\")"),
        (&[], &web, "web /eks"),
        (&[("access_key_id", "O"), ("AWS_SECRET_ACCESS_KEY", "s")], &keys, "O None"),
        (&[("aws_profile", "work")], &keys, "W Some(\"t=\")"),
        (&[("aws_role_arn", "arn")], &keys, "role from E Some(\"e\")"),
        (&[], &[("AWS_PROFILE", "admin")], "role from W Some(\"t=\")"),
        (&[], &[("AWS_PROFILE", "pod")], "web /token"),
        (&[], &[("AWS_PROFILE", "tool")], "helper --json"),
    ];
    for (options, variables, expected) in cases {
        assert_eq!(choose(options, variables).unwrap().0, expected, "{options:?} {variables:?}");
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
}

#[test]
fn unusable_settings_are_refused_with_the_reason() {
    let cases: [(Pairs, &str); 8] = [
        (&[("profile", "absent")], "`absent` is in neither"),
        (&[("profile", "browser")], "export-credentials"),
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
