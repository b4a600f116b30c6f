//! `share list`, and tables named `PROFILE#share.schema.table`.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use deltaic::sharing::{Client, SharedTable};
use deltaic::{Error, ErrorKind, Result, Version};
use serde_json::json;

use crate::output::printable;
use crate::parse;
use crate::session::Session;

#[derive(Subcommand)]
pub enum Share {
    /// List every table that a profile may read, as share.schema.table
    #[command(after_help = "Read one with: deltaic read 'PROFILE#share.schema.table'")]
    List {
        /// The profile file from the data's provider
        profile: PathBuf,
    },
}

impl Share {
    pub async fn run(self, session: &Session) -> Result<()> {
        let Self::List { profile } = self;
        let client = client(&profile, session)?;
        let mut tables = Vec::new();
        for share in client.shares().await? {
            tables.extend(client.all_tables(&share).await?);
        }
        let mut lines = tables.iter().map(|table| {
            if session.json() {
                let (share, schema, name) = (table.share(), table.schema_name(), table.name());
                json!({"share": share, "schema": schema, "table": name}).to_string()
            } else {
                printable(&table.to_string()).into_owned()
            }
        });
        session.print(|out| lines.try_for_each(|line| writeln!(out, "{line}"))).map(drop)
    }
}

/// The shared table that `location` names, if it names one, at a version or a time.
pub fn table_at(
    location: &str,
    version: Option<Version>,
    time_ms: Option<i64>,
    session: &Session,
) -> Result<Option<SharedTable>> {
    let Some((profile, name)) = parse::shared_table(location) else { return Ok(None) };
    let table = client(profile, session)?.table_named(name)?;
    Ok(Some(match (version, time_ms) {
        (Some(version), _) => table.at_version(version),
        (None, Some(time_ms)) => table.as_of(time_ms),
        (None, None) => table,
    }))
}

fn client(profile: &Path, session: &Session) -> Result<Client> {
    let mut builder = Client::from_profile(profile)?.context(session.context().clone());
    for (name, value) in session.options().iter() {
        let invalid =
            |hint: &str| Error::new(ErrorKind::InvalidInput, format!("the option `{name}` {hint}"));
        builder = match name {
            "timeout" => builder.timeout(parse::duration(value)?),
            "retry_timeout" => builder.retry_timeout(parse::duration(value)?),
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
