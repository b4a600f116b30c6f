//! Keeps the catalog's copy of a table's schema, properties and protocol in step with the log.

use deltaic_log::Commit;
use deltaic_protocol::{Action, Metadata, Result, err};
use serde_json::{Map, Value, json};

/// The only domains that the catalog mirrors.
const DOMAINS: [&str; 2] = ["delta.clustering", "delta.rowTracking"];

/// The updates that go with `commit`, given the metadata that it replaces.
pub(super) fn of(commit: &Commit, replaced: Option<&Metadata>) -> Result<Vec<Value>> {
    let mut updates = Vec::new();
    let (mut set_domains, mut removed_domains) = (Map::new(), Vec::new());
    for action in &commit.actions.header {
        match (action, replaced) {
            (Action::Metadata(new), Some(old)) => updates.extend(of_metadata(old, new)?),
            (Action::Protocol(protocol), _) => updates.push(json!({
                "action": "set-protocol",
                "protocol": {
                    "min-reader-version": protocol.min_reader_version,
                    "min-writer-version": protocol.min_writer_version,
                    "reader-features": protocol.reader_features,
                    "writer-features": protocol.writer_features,
                },
            })),
            (Action::DomainMetadata(domain), _) if DOMAINS.contains(&domain.domain.as_str()) => {
                if domain.removed {
                    removed_domains.push(&domain.domain);
                } else {
                    let mut value = parse(&domain.configuration)?;
                    // Spark repeats the domain's name inside it, and the catalog takes no extras.
                    if let Some(fields) = value.as_object_mut() {
                        fields.remove("domainName");
                    }
                    set_domains.insert(domain.domain.clone(), value);
                }
            }
            _ => {}
        }
    }
    if !set_domains.is_empty() {
        updates.push(json!({ "action": "set-domain-metadata", "updates": set_domains }));
    }
    if !removed_domains.is_empty() {
        updates.push(json!({ "action": "remove-domain-metadata", "domains": removed_domains }));
    }
    Ok(updates)
}

fn of_metadata(old: &Metadata, new: &Metadata) -> Result<Vec<Value>> {
    let mut updates = Vec::new();
    if old.schema_string != new.schema_string || old.partition_columns != new.partition_columns {
        let mut columns = parse(&new.schema_string)?;
        respell(&mut columns);
        updates.push(json!({ "action": "set-columns", "columns": columns }));
        let names = &new.partition_columns;
        updates.push(json!({ "action": "set-partition-columns", "partition-columns": names }));
    }
    let (before, after) = (&old.configuration, &new.configuration);
    let changed = after.iter().filter(|(name, value)| before.get(*name) != Some(value));
    let changed: Map<_, _> = changed.map(|(name, value)| (name.clone(), json!(value))).collect();
    if !changed.is_empty() {
        updates.push(json!({ "action": "set-properties", "updates": changed }));
    }
    let removed: Vec<_> = before.keys().filter(|name| !after.contains_key(*name)).collect();
    if !removed.is_empty() {
        updates.push(json!({ "action": "remove-properties", "removals": removed }));
    }
    if old.description != new.description {
        let comment = new.description.as_deref().unwrap_or_default();
        updates.push(json!({ "action": "set-table-comment", "comment": comment }));
    }
    Ok(updates)
}

/// The catalog spells the keys of a type with hyphens. A field's `metadata` stays as it is.
fn respell(node: &mut Value) {
    const KEYS: [(&str, &str); 7] = [
        ("fields", "fields"),
        ("type", "type"),
        ("elementType", "element-type"),
        ("containsNull", "contains-null"),
        ("keyType", "key-type"),
        ("valueType", "value-type"),
        ("valueContainsNull", "value-contains-null"),
    ];
    match node {
        Value::Array(fields) => fields.iter_mut().for_each(respell),
        Value::Object(object) => {
            for (ours, theirs) in KEYS {
                if let Some(mut value) = object.remove(ours) {
                    respell(&mut value);
                    object.insert(theirs.to_owned(), value);
                }
            }
        }
        _ => {}
    }
}

fn parse(text: &str) -> Result<Value> {
    serde_json::from_str(text)
        .map_err(|cause| err!(Corrupt, "a commit holds invalid JSON: {cause}"))
}
