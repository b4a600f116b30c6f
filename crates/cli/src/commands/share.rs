//! `share list`, and tables named `PROFILE#share.schema.table`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use deltaic::sharing::{Client, SharedTable};
use deltaic::{Error, ErrorKind, Result, Version};
use serde_json::json;

use crate::Session;

#[derive(Subcommand)]
pub enum Command {
    /// Look at a Delta Sharing server
    #[command(subcommand)]
    Share(ShareCommand),
}

#[derive(Subcommand)]
pub enum ShareCommand {
    /// List every table that a profile may read, as share.schema.table
    #[command(after_help = "Read one with: deltaic read 'PROFILE#share.schema.table'")]
    List {
        /// The profile file from the data's provider
        profile: PathBuf,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        let Self::Share(ShareCommand::List { profile }) = self;
        let client = client(&profile, session)?;
        let mut tables = Vec::new();
        for share in client.shares().await? {
            tables.extend(client.all_tables(&share).await?);
        }
        let line = |table: &SharedTable| {
            match session.json() {
            true => json!({"share": table.share(), "schema": table.schema_name(), "table": table.name()}).to_string(),
            false => crate::output::printable(&table.to_string()).into_owned(),
        }
        };
        session
            .print(|out| tables.iter().try_for_each(|table| writeln!(out, "{}", line(table))))
            .map(drop)
    }
}

/// Splits `PROFILE#share.schema.table`. A URL, and a path that is or could become a directory,
/// may hold a `#` too.
fn split(location: &str) -> Option<(&Path, &str)> {
    let splits = location
        .match_indices('#')
        .map(|(at, _)| (Path::new(&location[..at]), &location[at + 1..]));
    let is_meant = |(profile, name): &(&Path, &str)| {
        profile.is_file() || (name.matches('.').count() >= 2 && !name.contains('/'))
    };
    let is_plain = location.contains("://") || Path::new(location).is_dir();
    splits.filter(|_| !is_plain).find(is_meant)
}

/// The shared table that `location` names, if it names one, at a version or a time.
pub fn table_at(
    location: &str,
    version: Option<Version>,
    time_ms: Option<i64>,
    session: &Session,
) -> Result<Option<SharedTable>> {
    let Some((profile, name)) = split(location) else { return Ok(None) };
    let table = client(profile, session)?.table_named(name)?;
    Ok(Some(match (version, time_ms) {
        (Some(version), _) => table.at_version(version),
        (None, Some(time_ms)) => table.as_of(time_ms),
        (None, None) => table,
    }))
}

/// Keeps a command that needs the table's own store from making a directory of that name.
pub fn refuse(location: &str) -> Result<()> {
    let message = "a shared table takes only read, changes, describe and files";
    match split(location) {
        Some(_) => Err(Error::new(ErrorKind::Unsupported, message).context(location)),
        None => Ok(()),
    }
}

fn client(profile: &Path, session: &Session) -> Result<Client> {
    let mut builder = Client::from_profile(profile)?.context(session.context().clone());
    for (name, value) in session.options().iter() {
        let invalid =
            |hint: &str| Error::new(ErrorKind::InvalidInput, format!("the option `{name}` {hint}"));
        builder = match name {
            "timeout" => builder.timeout(deltaic_protocol::parse_duration(value)?),
            "retry_timeout" => builder.retry_timeout(deltaic_protocol::parse_duration(value)?),
            "max_retries" => builder.retries(value.parse().map_err(|_| invalid("takes a number"))?),
            _ => {
                return Err(invalid(
                    "is not one of Delta Sharing's, which are timeout, max_retries and retry_timeout",
                ));
            }
        };
    }
    Ok(builder.build())
}
