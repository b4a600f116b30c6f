//! How summaries put numbers.

/// `1 row`, `1,200 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// `1.50 MiB`.
pub fn bytes(number: u64) -> impl std::fmt::Display {
    indicatif::HumanBytes(number)
}

/// `; rejected 2 records`, or nothing.
pub fn rejected(records: u64) -> String {
    if records == 0 { String::new() } else { format!("; rejected {}", count(records, "record")) }
}

/// The clause of a summary that names new columns, if there are any.
pub fn added(columns: &[String]) -> String {
    if columns.is_empty() { String::new() } else { format!("; added {}", columns.join(", ")) }
}
