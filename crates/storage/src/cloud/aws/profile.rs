//! The profiles in `~/.aws/config` and `~/.aws/credentials`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use deltaic_protocol::{Result, bail};

use crate::settings::Settings;

pub(super) type Profile = BTreeMap<String, String>;
pub(super) type Profiles = BTreeMap<String, Profile>;

/// Reads both files, either of which may be missing. The credentials file wins.
pub(super) fn load(settings: &Settings) -> Result<Profiles> {
    let home = settings.variable("HOME").or_else(|| settings.variable("USERPROFILE"));
    let mut profiles = Profiles::new();
    for (setting, name) in
        [("aws_config_file", "config"), ("aws_shared_credentials_file", "credentials")]
    {
        let usual = || Some(Path::new(home?).join(".aws").join(name));
        let Some(path) = settings.get(setting).map(PathBuf::from).or_else(usual) else { continue };
        match std::fs::read_to_string(&path) {
            Ok(text) => parse(&text, &mut profiles),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            // A container often inherits a home that it may not read.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && !settings.has(setting) => {
            }
            Err(error) => bail!(InvalidInput, "cannot read {}: {error}", path.display()),
        }
    }
    Ok(profiles)
}

fn parse(text: &str, profiles: &mut Profiles) {
    let mut section = None;
    // The indentation of a key without a value, such as `s3 =`, whose sub-keys are not ours.
    let mut nested_under = None;
    for raw in text.trim_start_matches('\u{feff}').lines() {
        let line = raw.trim();
        let indent = raw.len() - raw.trim_start().len();
        if line.is_empty()
            || line.starts_with(['#', ';'])
            || nested_under.is_some_and(|n| indent > n)
        {
            continue;
        }
        nested_under = None;
        if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            let name = header.trim().strip_prefix("profile ").unwrap_or(header).trim();
            section = Some(profiles.entry(name.trim_matches('"').to_owned()).or_default());
        } else if let (Some(profile), Some((key, value))) = (&mut section, line.split_once('=')) {
            match value.trim() {
                "" => nested_under = Some(indent),
                value => drop(profile.insert(key.trim().to_ascii_lowercase(), value.to_owned())),
            }
        }
    }
}
