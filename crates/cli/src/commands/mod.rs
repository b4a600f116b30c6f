//! The subcommands. Each module has a group of them, with their flags and their `run`.

mod changelog;
mod commit;
pub mod ingest;
mod inspect;
mod kafka;
mod layout;
mod life;
mod maintain;
mod mutate;
mod optimize;
mod read;
pub mod share;
mod sql;
mod write;

use clap::{CommandFactory, Subcommand};
use deltaic::Result;

use crate::{Arguments, Session};

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process has one")]
pub enum Command {
    #[command(flatten)]
    Write(write::Command),
    #[command(flatten)]
    Read(read::Command),
    /// Query and change tables with SQL
    Sql(sql::Sql),
    #[command(flatten)]
    Share(share::Command),
    #[command(flatten)]
    Optimize(optimize::Command),
    #[command(flatten)]
    Mutate(mutate::Command),
    #[command(flatten)]
    Inspect(inspect::Command),
    #[command(flatten)]
    Maintain(maintain::Command),
    #[command(flatten)]
    Life(life::Command),
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// A mix of flags that clap's own rules cannot refuse.
    pub fn misuse(&self) -> Option<&'static str> {
        match self {
            Self::Write(command) => command.misuse(),
            _ => None,
        }
    }

    /// Whether it computes on the runtime's threads, and not only on the context's.
    pub fn needs_runtime_threads(&self) -> bool {
        matches!(self, Self::Sql(_))
    }

    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Write(command) => command.run(session).await,
            Self::Read(command) => command.run(session).await,
            Self::Share(command) => command.run(session).await,
            Self::Optimize(command) => command.run(session).await,
            Self::Mutate(command) => command.run(session).await,
            Self::Inspect(command) => command.run(session).await,
            Self::Maintain(command) => command.run(session).await,
            Self::Life(command) => command.run(session).await,
            Self::Sql(command) => command.run(session).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "deltaic", &mut script);
                session.print(|out| out.write_all(&script)).map(drop)
            }
        }
    }
}
