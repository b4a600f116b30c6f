//! The names under which a table has a writer's offsets. They are stored, so they never change.
//!
//! | name | value |
//! | --- | --- |
//! | `<writer id>-<partition>` | the last offset, as kafka-delta-ingest stores it |
//! | `<writer id>#topic` | a hash of the one topic that those belong to |
//! | `<writer id>#<topic>-<partition>` | the last offset in any other topic |
//! | `<writer id>#began#<topic>` | present once it is settled where the topic was begun |

use deltaic::{Result, Run};
use deltaic_protocol::bail;
use twox_hash::XxHash3_64;

use crate::fetched::Partition;

pub(crate) struct Names {
    /// For each topic, what comes before the partition's number.
    prefixes: Vec<String>,
    /// The topics that the writer has never read.
    pub new_topics: Vec<usize>,
    /// What the next commit must add, with its value.
    pub markers: Vec<(String, i64)>,
}

impl Names {
    pub fn new(topics: &[String], partitions: &[Partition], run: &Run) -> Result<Self> {
        let writer_id = run.writer_id()?;
        let owner_name = format!("{writer_id}#topic");
        let owner = run.position(&owner_name);
        let mut names = Self { prefixes: Vec::new(), new_topics: Vec::new(), markers: Vec::new() };
        for (number, topic) in topics.iter().enumerate() {
            let hash = (XxHash3_64::oneshot(topic.as_bytes()) >> 1).cast_signed();
            let began_name = format!("{writer_id}#began#{topic}");
            let has_begun = run.position(&began_name).is_some();
            let has_short_name = |partition: &Partition| {
                let name = format!("{writer_id}-{}", partition.number);
                partition.topic == number && run.position(&name).is_some()
            };
            // Offsets without an owner are those of kafka-delta-ingest.
            let is_inherited = owner.is_none() && partitions.iter().any(has_short_name);
            if is_inherited && topics.len() > 1 {
                bail!(
                    InvalidInput,
                    "the table has offsets of `{writer_id}` that do not say which topic they are \
                     of; let it land some messages of that topic alone before you add others"
                );
            }
            let takes_short_names = owner.is_none() && !has_begun && topics.len() == 1;
            if takes_short_names {
                names.markers.push((owner_name.clone(), hash));
            }
            if !has_begun {
                names.markers.push((began_name, 0));
                if !is_inherited {
                    names.new_topics.push(number);
                }
            }
            let is_short = takes_short_names || owner == Some(hash);
            let prefix =
                if is_short { writer_id.to_owned() } else { format!("{writer_id}#{topic}") };
            names.prefixes.push(prefix);
        }
        Ok(names)
    }

    pub fn of(&self, partition: Partition) -> String {
        format!("{}-{}", self.prefixes[partition.topic], partition.number)
    }
}
