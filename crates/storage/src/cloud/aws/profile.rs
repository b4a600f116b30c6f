//! The profiles in `~/.aws/config` and `~/.aws/credentials`, which the AWS SDK parses.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use aws_config::profile::{Profile, ProfileSet};
use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};
use aws_runtime::env_config::property::PropertiesKey;
use aws_types::os_shim_internal::{Env, Fs};
use deltaic_protocol::{Result, bail, err};
use futures::FutureExt;

use crate::object_error::{root_cause, summarize};
use crate::settings::Settings;

pub(super) struct Profiles {
    /// The one that is in use.
    pub name: String,
    config: String,
    credentials: String,
    parsed: ProfileSet,
}

impl Profiles {
    /// Reads both files, either of which may be missing.
    pub fn load(settings: &Settings) -> Result<Self> {
        let name = settings.get("aws_profile").or(settings.variable("AWS_PROFILE"));
        let name = name.unwrap_or("default").to_owned();
        let config = read(settings, "aws_config_file", "config")?;
        let credentials = read(settings, "aws_shared_credentials_file", "credentials")?;
        let files = in_memory(&config, &credentials);
        // With the texts in memory there is nothing to wait for.
        let fs = Fs::real();
        let no_variables = Env::from_slice(&[]);
        let loading =
            aws_config::profile::load(&fs, &no_variables, &files, Some(name.clone().into()));
        let Some(parsed) = loading.now_or_never() else {
            bail!(Internal, "the AWS SDK did not parse the profiles at once");
        };
        let parsed = parsed.map_err(|error| {
            let cause = summarize(&root_cause(&error));
            err!(InvalidInput, "the AWS config or credentials file is not valid: {cause}")
        })?;
        Ok(Self { name, config, credentials, parsed })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.parsed.get(key).filter(|value| !value.is_empty())
    }

    /// The endpoint that the profile's `services` section gives one service.
    pub fn endpoint_of(&self, service: &str) -> Option<&str> {
        let key = PropertiesKey::builder()
            .section_key("services")
            .section_name(self.get("services")?)
            .property_name(service)
            .sub_property_name("endpoint_url");
        self.parsed.other_sections().get(&key.build().ok()?).map(String::as_str)
    }

    /// The profile in use and its `source_profile`s, in that order.
    ///
    /// Where one is missing, the SDK would go on and sign as the instance.
    pub fn lineage(&self, is_named: bool) -> Result<Vec<&Profile>> {
        let mut lineage: Vec<&Profile> = Vec::new();
        let mut name = self.name.as_str();
        loop {
            let Some(profile) = self.parsed.get_profile(name) else {
                if lineage.is_empty() && !is_named {
                    return Ok(lineage);
                }
                bail!(
                    InvalidInput,
                    "the AWS profile `{name}` is in neither the config nor the credentials file"
                );
            };
            if lineage.iter().any(|seen| seen.name() == name) {
                bail!(
                    InvalidInput,
                    "the `source_profile`s of the AWS profile `{name}` form a loop"
                );
            }
            let has_keys = profile.get("aws_access_key_id").is_some();
            let is_root = profile.get("role_arn").is_none() || (has_keys && !lineage.is_empty());
            lineage.push(profile);
            match profile.get("source_profile") {
                Some(source) if !is_root && source != name => name = source,
                _ => return Ok(lineage),
            }
        }
    }

    /// The files for the SDK, without the profile's `endpoint_url`: that is the store's address,
    /// and the SDK would send it every token.
    pub fn for_sdk(&self) -> EnvConfigFiles {
        let credentials = format!("{}\n[{}]\nendpoint_url =\n", self.credentials, self.name);
        in_memory(&self.config, &credentials)
    }

    /// Files that hold no profile.
    pub fn none() -> EnvConfigFiles {
        in_memory("", "")
    }
}

fn in_memory(config: &str, credentials: &str) -> EnvConfigFiles {
    EnvConfigFiles::builder()
        .with_contents(EnvConfigFileKind::Config, config)
        .with_contents(EnvConfigFileKind::Credentials, credentials)
        .build()
}

fn read(settings: &Settings, setting: &str, usual_name: &str) -> Result<String> {
    let home = settings.variable("HOME").or_else(|| settings.variable("USERPROFILE"));
    let path = match (settings.get(setting), home) {
        (Some(path), Some(home)) if path.starts_with("~/") => Path::new(home).join(&path[2..]),
        (Some(path), _) => PathBuf::from(path),
        (None, Some(home)) => Path::new(home).join(".aws").join(usual_name),
        (None, None) => return Ok(String::new()),
    };
    match std::fs::read(&path) {
        Ok(bytes) => Ok(tidied(&String::from_utf8_lossy(&bytes))),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(String::new()),
            // A container often inherits a home that it may not read.
            ErrorKind::PermissionDenied if !settings.has(setting) => Ok(String::new()),
            _ => bail!(InvalidInput, "cannot read the AWS {usual_name} file: {error}"),
        },
    }
}

/// The same lines without what the AWS CLI accepts and the SDK does not: a byte order mark, and
/// settings that are indented under their section.
fn tidied(text: &str) -> String {
    let mut tidied = String::new();
    let mut section_indent = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let bare = line.trim();
        let indent = line.len() - line.trim_start().len();
        if bare.starts_with('[') {
            section_indent = None;
        } else if bare.is_empty() || bare.starts_with(['#', ';']) {
            tidied.push('\n');
            continue;
        } else if indent > *section_indent.get_or_insert(indent) {
            tidied.push(' ');
        }
        match bare.split_once('=') {
            // The SDK lets the command read our standard input, which may be the rows to write.
            Some((key, command)) if cfg!(unix) && key.trim() == "credential_process" => {
                tidied.push_str(&format!("{key}= exec </dev/null && {}", command.trim()));
            }
            _ => tidied.push_str(bare),
        }
        tidied.push('\n');
    }
    tidied
}
