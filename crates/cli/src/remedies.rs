//! The library's remedies, as flags.

use deltaic::Remedy;

/// A flag is named as its method is, and takes a variant's name in lower case. The first arms are
/// the exceptions.
pub fn flag(remedy: Remedy<'_>) -> String {
    if remedy.name() == "option"
        && let Some((name, value)) = remedy.argument().split_once(',')
    {
        let value = value.trim().replace("..", "...");
        return format!("--option {name}={value}").replace('"', "");
    }
    let name = match remedy.name() {
        "changelog" => "key".to_owned(),
        "decimal_mark" => "decimal".to_owned(),
        "epoch_unit_of" => return "--epoch-unit COLUMN=UNIT".to_owned(),
        "memory_budget" => "memory".to_owned(),
        name => name.replace('_', "-"),
    };
    match remedy.argument() {
        "DateOrder::DayFirst" => format!("--{name} dmy"),
        "DateOrder::MonthFirst" => format!("--{name} mdy"),
        "WriteMode::OverwriteSchema" => "--replace-schema".to_owned(),
        "" | ".." | "true" => format!("--{name}"),
        "false" => format!("--no-{name}"),
        literal if literal.starts_with(['"', '\'']) => format!("--{name} {literal}"),
        value => format!("--{name} {}", value.rsplit("::").next().unwrap_or(value).to_lowercase()),
    }
}

#[cfg(test)]
#[path = "remedies_tests.rs"]
mod tests;
