//! A table's description and its commits, as text for people.

use std::io::{self, Write};

use deltaic::{ColumnDescription, CommitInfo, Description};

use super::table::{MAX_WIDTH, printable};
use crate::words::{bytes, count};

pub fn write_commit(out: &mut dyn Write, commit: &CommitInfo) -> io::Result<()> {
    let mut details = commit.parameters();
    details.extend(commit.metrics());
    details.retain(|(_, value)| !matches!(value.as_str(), "" | "0" | "[]" | "{}" | "null"));
    let details: Vec<_> = details.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let time = utc(commit.timestamp_ms());
    let operation = commit.operation().unwrap_or("-");
    let line = format!("{:>6}  {time}  {operation:<10} {}", commit.version(), details.join(" "));
    writeln!(out, "{}", printable(line.trim_end()))
}

pub fn write_description(out: &mut dyn Write, table: &Description) -> io::Result<()> {
    for (label, text) in summary(table).iter().filter(|(_, text)| !text.is_empty()) {
        writeln!(out, "{label:<15} {}", printable(text))?;
    }
    let columns = table.columns.iter().map(|column| (column.name.as_str(), declaration(column)));
    write_section(out, "Columns", columns.collect())?;
    let properties = table.properties.iter().map(|(key, value)| (key.as_str(), value.clone()));
    write_section(out, "Properties", properties.collect())?;
    let writers = table.writers.iter().map(|(id, epoch)| (id.as_str(), format!("epoch {epoch}")));
    write_section(out, "Writers", writers.collect())?;
    let advice = table.advice.iter().map(|advice| ("-", advice.clone()));
    write_section(out, "Advice", advice.collect())
}

/// Labels and their texts; an empty text is left out.
fn summary(table: &Description) -> Vec<(&'static str, String)> {
    let only_if = |wanted: bool, text: String| if wanted { text } else { String::new() };
    let committed =
        table.timestamp_ms.map(|ms| format!(", committed {}", utc(ms))).unwrap_or_default();
    let rows = table
        .num_rows
        .map_or("unknown: some files have no statistics".into(), |rows| count(rows, "row"));
    let deleted =
        format!(", and {} hidden by deletion vectors", count(table.num_deleted_rows, "row"));
    let files = format!("{} in {}", bytes(table.size_bytes), count(table.num_files, "file"));
    let sizes = format!(
        "median {}, {}",
        bytes(table.median_file_bytes),
        count(table.num_small_files, "small file")
    );
    let partitions = format!(
        "{} ({})",
        table.partition_columns.join(", "),
        count(table.num_partitions, "partition")
    );
    let removed =
        format!("{} in {}", bytes(table.removed_bytes), count(table.num_removed_files, "file"));
    vec![
        ("Name", table.name.clone().unwrap_or_default()),
        ("Comment", table.comment.clone().unwrap_or_default()),
        ("Id", table.id.clone()),
        ("Version", format!("{}{committed}", table.version)),
        (
            "Protocol",
            format!("reader {}, writer {}", table.min_reader_version, table.min_writer_version),
        ),
        ("Features", table.features.join(", ")),
        ("Rows", rows + &only_if(table.num_deleted_rows > 0, deleted)),
        ("Size", files),
        ("File sizes", only_if(table.num_files > 0, sizes)),
        ("Removed", only_if(table.num_removed_files > 0, removed)),
        ("Partitioned by", only_if(!table.partition_columns.is_empty(), partitions)),
        ("Clustered by", table.clustering_columns.join(", ")),
    ]
}

fn declaration(column: &ColumnDescription) -> String {
    let mut words = vec![column.data_type.clone()];
    words.extend((!column.nullable).then(|| "NOT NULL".into()));
    words.extend(column.generated.as_ref().map(|sql| format!("GENERATED ALWAYS AS ({sql})")));
    words.extend(column.identity.then(|| "IDENTITY".into()));
    words.extend(column.default.as_ref().map(|sql| format!("DEFAULT {sql}")));
    words.extend(column.comment.as_ref().map(|comment| format!("-- {comment}")));
    words.join(" ")
}

fn write_section(out: &mut dyn Write, title: &str, rows: Vec<(&str, String)>) -> io::Result<()> {
    let Some(width) = rows.iter().map(|(name, _)| name.chars().count()).max() else {
        return Ok(());
    };
    writeln!(out, "\n{title}")?;
    let width = width.min(MAX_WIDTH);
    rows.iter().try_for_each(|(name, text)| {
        writeln!(out, "  {:<width$}  {}", printable(name), printable(text))
    })
}

fn utc(ms: i64) -> String {
    match chrono::DateTime::from_timestamp_millis(ms) {
        Some(time) => time.format("%Y-%m-%dT%H:%M:%S%.3fZ").to_string(),
        None => format!("{ms} ms"),
    }
}
