//! `share list`, and tables named `PROFILE#share.schema.table`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use deltaic::sharing::{Client, SharedTable};
use deltaic::{Error, ErrorKind, Result};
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
pub fn split(location: &str) -> Option<(&Path, &str)> {
    let splits = location
        .match_indices('#')
        .map(|(at, _)| (Path::new(&location[..at]), &location[at + 1..]));
    let is_meant = |(profile, name): &(&Path, &str)| {
        profile.is_file() || (name.matches('.').count() >= 2 && !name.contains('/'))
    };
    let is_plain = location.contains("://") || Path::new(location).is_dir();
    splits.filter(|_| !is_plain).find(is_meant)
}

/// The shared table that `location` names, if it names one.
pub fn table(location: &str, session: &Session) -> Result<Option<SharedTable>> {
    split(location).map(|(profile, name)| client(profile, session)?.table_named(name)).transpose()
}

fn client(profile: &Path, session: &Session) -> Result<Client> {
    let mut builder = Client::from_profile(profile)?.context(session.context().clone());
    for (name, value) in session.options().iter() {
        let invalid =
            |hint: &str| Error::new(ErrorKind::InvalidInput, format!("the option `{name}` {hint}"));
        builder = match name {
            "timeout" => builder.timeout(deltaic::text::parse_duration(value)?),
            "max_retries" => builder.retries(value.parse().map_err(|_| invalid("takes a number"))?),
            _ => {
                return Err(invalid(
                    "is not one of Delta Sharing's, which are timeout and max_retries",
                ));
            }
        };
    }
    Ok(builder.build())
}
