//! The keywords of the calls that write rows.

use deltaic::{Change, Changelog, Data, Merge, Optimize, Table, Write, WriteMode};
use pyo3::prelude::*;

use crate::commit::with_commit;
use crate::keywords::{Keywords, Set, invalid};

/// Gives a write, an ingest, a sink or a change the shape of a table that it has to create.
macro_rules! with_new_table {
    ($builder:expr, $keywords:expr) => {
        $builder
            .set($keywords.names("partition_by")?, |builder, columns| builder.partition_by(columns))
            .set_pairs($keywords.properties("configuration")?, |builder, key, value| {
                builder.property(key, value)
            })
    };
}
pub(crate) use with_new_table;

pub fn write(table: &Table, data: Data, keywords: Keywords<'_>) -> PyResult<Write> {
    let schema_mode = keywords.text("schema_mode")?;
    let replaces_schema = schema_mode.as_deref() == Some("overwrite");
    let evolve = !replaces_schema && evolves(schema_mode)?;
    let write = with_new_table!(table.write(data), keywords)
        .mode(write_mode(&keywords, replaces_schema)?)
        .evolve(evolve)
        .set(keywords.take("target_file_size")?, Write::target_file_size)
        .set(keywords.take("max_rows_per_file")?, Write::max_rows_per_file)
        .set(keywords.take("statistics")?, Write::statistics)
        .set(epoch(&keywords)?, |write, (writer_id, epoch)| write.epoch(writer_id, epoch));
    Ok(with_commit!(write, keywords))
}

fn write_mode(keywords: &Keywords<'_>, replaces_schema: bool) -> PyResult<WriteMode> {
    let mode = match keywords.text("mode")?.as_deref() {
        None | Some("append") => WriteMode::Append,
        Some("overwrite") => WriteMode::Overwrite,
        Some("create") => WriteMode::Create,
        Some("reset") => WriteMode::Reset,
        Some(other) => {
            return Err(invalid(format!(
                "mode='{other}' is not append, overwrite, create or reset"
            )));
        }
    };
    let predicate = keywords.text("predicate")?;
    match (mode, predicate, keywords.flag("replace_partitions")?, replaces_schema) {
        (mode, None, false, false) => Ok(mode),
        (WriteMode::Overwrite, Some(sql), false, false) => Ok(WriteMode::ReplaceWhere(sql)),
        (WriteMode::Overwrite, None, true, false) => Ok(WriteMode::OverwritePartitions),
        (WriteMode::Overwrite, None, false, true) => Ok(WriteMode::OverwriteSchema),
        _ => Err(invalid(
            "predicate, replace_partitions and schema_mode='overwrite' each need \
             mode='overwrite', and exclude one another",
        )),
    }
}

/// Whether the table gains the columns that it lacks.
pub fn evolves(schema_mode: Option<String>) -> PyResult<bool> {
    match schema_mode.as_deref() {
        None => Ok(false),
        Some("merge") => Ok(true),
        Some(other) => Err(invalid(format!(
            "schema_mode='{other}' is not possible here; use 'merge', or 'overwrite' in a write \
             with mode='overwrite'"
        ))),
    }
}

fn epoch(keywords: &Keywords<'_>) -> PyResult<Option<(String, i64)>> {
    match (keywords.text("writer_id")?, keywords.take("epoch")?) {
        (Some(writer_id), Some(epoch)) => Ok(Some((writer_id, epoch))),
        (None, None) => Ok(None),
        _ => Err(invalid("give both writer_id and epoch, or neither")),
    }
}

/// Takes what a merge, a changelog, a delete and an update have in common.
pub fn change(change: Change, keywords: Keywords<'_>) -> PyResult<Change> {
    let change =
        change.set(epoch(&keywords)?, |change, (writer_id, epoch)| change.epoch(writer_id, epoch));
    Ok(with_commit!(change, keywords))
}

/// Like [`change`], for those that create a missing table.
pub fn creating_change(creating: Change, keywords: Keywords<'_>) -> PyResult<Change> {
    let creating = with_new_table!(creating, keywords);
    change(creating, keywords)
}

pub fn merge(keywords: &Keywords<'_>) -> PyResult<Merge> {
    let merge = match (keywords.names("on")?, keywords.text("predicate")?) {
        (Some(keys), None) => Merge::on_keys(keys),
        (None, Some(predicate)) => Merge::on(predicate),
        _ => return Err(invalid("give either the key columns as `on`, or SQL as `predicate`")),
    };
    Ok(merge
        .set_each(keywords.names("when")?, Merge::when)
        .evolve(evolves(keywords.text("schema_mode")?)?))
}

/// The library's form of a `deltaic.Changelog`.
pub fn changelog(given: &Bound<'_, PyAny>, evolve: bool) -> PyResult<Changelog> {
    let fields = Keywords::of_fields(given)?;
    Ok(Changelog::new(fields.names("key")?.unwrap_or_default())
        .set(fields.text("op_column")?, Changelog::op_column)
        .set_each(fields.names("order_by")?, Changelog::order_by)
        .set(fields.duration("order_retention")?, Changelog::order_retention)
        .set(fields.text("stream")?, Changelog::stream)
        .set_each(fields.names("source_table")?, Changelog::source_table)
        .set(fields.text("soft_delete")?, Changelog::soft_delete)
        .keep_history(fields.flag("keep_history")?)
        .evolve(evolve))
}

/// Gives an ingest or a sink what they have in common.
macro_rules! with_stream {
    ($builder:expr, $keywords:expr) => {{
        let evolve = $crate::write::evolves($keywords.text("schema_mode")?)?;
        let changelog = match $keywords.take("changelog")? {
            Some(given) => Some($crate::write::changelog(&given, evolve)?),
            None => None,
        };
        $crate::write::with_new_table!($builder, $keywords)
            .evolve(evolve)
            .set(changelog, |builder, changelog| builder.changelog(changelog))
            .compact($keywords.flag("compact")?)
    }};
}
pub(crate) use with_stream;

pub fn optimize(table: &Table, keywords: Keywords<'_>) -> PyResult<Optimize> {
    let optimize = table
        .optimize()
        .set(keywords.text("filter")?, Optimize::partitions)
        .set(keywords.names("z_order_by")?, Optimize::z_order_by)
        .set(keywords.take("target_size")?, Optimize::target_size);
    Ok(with_commit!(optimize, keywords))
}
